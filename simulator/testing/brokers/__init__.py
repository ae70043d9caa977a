"""The brokers of a `Cluster`: logs that hold real bytes, transactions, and groups."""
