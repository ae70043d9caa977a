"""Random scenarios, one for each seed and protocol, whose timers run out by a wide margin."""

from random import Random

from simulator.scenario import build_scenario

EAGER = ["range", "roundrobin", ["range", "roundrobin"]]
JAVAS = [*EAGER, "sticky", "cooperative-sticky", "cooperative-sticky"]
OURS = [*JAVAS, "id-mod", ["cooperative-sticky", "range"]]
LIBRDKAFKAS = [*EAGER, "cooperative-sticky", "cooperative-sticky", "cooperative-sticky"]
CLIENTS_AND_ASSIGNORS = (
    (["kafka-python"], OURS),
    (["group-consumer"], OURS),
    (["kafka-python", "group-consumer"], OURS),
    (["java"], [*JAVAS, ["range", "cooperative-sticky"]]),
    (["librdkafka"], LIBRDKAFKAS),
    (["java", "librdkafka"], LIBRDKAFKAS),
)
SESSION = "4s"
WITHIN_SESSION, PAST_SESSION = "1s", "7s"
ACTS = 5
MOST_MEMBERS = 4


def generated(seeds):
    authors = {"generated": _ClassicAuthor, "generated-consumer": _ConsumerAuthor}
    return {
        f"{kind}-{seed}": build_scenario(author(seed).write())
        for kind, author in authors.items()
        for seed in seeds
    }


class _ClassicAuthor:
    def __init__(self, seed):
        self._random = random = Random(f"{type(self).__name__}/{seed}")
        self._sizes = {"orders": random.randint(1, 8), "audit": random.randint(1, 4)}
        # A leader's periodic refresh races with a rebalance if it does not read every topic itself.
        self._grows = random.random() < 0.5
        self._clients, self._assignors = CLIENTS_AND_ASSIGNORS[seed % len(CLIENTS_AND_ASSIGNORS)]
        self._share_static = random.choice([0, 0.4, 1])
        self._names = iter("abcdefghijklmnop")
        self._static = {}  # By running member.
        self._must_read_all = False

    def write(self):
        random = self._random
        document = {"cluster": self._cluster(), "topics": dict(self._sizes)}
        name, first = self._newcomer()
        group = self._group() | {"members": {name: first}}
        events = self._stop_in_mid_batch(group, name) if random.random() < 0.35 else []
        for act in range(1, ACTS + 1):
            choices = self._choices() if act > 1 and self._static else [self._join]
            events += [{"at": f"{act}m"} | event for event in random.choice(choices)()]
        return document | {"groups": {"billing": group}, "events": events}

    def _cluster(self):
        return {"initial_rebalance_delay": "0s"}

    def _group(self):
        return {
            "assignor": self._random.choice(self._assignors),
            "session_timeout": SESSION,
            "heartbeat_interval": "300ms",
            "metadata_max_age": "1s" if self._grows else "5m",
        }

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
        topics = self._subscription()
        return name, {"static": static, "client": client, "topics": topics, "hand_over": False}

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
        # A dynamic member that leaves starts a rebalance at once, which a quick return would race.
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


class _ConsumerAuthor(_ClassicAuthor):
    """KIP-848. In two groups of five, members start and restart under either protocol."""

    def __init__(self, seed):
        super().__init__(seed)
        self._clients = [["java"], ["librdkafka"], ["java", "librdkafka"]][seed % 3]
        self._migrates = seed % 5 < 2

    def _cluster(self):
        return super()._cluster() | {
            "consumer_heartbeat_interval": "500ms",
            "consumer_session_timeout": SESSION,
            "consumer_assignment_interval": self._random.choice(["0s", "0s", "1s"]),
        }

    def _group(self):
        return super()._group() | {
            "assignor": self._random.choice(["range", "cooperative-sticky"]),
            "remote_assignor": self._random.choice(["uniform", "uniform", "range"]),
        }

    def _newcomer(self):
        name, own = super()._newcomer()
        # The first two differ, so that the group is converted.
        protocol = {"a": "classic", "b": "consumer"}.get(name) or self._either_protocol()
        return name, own | {"protocol": protocol if self._migrates else "consumer"}

    def _either_protocol(self):
        return self._random.choice(["classic", "consumer"])

    def _restart(self):
        (restart,) = super()._restart()
        return [restart | ({"protocol": self._either_protocol()} if self._migrates else {})]
