"""`GroupConsumer` and `Producer` for confluent-kafka."""
