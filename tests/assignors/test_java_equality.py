"""Range and round-robin against kafka-clients itself."""

import json
import random

import pytest

from assignors import RangeAssignor, RoundRobinAssignor
from tests.support.groups import claiming, cluster_of, joined, shares
from tests.support.java import run_java

pytestmark = pytest.mark.java

GROUPS = 2000
# "c10" precedes "c2", and an emoji precedes U+FF5E in UTF-16 but follows it in Python.
NAME_STARTS = ["c", "C", "pod-", "\N{GRINNING FACE}", "\N{FULLWIDTH TILDE}", "é"]


def generate_group(seed):
    rng = random.Random(seed)
    racks = [rng.choice(["x", "y", "z", "x", "y", None]) for _ in range(rng.randint(1, 6))]
    sizes = [rng.randint(1, 24) for _ in range(rng.randint(1, 3))]
    topics = {
        name: [
            rng.sample(range(len(racks)), rng.randint(1, min(3, len(racks))))
            for _ in range(rng.choice(sizes))
        ]
        for name in rng.sample(["a", "B", "a.b", "a-b", "t10", "t2"], rng.randint(1, 5))
    }
    wanted = [*topics, "missing"]
    subscriptions = [wanted] + [
        rng.sample(wanted, rng.randint(0, len(wanted))) for _ in range(rng.choice([0, 1, 4]))
    ]
    member_racks = rng.choice([[None], ["x", "y", "z"], ["x", "y", "elsewhere", "", None]])
    count, static = rng.randint(1, 12), rng.choice([0, 0.5, 1])
    members = [
        {
            "id": f"{rng.choice(NAME_STARTS)}{number}",
            "instance_id": f"{rng.choice('pq')}-{ordinal}" if rng.random() < static else None,
            "topics": rng.choice(subscriptions),
            "rack": rng.choice(member_racks),
        }
        for number, ordinal in zip(*(rng.sample(range(30), count) for _ in "ab"), strict=True)
    ]
    return {"racks": racks, "topics": topics, "members": members}


@pytest.mark.parametrize("ours", [RangeAssignor, RoundRobinAssignor])
def test_the_same_result_as_java(ours):
    groups = [generate_group(seed) for seed in range(GROUPS)]
    results, changed_by_racks = [], 0
    for group in groups:
        members = []
        for member in group["members"]:
            subscription = RangeAssignor(rack=member["rack"]).metadata(member["topics"])
            member["subscription"] = subscription.encode().hex()
            members.append(joined(member["id"], subscription, member["instance_id"]))
        cluster = cluster_of(group["topics"], group["racks"])
        results.append(shares(ours().assign(cluster, members)))
        rackless = [
            claiming(m["id"], m["topics"], instance_id=m["instance_id"]) for m in group["members"]
        ]
        changed_by_racks += shares(ours().assign(cluster, rackless)) != results[-1]

    expected = json.loads(run_java("AssignGroups", ours.__name__, stdin=json.dumps(groups)))
    for seed, (result, javas) in enumerate(zip(results, expected, strict=True)):
        assert result == javas, f"group {seed}"
    assert (changed_by_racks > GROUPS / 5) == (ours is RangeAssignor)
