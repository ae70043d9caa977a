"""The errors that delivery raises itself."""

from kafka.errors import KafkaError


class HandlerTimeoutError(KafkaError):
    """One call of the handler outlasted the poll interval, so the member has left its group."""


class ProcessedRecordsError(RuntimeError):
    """Going on would lose or repeat a record."""


class DatabaseBusyError(Exception):
    """Another writer holds the database. Nothing has failed: the records go back in line."""
