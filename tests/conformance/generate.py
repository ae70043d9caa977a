"""Random scenarios, one for each seed, whose races are all decided by a wide margin."""

from random import Random

from simulator.scenario import build_scenario

ASSIGNORS = (
    "range",
    "roundrobin",
    "sticky",
    "id-mod",
    "cooperative-sticky",
    "cooperative-sticky",
    ["cooperative-sticky", "range"],
    ["range", "roundrobin"],
)
CLIENTS = (
    ["kafka-python"],
    ["kafka-python"],
    ["incremental"],
    ["group-consumer"],
    ["kafka-python", "group-consumer"],
)
SESSION = "4s"
WITHIN_SESSION, PAST_SESSION = "1s", "7s"
ACTS = 5
MOST_MEMBERS = 4


def generated(seeds):
    return {f"generated-{seed}": build_scenario(_Author(seed).write()) for seed in seeds}


class _Author:
    def __init__(self, seed):
        self._random = random = Random(seed)
        self._sizes = {"orders": random.randint(1, 8), "audit": random.randint(1, 4)}
        # A leader's periodic refresh races with a round if it does not read every topic itself.
        self._grows = random.random() < 0.5
        self._clients = random.choice(CLIENTS)
        self._share_static = random.choice([0, 0.4, 1])
        self._names = iter("abcdefghijklmnop")
        self._static = {}  # By running member.
        self._must_read_all = False

    def write(self):
        random = self._random
        document = {"cluster": {"initial_rebalance_delay": "0s"}, "topics": dict(self._sizes)}
        name, first = self._newcomer()
        group = {
            "assignor": random.choice(ASSIGNORS),
            "session_timeout": SESSION,
            "heartbeat_interval": "300ms",
            "metadata_max_age": "1s" if self._grows else "5m",
            "members": {name: first},
        }
        events = self._stop_in_mid_batch(group, name) if random.random() < 0.35 else []
        for act in range(1, ACTS + 1):
            choices = self._choices() if act > 1 and self._static else [self._join]
            events += [{"at": f"{act}m"} | event for event in random.choice(choices)()]
        return document | {"groups": {"billing": group}, "events": events}

    def _stop_in_mid_batch(self, group, name):
        group["members"][name] |= {"rate": 2, "topics": list(self._sizes)}
        group["delivery"] = self._random.choice(["at-least-once", "at-most-once"])
        group["commit_interval"] = "0s"
        group["lag"] = {"orders": [20] + [0] * (self._sizes["orders"] - 1)}
        del self._static[name]
        self._must_read_all = True
        return [{"at": "5s", self._random.choice(["crash", "crash", "leave"]): name}]

    def _choices(self):
        choices = [self._stop, self._restart, self._restart, self._fault, self._fault]
        choices.append(self._grow if self._grows else self._subscribe)
        return choices + [self._join] * (MOST_MEMBERS - len(self._static))

    def _newcomer(self):
        name, random = next(self._names), self._random
        self._static[name] = static = random.random() < self._share_static
        client = random.choice(self._clients)
        return name, {"static": static, "client": client, "topics": self._subscription()}

    def _subscription(self):
        everything = list(self._sizes)
        if self._grows or self._must_read_all:
            self._must_read_all = False
            return everything
        return self._random.choice([everything, everything, ["orders"], ["audit"]])

    def _somebody(self):
        return self._random.choice(list(self._static))

    def _join(self):
        count = self._random.randint(1, 2) if self._static else 1
        return [{"join": name} | own for name, own in (self._newcomer() for _ in range(count))]

    def _stop(self):
        del self._static[name := self._somebody()]
        return [{self._random.choice(["leave", "crash"]): name}]

    def _restart(self):
        name, random = self._somebody(), self._random
        graceful = random.random() < 0.5
        # A dynamic member that leaves starts a round at once, and a quick return would race it.
        may_be_quick = self._static[name] or not graceful
        down = WITHIN_SESSION if may_be_quick and random.random() < 0.7 else PAST_SESSION
        return [{"restart": name, "graceful": graceful, "down": down}]

    def _fault(self):
        verb = self._random.choice(["stall", "stall", "cut", "slow_poll"])
        lasts = self._random.choice([WITHIN_SESSION, PAST_SESSION, PAST_SESSION])
        fault = {verb: self._somebody(), "for": lasts}
        return [fault, *self._join()] if verb == "slow_poll" else [fault]

    def _grow(self):
        topic = self._random.choice(list(self._sizes))
        self._sizes[topic] += self._random.randint(1, 3)
        return [{"grow": topic, "partitions": self._sizes[topic]}]

    def _subscribe(self):
        return [{"subscribe": self._somebody(), "topics": self._subscription()}]
