"""The most that `groupsim` takes on. docs/reference/scenarios.md lists these."""

from typing import NamedTuple

from simulator.errors import InputError, Place


class Limit(NamedTuple):
    most: int
    what: str

    def check(self, count: float, place: Place | None = None) -> None:
        """Refuse a count past the limit."""
        if count > self.most:
            raise InputError(f"over the limit of {self.most:,} {self.what}", place)


FILE_BYTES = Limit(32 * 2**20, "bytes in a scenario file")
VALUES = Limit(750_000, "values in a scenario file, with aliases expanded")
NESTING = Limit(32, "levels of nesting")
ALIASES = Limit(20_000, "YAML aliases")
NAME_LENGTH = Limit(1_000, "characters in a name")
PARTITIONS = Limit(2_000_000, "partitions")
MEMBERS = Limit(20_000, "members")
GROUP_PARTITIONS = Limit(10_000_000, "partitions, counted once for each group that reads them")
OWNED = Limit(2_000_000, "partitions with a starting owner, or with a starting lag")
SUBSCRIPTIONS = Limit(20_000_000, "topics, counted once for each member that subscribes")
BROKERS = Limit(1_000, "brokers")
REPLICAS = Limit(32, "replicas of a partition")
EVENTS = Limit(100_000, "events, with shorthands expanded")
RECORDS = Limit(100_000_000, "records that go through a partitioner")
COUNTED_RECORDS = Limit(10**12, "records in a starting lag or sent by `partition_rates`")
KEYS = Limit(10_000_000, "distinct keys")
MEMORY = Limit(8_000_000_000, "bytes of memory for one run, as estimated")
OPTIMUM_ARCS = Limit(200_000, "arcs in the network of the optimum")
DAYS = Limit(366, "days of simulated time")
KEY_LINE = Limit(16 * 2**20, "characters on one line of a key file")
GROWTHS = Limit(10, "partition counts to grow to")
HOT_KEYS = Limit(10_000, "hottest keys to list")
PASTE_BYTES = Limit(256 * 2**20, "bytes in a paste")
PASTE_LINES = Limit(3_000_000, "lines in a paste")
LINE_LENGTH = Limit(4 * 2**20, "characters in a line")
CONFIG_BYTES = Limit(4 * 2**20, "bytes in a properties file")
SEEDS = Limit(1_000, "seeds in a comparison")
