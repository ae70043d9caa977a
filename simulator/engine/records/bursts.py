"""What a producer has to send, and when."""

import json
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from math import ceil
from random import Random
from typing import NamedTuple

from simulator.engine.interfaces import ProducerRecord
from simulator.scenario.settings import Keys, ProducerSettings, Record
from simulator.trace import NO_KEY

LINGER_MS = 20
"""Generated records that fall due within this time are sent together."""
_MOST_AT_ONCE = 10_000


class Burst(NamedTuple):
    at_ms: int
    keys: list[int]
    """What each record must stay in order with."""
    messages: list[ProducerRecord]


def generated(settings: ProducerSettings, stop_ms: int, random: Random) -> Iterator[Burst]:
    """Records `{"id": n}` at a steady rate, keyed by n."""
    ids, weights = range(settings.keys.count), cumulative_weights(settings.keys)
    step_ms = 1_000 / settings.rate
    total = ceil((stop_ms - settings.start_ms) * settings.rate / 1_000)
    sent, elapsed_ms = 0, 0
    while sent < total:
        due = min(total, max(sent + 1, int(elapsed_ms / step_ms) + 1))
        count = min(due - sent, _MOST_AT_ONCE)
        drawn = random.choices(ids, cum_weights=weights, k=count)
        yield Burst(settings.start_ms + elapsed_ms, drawn, messages(drawn, keyed=settings.keyed))
        sent += count
        if sent == due:
            elapsed_ms = max(elapsed_ms + LINGER_MS, ceil(sent * step_ms))


def messages(ids: list[int], *, keyed: bool) -> list[ProducerRecord]:
    if keyed:
        return [(str(n), b"%d" % n, {"id": n}, b'{"id": %d}' % n) for n in ids]
    return [(None, None, {"id": n}, b'{"id": %d}' % n) for n in ids]


def cumulative_weights(keys: Keys) -> list[float] | None:
    if keys.distribution == "uniform" or keys.count == 1:
        return None
    if keys.distribution == "zipf":
        return list(accumulate(rank**-keys.exponent for rank in range(1, keys.count + 1)))
    rest = (1 - keys.share) / (keys.count - 1)
    return [keys.share + rest * n for n in range(keys.count)]


def listed(records: Sequence[tuple[int, Record]]) -> tuple[list[Burst], list[str]]:
    """The bursts, and the text of each key number. Without a key, the value's `id` stands in."""
    numbers: dict[str, int] = {}

    def key_number(record: Record) -> int:
        key = record.key
        if key is None and isinstance(record.value, dict) and "id" in record.value:
            key = str(record.value["id"])
        return NO_KEY if key is None else numbers.setdefault(key, len(numbers))

    bursts = []
    for at_ms, timed in groupby(records, key=lambda entry: entry[0]):
        together = [record for _, record in timed]
        messages = [message_of(record.key, record.value) for record in together]
        bursts.append(Burst(at_ms, list(map(key_number, together)), messages))
    return bursts, list(numbers)


def message_of(key: object, value: object) -> ProducerRecord:
    return key, serialized(key), value, serialized(value)


def serialized(part: object) -> bytes | None:
    """Bytes as they are, text as UTF-8, and anything else as JSON."""
    if part is None or isinstance(part, bytes):
        return part
    text = part if isinstance(part, str) else json.dumps(part, default=str)
    return text.encode(errors="replace")
