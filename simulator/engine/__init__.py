"""A discrete-event model of Kafka's classic group protocol. It does no I/O and reads no clock."""
