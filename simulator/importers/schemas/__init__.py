"""The layout of the one request that kafka-python lacks, in the form that it loads."""
