"""Where other people's code is loaded and run: assignors and partitioners."""
