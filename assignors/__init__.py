"""Partition assignors, partitioners and a consumer for kafka-python."""
