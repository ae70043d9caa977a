"""Seeded groups for the broker-side assignors, and what ours and Kafka's own make of them."""

import json
import random
from base64 import urlsafe_b64encode

from simulator.engine.interfaces import GroupSpec, MemberSpec
from simulator.engine.metadata import Metadata, Snapshot
from simulator.hosts.broker_assignors import BROKER_ASSIGNORS
from simulator.scenario.resolved import ScenarioTopic
from tests.support.java import run_java

GROUPS = 2_000


def generate(seed):
    """Odd seeds have mixed subscriptions. The earlier target is random, or Kafka's kind of plan."""
    rng = random.Random(seed)
    counts = {f"t{n}": rng.randint(1, rng.choice([6, 40])) for n in range(rng.randint(1, 6))}
    names = [*counts, "deleted"]
    shared = sorted(rng.sample(names, rng.randint(1, len(names))))
    members = {}
    for number in range(rng.randint(1, rng.choice([4, 25]))):
        own = sorted(rng.sample(names, rng.randint(1, len(names))))
        members[urlsafe_b64encode(rng.randbytes(16)).decode()[:22]] = {
            "topics": own if seed % 2 else shared,
            "instance_id": f"pod-{number}" if rng.random() < 0.3 else None,
            "target": [],
        }
    topic_ids = {name: str(rng.getrandbits(128)) for name in names}
    group = {"topics": counts, "topic_ids": topic_ids, "members": members}
    if rng.random() < 0.5:
        part = rng.choice([0, 0.6, 1])
        for topic, count in (counts | {"deleted": 3}).items():
            for number in range(count):
                if rng.random() < part:
                    rng.choice([*members.values()])["target"].append([topic, number])
    else:
        earlier = dict(rng.sample([*members.items()], rng.randint(1, len(members))))
        for member_id, target in ours("uniform", group | {"members": earlier}).items():
            members[member_id]["target"] = sorted(target)
    return group


def ours(name, group):
    topics = {t: ScenarioTopic(t, count, [(1,)], 1, False) for t, count in group["topics"].items()}
    members = {
        member_id: MemberSpec(
            tuple(member["topics"]), member["instance_id"], None, _as_set(member["target"])
        )
        for member_id, member in group["members"].items()
    }
    metadata = Metadata(Snapshot(topics, {1: None}, {}), frozenset(topics))
    topic_ids = {topic: int(bits) for topic, bits in group["topic_ids"].items()}
    return BROKER_ASSIGNORS[name]().assign(GroupSpec(members, metadata, topic_ids))


def kafkas(name, groups, order):
    printed = run_java("AssignOnBroker", f"{name.title()}Assignor", order, stdin=json.dumps(groups))
    return [{m: _as_set(given) for m, given in each.items()} for each in json.loads(printed)]


def _as_set(partitions):
    return frozenset(map(tuple, partitions))


def squares(target):
    return sum(len(partitions) ** 2 for partitions in target.values())


def moves(group, target):
    """Partitions taken from a member that still subscribes to them."""
    return sum(
        topic in member["topics"] and topic in group["topics"]
        for member_id, member in group["members"].items()
        for topic, _ in _as_set(member["target"]) - target[member_id]
    )
