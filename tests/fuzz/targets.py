"""What must hold for any bytes given to each parser that we wrote, and inputs to start from."""

import json
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

from kafka.protocol.consumer.metadata import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)

from assignors.delivery import commit_metadata
from assignors.protocol import codec, userdata, wire
from assignors.protocol.client import ReportedPartitions
from simulator.audit import audit
from simulator.errors import InputError
from simulator.hosts import plugins
from simulator.importers import read_pastes, scenario_data
from simulator.scenario import (
    bundled,
    dump_scenario,
    format_duration,
    parse_duration,
    parse_scenario,
)
from tests.fuzz import java_host, logs
from tests.real_groups import support as pastes
from tests.support.groups import claiming, cluster_of, received, shares

CLUSTER = cluster_of({"t": 4})


@cache
def _our_assignors():
    return [plugins.load_assignor(name) for name in plugins.ASSIGNORS if ":" not in name]


def user_data(data):
    """Nothing raises, and no user data gets a partition two owners."""
    note = userdata.read_user_data(data)
    if "\ufffd" not in note.member_id:
        assert userdata.read_user_data(userdata.write_user_data(note)) == note
    userdata.read_cooperative(data)
    assert sum(map(len, userdata.read_sticky(data).partitions.values())) <= len(data) // 4
    for factory in _our_assignors():
        leader = factory.build()
        members = [
            claiming("a", ["t"], {"t": [0, 1]}, 1, user_data=data),
            claiming("b", ["t"], {"t": [1]}, user_data=data[len(data) // 2 :]),
            claiming("c", ["t"]),
        ]
        assignments = leader.assign(CLUSTER, members)
        given = Counter(p for share in shares(assignments).values() for p in share.get("t", ()))
        assert len(assignments) == 3 and given <= Counter(range(4))
        reply = received(assignments["a"])
        reply.user_data = data
        leader.on_assignment(reply, 2)
        leader.metadata({"t"}).encode()


def messages(data):
    """Bytes are garbled, or else kafka-python reads what we write of them as we read them."""

    def decode_subscription(data):
        return codec.subscription_object(codec.read_subscription(data))

    for decode, encode, kind in (
        (decode_subscription, codec.encode_subscription, ConsumerProtocolSubscription),
        (codec.decode_assignment, codec.encode_assignment, ConsumerProtocolAssignment),
    ):
        with suppress(wire.GarbledError):
            decoded = decode(data)
            assert kind.decode(decoded.encode()) == decoded
            assert kind.decode(again := encode(decoded)).encode() == again


def paste(data):
    """A paste is refused, or else it can be audited, and what it is imported as loads."""
    try:
        snapshot = read_pastes(data.decode(errors="replace"), sample=len(data) % 2 * 10)
        if sum(topic.partitions for topic in snapshot.topics.values()) > 5_000:
            return
        json.dumps(audit(snapshot).to_json())
        written, _ = scenario_data(snapshot)
    except InputError:
        return
    parse_scenario(dump_scenario(written))


def duration(data):
    with suppress(InputError):
        ms = parse_duration(data.decode(errors="replace"))
        assert ms >= 0 and parse_duration(format_duration(ms)) == ms


def scenario(data):
    """A file is refused with its line, or else it survives being dumped."""
    try:
        loaded = parse_scenario(data.decode(errors="replace"))
    except InputError as error:
        assert error.place.line
    else:
        assert parse_scenario(dump_scenario(loaded)).written == {"version": 1} | loaded.written


def _user_data_seeds():
    note = userdata.UserData(b"data", True, "a", True)
    sent = [
        factory.build(slot=1, weight=2).metadata({"t"}).user_data for factory in _our_assignors()
    ]
    written = (
        userdata.write_cooperative(3, note),
        userdata.write_sticky(ReportedPartitions({"t": [0, 3]}, 2)),
    )
    return [*filter(None, sent), *written, userdata.write_user_data(note)]


def _message_seeds():
    owned = {"t": [0, 3], "u": [1]}
    subscriptions = [codec.Subscription(["t", "u"], b"x", owned, 2, "r", v) for v in range(4)]
    assignment = codec.write_assignment(codec.Assignment(owned, b"x"))
    return [*map(codec.write_subscription, subscriptions), assignment]


def _paste_seeds():
    small = {"pod-0": {"t": [0, 2]}, "b": {"t": [1], "u": [0]}}
    offsets = pastes.offsets(small)
    texts = [offsets + pastes.members(style, small) for style in ("plain", "old", "3.9", "4")]
    texts += [pastes.members("4", small) + pastes.state() + pastes.topics({"t": 3})]
    texts += [
        "Warning: Consumer group 'g' is rebalancing." + pastes.offsets(small, without=["GROUP"])
    ]
    texts += [pastes.rpk(small | {"-": {"t": [3]}}, static) for static in (False, True)]
    texts += [offsets + pastes.offsets(small, lag=lambda topic, p: 5_000).replace(" 40 ", " 90 ")]
    texts += [pastes.members("4", small).replace(" -  ", " 4  ", 1) + pastes.state("Reconciling")]
    return [text.encode() for text in texts]


def _scenario_seeds():
    pinned = Path(__file__).parents[1] / "scenario" / "version_1.yaml"
    anchored = b"topics: {t: 2}\ngroups:\n  a: &x {members: [m, n]}\n  b: {<<: *x, members: 2}\n"
    return [anchored, *(path.read_bytes() for path in (pinned, *bundled().values()))]


def commit(data):
    """Whatever a commit's metadata holds, it never moves the offset, and is written back alike."""
    progress, count = commit_metadata.read(7, "assignors/1:" + data.decode(errors="replace"))
    assert progress.offset == 7
    again, count_again = commit_metadata.read(7, commit_metadata.write(progress, count))
    assert (again.horizon, count_again) == (progress.horizon, count)
    assert [*again.unfinished] == [*progress.unfinished]


TARGETS = {
    "logs": (logs.log, logs.seeds),
    "commit-metadata": (commit, lambda: [b"hhc9c", b"ah"]),
    "user-data": (user_data, _user_data_seeds),
    "messages": (messages, _message_seeds),
    "paste": (paste, _paste_seeds),
    "java-replies": (java_host.java_replies, java_host.seeds),
    "duration": (duration, lambda: [b"1m30s", b"1.5 s", b"0", b"366d", b"250ms"]),
    "scenario": (scenario, _scenario_seeds),
}
