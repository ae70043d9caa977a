"""Threads, locks and an event loop in virtual time. They know nothing of Kafka."""
