"""The real side: consumer processes and producers on Kafka. It knows nothing of the engine."""
