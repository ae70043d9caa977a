"""Output in each layout of Kafka's tools, written from one small group."""

from click.testing import CliRunner

from simulator.cli import groupsim

UUID = "0a1b2c3d-1111-2222-3333-444455556666"
OWNS = {
    "pod-0": {"orders": [0, 1, 10], "audit": [0]},
    "pod-1": {"orders": [2, 3, 4, 5]},
    "web": {"orders": [6, 7, 8, 9], "audit": [1]},
    "spare": {},
}
STATIC = {"pod-0", "pod-1"}
SIZES = {"audit": 2, "orders": 11}


def member_id(name):
    return f"{name}-{UUID}"


def table(header, rows):
    rows = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(15, *(len(row[i]) for row in rows)) for i in range(len(header))]
    return "\n" + "".join(" ".join(map(str.ljust, row, widths)) + "\n" for row in rows)


def _without(columns, header, rows):
    keep = [i for i, name in enumerate(header) if name not in columns]
    return table([header[i] for i in keep], [[row[i] for i in keep] for row in rows])


def offsets(owns=OWNS, group="billing", without=("LEADER-EPOCH",), lag=lambda topic, p: p):
    """The default view. The member "-" stands for no owner."""
    header = "GROUP TOPIC PARTITION LEADER-EPOCH CURRENT-OFFSET LOG-END-OFFSET LAG"
    rows = [
        [group, topic, p, 0, 40, 40 + lag(topic, p), lag(topic, p)]
        + (["-"] * 3 if name == "-" else [member_id(name), "/192.0.2.1", name])
        for name, held in owns.items()
        for topic, partitions in held.items()
        for p in partitions
    ]
    return _without(without, [*header.split(), "CONSUMER-ID", "HOST", "CLIENT-ID"], rows)


def members(style, owns=OWNS, group="billing", without=()):
    """`style` is the tool's: "plain" (not verbose), "old", "3.9" or "4"."""

    def cells(held):
        lists = {topic: ",".join(sorted(map(str, ps))) for topic, ps in held.items()}
        return {
            "plain": [],
            "old": [", ".join(f"{topic}({ps})" for topic, ps in lists.items()) or "-"],
            "3.9": [", ".join(f"({ps})" for ps in lists.values()) or "-"],
            "4": ["-", ";".join(f"{topic}:{ps}" for topic, ps in lists.items()) or "-", "-", "-"],
        }[style]

    last = {"plain": "", "4": "CURRENT-EPOCH CURRENT-ASSIGNMENT TARGET-EPOCH TARGET-ASSIGNMENT"}
    header = "GROUP CONSUMER-ID GROUP-INSTANCE-ID HOST CLIENT-ID #PARTITIONS "
    rows = [
        [
            *(group, member_id(name), name * (name in STATIC), "/192.0.2.1", name),
            *(sum(map(len, held.values())), *cells(held)),
        ]
        for name, held in owns.items()
    ]
    return _without(without, (header + last.get(style, "ASSIGNMENT")).split(), rows)


def state(name="Stable", strategy="cooperative-sticky", size=4, group="billing"):
    header = ["GROUP", "COORDINATOR (ID)", "ASSIGNMENT-STRATEGY", "STATE", "#MEMBERS"]
    return table(header, [[group, "kafka-1:9092  (1)", strategy, name, size]])


def rpk(owns=OWNS, static=False):
    """`rpk group describe`, which leaves a missing owner blank."""
    size = len(owns.keys() - {"-"})
    summary = (
        f"\nGROUP  billing\nCOORDINATOR-NODE  1\nSTATE  Stable\nBALANCER  range\nMEMBERS  {size}"
    )
    header = "TOPIC PARTITION CURRENT-OFFSET LOG-START-OFFSET LOG-END-OFFSET LAG MEMBER-ID "
    rows = [
        [topic, p, 40, 0, 40 + p, p]
        + (
            [""] * 4
            if name == "-"
            else [member_id(name), name * (name in STATIC), name, "192.0.2.1"]
        )
        for name, held in owns.items()
        for topic, partitions in held.items()
        for p in partitions
    ]
    columns = (header + "INSTANCE-ID CLIENT-ID HOST").split()
    return summary + _without(() if static else ["INSTANCE-ID"], columns, rows)


def topics(sizes=SIZES, summary="Topic: {}\tPartitionCount: {}\tReplicationFactor: 2\tConfigs: "):
    return "".join(
        summary.format(name, size)
        + "\n"
        + "".join(
            f"\tTopic: {name}\tPartition: {p}\tLeader: {p % 3}\tReplicas: {p % 3},{(p + 1) % 3}"
            f"\tIsr: {p % 3}\tElr: \tLastKnownElr: N/A\n"
            for p in range(size)
        )
        for name, size in sizes.items()
    )


def everything():
    return offsets() + members("old") + state() + topics()


def owned(group):
    return {name: member.owns for name, member in group.members.items()}


def invoke(*arguments, stdin=None):
    return CliRunner().invoke(groupsim, list(map(str, arguments)), stdin, catch_exceptions=False)
