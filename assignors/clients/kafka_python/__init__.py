"""`GroupConsumer` for kafka-python."""
