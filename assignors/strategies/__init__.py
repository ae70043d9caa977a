"""Pure functions from a group to a plan."""
