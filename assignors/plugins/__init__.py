"""The strategies as kafka-python plug-ins."""
