"""The processed-records tables behind effectively-once delivery. Needs the `sql` extra."""

try:
    import sqlalchemy  # noqa: F401
except ImportError as error:
    raise ImportError("effectively-once needs SQLAlchemy: pip install sqlalchemy") from error

from assignors.delivery.errors import ProcessedRecordsError
from assignors.sql.processed import ProcessedRecords
from assignors.sql.tables import MESSAGES, METADATA, POSITIONS, TOPICS

__all__ = [
    "MESSAGES",
    "METADATA",
    "POSITIONS",
    "TOPICS",
    "ProcessedRecords",
    "ProcessedRecordsError",
]
