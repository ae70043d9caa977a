"""What every part of the simulator needs: users' files, plain data and wording."""
