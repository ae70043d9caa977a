"""A bad scenario is refused with its file, its line and the fix."""

import pytest

from simulator import limits
from simulator.errors import InputError
from simulator.hosts.plugins import try_arguments
from simulator.scenario import build_scenario, load_scenario, parse_scenario

START = "topics: {orders: 2}\ngroups:\n  billing:\n    members: [alice, bob]\n"
EVENTS = START + "events:\n"
PRODUCER = START + "producers:\n  p:\n    topic: orders\n"
MEMBERS = "topics: {orders: 2, audit: 1}\ngroups:\n  g:\n    members:\n"

# The fault is always on the last line.
MISTAKES = [
    (START + "event: []", "unknown key 'event'; did you mean 'events'?"),
    (START + "    sesion_timeout: 1s", "did you mean 'session_timeout'?"),
    (START + "    session.timeout.ms: 1", "did you mean 'session_timeout'?"),
    (START + "    delivery: at-least-one", "did you mean 'at-least-once'?"),
    (START + "    session_timeout: 45", "needs a unit: write 45s or 45ms"),
    (START + "    session_timeout: soon", "write one like 250ms"),
    (START + "    session_timeout: 0.5ms", "whole milliseconds"),
    (START + "    heartbeat_interval: 0", "1ms or more"),
    (START + "    batch_size: true", "should be a whole number, not True"),
    (START + "    rate: 0", "rate: should be greater"),
    (START + "    members: 3", "duplicate key 'members', first on line 4"),
    (START + "    assignor: stiky", "did you mean 'sticky'?"),
    (START + "    assignor: RangeAssignor", "did you mean 'range'?"),
    (START + "    assignor: org.apache.kafka.clients.consumer.StickyAssignor", "mean 'sticky'?"),
    (START + "    assignor: range,roundrobin", "write a list in [brackets]"),
    (START + "    topics: orders, audit", "write a list in [brackets]"),
    (START + "    delivery: exactly-once", "did you mean 'effectively-once'?"),
    (START + "    assignor: []", "give at least one"),
    (START + "    assignor: evil.py:Class", "a scenario never loads code"),
    (START + "    assignor: [range, os:abort]", "a scenario never loads code"),
    (START + "    assignor: {name: id-mod, slotss: 3}", "did you mean 'slots'?"),
    (START + "    assignor: {name: id-mod, slots: -1}", "cannot build id-mod(slots=-1)"),
    (START + "    topics: [order]", "did you mean 'orders'?"),
    (START + "    instance_id: pod", "static: true"),
    (START + "    lag: {orders: [1, 2, 3]}", "or 2, not 3"),
    (START + "    lag: {orders: -1}", "negative"),
    (START + "    lag: {orders: much}", "is not a lag"),
    (START + "\tseed: 1", "tab"),
    (START + "seed:\xa01", "no-break spaces"),
    (START + "seed: [1, 2", "a bracket or a comma is missing"),
    (START + "seed: !!python/object/apply:os.getpid []", "remove the tag"),
    (START + "seed: &a [*a]", "names no finished anchor"),
    (START + "seed: \0", "save the file as plain UTF-8"),
    (START + "--- {seed: 1}", "a second document"),
    (START + "version: 2", "upgrade kafka-assignors"),
    (START + "expect: {forbid: duplicates}", "did you mean 'duplicate'?"),
    (START + "cluster: {network_dely: 1s}", "did you mean 'network_delay'?"),
    (START + "brokers: {1: {rak: a}}", "did you mean 'rack'?"),
    (MEMBERS + "      a: {topic: orders}", "did you mean 'topics'?"),
    (MEMBERS + "      a: {rack:x}", "put a space after the colon"),
    (MEMBERS + "      a: {session_timeout: 2s}", "must be less than session_timeout (2s)"),
    (MEMBERS + "      a: {owns: {orders: 0-2}}", "partitions 0 to 1, no 2"),
    (MEMBERS + "      a: {owns: {orders: 1-0}}", "write like 0-3,7"),
    (MEMBERS + "      a: {topics: audit, owns: {orders: 0}}", "add it to its `topics`"),
    (MEMBERS + "      a: {count: 2, owns: {}}", "drop `count`"),
    (MEMBERS + "      a: {owns: {orders: 0}}\n      b: {owns: {orders: 0}}", "belongs to 'a'"),
    (PRODUCER + "    keys: {count: 5, share: 0.9}", "`share` is for `distribution: hot`"),
    (PRODUCER + "    keys: {exponent: 2}", "is for `distribution: zipf`"),
    (START + "    assignor: {name: copartitioned, together: [[ordres]]}", "mean 'orders'?"),
    (START + "    owners: {orders: [0]}", "give 2 owners for 'orders', not 1"),
    (START + "    owners: {orders: [0, 2]}", "'2' is not a place among 2 members"),
    (START + "    owners: {orders: [0, -1]}", "write - for no owner"),
    (START + "    owners: {order: [0, 1]}", "did you mean 'orders'?"),
    (MEMBERS + "      a: {topics: audit}\n    owners: {orders: [0, 0]}", "add it to its `topics`"),
    (MEMBERS + "      a: {owns: {}}\n    owners: {audit: 0}", "either that or `owners`"),
    ("groups: {g: {}}\ntopics: {a b: 1}", "is no topic name"),
    ("groups: {g: {}}\ntopics: {t: 0}", "greater than or equal to 1"),
    ("groups: {g: {}}\ntopics: {t: {replicas: 2}}", "'partitions' is missing"),
    ("groups: {g: {}}\nbrokers: 1\ntopics: {t: {partitions: 1, replicas: 2}}", "add to `brokers`"),
    ("groups: {g: {members: [a, a]}}", "listed twice"),
    ("topics: {t: 1}", "'groups' is missing"),
    ("just words", "a scenario has `topics:` and `groups:`"),
    (EVENTS + "- {at: 1s, crash: alise}", "unknown member 'alise'; did you mean 'alice'?"),
    (EVENTS + "- {at: 1s, crsh: bob}", "did you mean 'crash'?"),
    (EVENTS + "- {at:1s, crash:bob}", "put a space after the colon"),
    (EVENTS + "- {at: 1s}", "needs a verb"),
    (EVENTS + "- crash", "an event is a mapping"),
    (EVENTS + "- {at: 1s, crash: bob, leave: bob}", "make it two events"),
    (EVENTS + "- {at: 1s, stall: bob}", "'for' is missing"),
    (EVENTS + "- at: 1s\n  stall: bob\n  fr: 1s", "did you mean 'for'?"),
    (EVENTS + "- {at: 1s, join: bob}", "already running"),
    (EVENTS + "- {at: 1s, leave: bob}\n- {at: 2s, crash: bob}", "it stopped at 1s"),
    (EVENTS + "- {at: 5s, join: c}\n- {at: 2s, crash: c}", "at 2s: unknown member 'c'"),
    (EVENTS + "- {at: 1s, restart: bob}\n- {at: 2s, stall: bob, for: 1s}", "not running"),
    (EVENTS + "- {at: 1s, group: biling, crash: bob}", "did you mean 'billing'?"),
    (START + "  ads: {}\nevents:\n- {at: 1s, crash: bob}", "say which"),
    (EVENTS + "- {at: 1s, grow: orders, partitions: 2}", "cannot shrink"),
    (EVENTS + "- {at: 1s, create: orders, partitions: 2}", "already exists"),
    (EVENTS + "- {at: 1s, delete: orders}\n- {at: 2s, delete: orders}", "does not exist at this"),
    (EVENTS + "- {at: 1s, crash_broker: 9}", "the brokers are 1"),
    (EVENTS + "- {at: 1s, start_broker: 1}", "already running"),
    (EVENTS + "- {at: 1s, lose_rack: a}", "nothing is running in 'a'"),
    (PRODUCER + "    acks: 2", "acks: should be 0, 1 or 'all'"),
    (PRODUCER + "    keys: {cuont: 2}", "did you mean 'count'?"),
    (PRODUCER + "    records: [{vale: 2}]", "did you mean 'value'?"),
    (PRODUCER + "    partitioner: reserved", "marker"),
    (START + "producers: {p: {topic: orders, acks: 1, idempotence: true}}", "needs `acks: all`"),
]


@pytest.mark.parametrize(("text", "fix"), MISTAKES, ids=[t.split("\n")[-1] for t, _ in MISTAKES])
def test_mistakes(text, fix):
    with pytest.raises(InputError) as refused:
        try_arguments(parse_scenario(text + "\n", "f.yaml"))
    last_line = text.count("\n") + 1
    assert str(refused.value).startswith(f"f.yaml:{last_line}: ")
    assert fix in str(refused.value)


def test_plain_data_is_placed_by_its_path():
    with pytest.raises(InputError, match=r"^events\[0\]\.at: .*needs a unit"):
        build_scenario({"groups": {"g": {}}, "events": [{"at": 5, "scale": 1}]})


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "wide.yaml").write_text(START, encoding="utf-16")
    (tmp_path / "empty.yaml").touch()
    for path, cause in [
        (tmp_path / "wide.yaml", "save the file as UTF-8"),
        (tmp_path / "empty.yaml", "this is empty"),
        (tmp_path / "gone.yaml", "No such file"),
        (tmp_path, "Is a directory"),
        ("nothing-like-it", "no such file, and unknown bundled scenario"),
    ]:
        with pytest.raises(InputError, match=cause):
            load_scenario(path)


LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25)
)
LADDER = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99))
TOPICS = "topics: {" + ", ".join(f"t{n}: 1" for n in range(2_000)) + "}\n"
EXCESSES = {
    "NESTING": ["[" * 100_000, LADDER],
    "VALUES": [LAUGHS],
    "ALIASES": ["- &a x\n" + "- *a\n" * 20_001],
    "PARTITIONS": [
        "groups: {g: {}}\ntopics: {a: 1500000, b: 1500000}",
        EVENTS + "- {at: 1s, grow: orders, partitions: 2000000000}",
    ],
    "GROUP_PARTITIONS": [
        "topics: {t: 2000000}\ngroups:\n" + "".join(f"  g{n}: {{members: 1}}\n" for n in range(6))
    ],
    "OWNED": ["topics: {t: 1500000}\ngroups: {g: {lag: {t: 0}}, h: {lag: {t: 0}}}"],
    "SUBSCRIPTIONS": [TOPICS + "groups: {g: {members: 10001}}"],
    "MEMBERS": ["groups: {g: {members: 1000000000}}", EVENTS + "- {at: 0, scale: 1000000000}"],
    "BROKERS": [START + "brokers: 1000000000"],
    "REPLICAS": ["groups: {g: {}}\ntopics: {t: {partitions: 1, replicas: 1000000000}}"],
    "EVENTS": [
        "groups: {g: {members: 9000}}\nevents:\n" + "- {at: 0, rolling_restart: all}\n" * 1_000
    ],
    "RECORDS": [PRODUCER + "    rate: 1e9"],
    "COUNTED_RECORDS": [
        PRODUCER + "    partition_rates: 1e11",
        START + "    lag: {orders: 1000000000001}",
    ],
    "DAYS": [START + "until: 367d", EVENTS + "- {at: 300d, restart: bob, down: 300d}"],
}


@pytest.mark.parametrize("name", EXCESSES)
def test_limits(name):
    limit = getattr(limits, name)
    for text in EXCESSES[name]:
        with pytest.raises(InputError, match=f"over the limit of {limit.most:,} {limit.what}"):
            parse_scenario(text)


def test_an_endless_file_is_not_read_to_its_end():
    with pytest.raises(InputError, match="bytes in a scenario file"):
        load_scenario("/dev/zero")


def test_what_users_bring_is_within_the_limits():
    scenario = parse_scenario(
        "topics: {t: 1000000}\ngroups: {g: {members: 10000}}\n"
        "events: [{at: 1m, rolling_restart: all}]"
    )
    assert len(scenario.events) == 20_000


@pytest.mark.parametrize("line", ["seed:3", "until=10m", "Until = 10m", "until 10m"])
def test_a_mistyped_setting_at_the_top_is_not_taken_for_a_title(line):
    with pytest.raises(InputError) as refusal:
        parse_scenario(f"{line}\n{START}")
    assert refusal.value.place.line <= 2
