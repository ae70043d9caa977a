"""The errors that delivery raises itself."""

from kafka.errors import KafkaError


class HandlerTimeoutError(KafkaError):
    """One call of the handler outlasted the poll interval, so the member has left its group."""


class ProcessedRecordsError(RuntimeError):
    """Going on would lose or repeat a record."""


class DatabaseBusyError(Exception):
    """The database is locked or out of reach. No record has failed: they go back in line."""


class RecordFailedError(Exception):
    """A record is at fault, though the handler raised nothing. `__cause__` is the error."""


class WrongUseError(TypeError):
    """The program is at fault: no retry can mend it, and no record is to blame."""


class TransactionAbortedError(Exception):
    """A Kafka transaction cannot commit, or its outcome is unknown. An abort settles it."""
