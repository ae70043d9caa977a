"""Pure functions from a picture of the group to a plan."""
