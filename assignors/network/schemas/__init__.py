"""The layouts of the requests that kafka-python lacks, in the form that it loads."""
