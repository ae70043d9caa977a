"""A member of a consumer group. It does no I/O and reads no clock."""
