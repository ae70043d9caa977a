"""The tables. A released one never changes: another layout gets another name."""

from typing import Any

import sqlalchemy as sa

from assignors.delivery.errors import ProcessedRecordsError


def _name(length: int) -> sa.String:
    """Kafka tells `billing` from `Billing`. By default MySQL does not."""
    exact = sa.String(length, collation="utf8mb4_bin")
    return sa.String(length).with_variant(exact, "mysql", "mariadb")


METADATA = sa.MetaData()
"""All three tables, for a migration tool."""

POSITIONS = sa.Table(
    "kafka_processed_positions_v1",
    METADATA,
    sa.Column("group_id", _name(255), primary_key=True),
    sa.Column("topic", _name(249), primary_key=True),
    sa.Column("partition_id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("last_offset", sa.BigInteger, nullable=False),
    sa.Column("newest_timestamp_ms", sa.BigInteger, nullable=False),
)
"""The table `kafka_processed_positions_v1`: the last applied offset of each partition."""

TOPICS = sa.Table(
    "kafka_processed_topics_v1",
    METADATA,
    sa.Column("group_id", _name(255), primary_key=True),
    sa.Column("topic", _name(249), primary_key=True),
    # The topic that the positions are in. Empty if the broker has no topic ids.
    sa.Column("topic_id", sa.String(32), nullable=False),
)
"""The table `kafka_processed_topics_v1`: the topic id that those offsets belong to."""

MESSAGES = sa.Table(
    "kafka_processed_messages_v1",
    METADATA,
    # No index starts with the group: until PostgreSQL has statistics, it would look ids up by
    # reading all of the group's rows.
    sa.Column("id_sha256", sa.String(64), primary_key=True),
    sa.Column("group_id", _name(255), primary_key=True),
    sa.Column("topic", _name(249), primary_key=True),
    sa.Column("processed_at_ms", sa.BigInteger, nullable=False),
    sa.Index("kafka_processed_messages_v1_age", "processed_at_ms"),
)
"""The table `kafka_processed_messages_v1`: the ids of the applied messages."""


def require_exact_names(table: sa.Table, row: sa.Row[Any], group: str, topic: str) -> None:
    """Refuse a row that the database has found under other letter case."""
    if (row.group_id, row.topic) != (group, topic):
        raise ProcessedRecordsError(
            f"{table.name} cannot tell group {group!r} and topic {topic!r}"
            f" from {row.group_id!r} and {row.topic!r}. Run: ALTER TABLE {table.name}"
            " CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
        )
