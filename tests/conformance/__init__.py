"""Plays scenarios on a real broker and in the simulator, and compares the two."""
