"""A discrete-event model of Kafka's two group protocols. It does no I/O and reads no clock."""
