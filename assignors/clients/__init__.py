"""Thin layers over the Kafka clients."""
