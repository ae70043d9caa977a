"""The inputs and contenders of `benchmarks.sticky`."""
