"""A consumer process: its application, its protocol client, and the faults that befall it."""
