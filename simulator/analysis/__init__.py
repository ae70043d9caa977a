"""Judges and measures a group: rules, metrics, the optimum, and the `Finding` that they report."""
