"""Readings of a trace that both the rules and the metrics need."""
