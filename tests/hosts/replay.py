"""What `check` has found in Kafka's own assignors, played by real consumers on a real broker.

Most findings depend on the order of the members' random ids, so several groups play each at once.
"""

import os
import re
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from kafka.admin import ConfigResource

from simulator.analysis.optimum import Problem, optimum, score
from simulator.errors import InputError
from simulator.importers import read_live
from tests.hosts import jars
from tests.support import java
from tests.support.broker import unique
from tests.support.waiting import wait_until

COOPERATIVE = {
    "partition.assignment.strategy": "org.apache.kafka.clients.consumer.CooperativeStickyAssignor",
    "heartbeat.interval.ms": 200,
    "metadata.max.age.ms": 500,
    "allow.auto.create.topics": False,
}
UNIFORM = {"group.protocol": "consumer", "group.remote.assignor": "uniform"}
_QUICK_GROUP = {"consumer.heartbeat.interval.ms": "200", "consumer.assignment.interval.ms": "0"}
_QUIET_S = 1.0
_GIVE_UP_S = 15.0


class Story(NamedTuple):
    rule: str
    topics: dict
    steps: list
    """The members as they join, each with its topics. The last breaks the rule."""

    def scenario(self):
        joins = [{"at": f"{n}m", "join": m, "topics": t} for n, (m, t) in enumerate(self.steps)]
        data = {"topics": self.topics, "groups": {"g": {}}, "events": joins}
        return data | {"expect": {"require": [self.rule]}}


BOTH = ["orders", "payments"]
STORIES = [
    Story(
        "balanced",
        {"orders": 2, "payments": 4},
        [("a", BOTH), ("b", ["payments"]), ("c", ["orders"])],
    ),
    Story("sticky", {"orders": 3, "payments": 2}, [("a", ["orders"]), ("b", BOTH), ("c", BOTH)]),
]


class Groups(ExitStack):
    """Copies of one group. `owned[copy][member]` is what a real consumer says that it has."""

    def __init__(self, broker, story, config, copies, client_jars=None):
        super().__init__()
        self.broker, self._config, self._prefix = broker, config, unique("replay")
        self.counts = dict(story.topics)
        self.subscriptions, self.errors = {}, []
        self.owned = [{} for _ in range(copies)]
        for topic, count in story.topics.items():
            broker.create_topic(count, name=self.real(topic))
        with broker.admin() as admin:
            for copy in range(copies) if config is UNIFORM else ():
                admin.alter_configs(
                    [ConfigResource("GROUP", self.real(copy), _QUICK_GROUP)],
                )
        path = [java.compiled(jars.ZOO / "Consumers.java"), *(client_jars or jars.clients())]
        command = ["java", *java.LIGHT_JVM, "-cp", os.pathsep.join(map(str, path)), "Consumers"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._jvm = self.enter_context(subprocess.Popen(command, text=True, bufsize=1, **pipes))
        listener = threading.Thread(target=self._listen)
        listener.start()
        self.callback(listener.join)
        self.callback(self._jvm.kill)

    def real(self, name):
        return f"{self._prefix}.{name}"

    def _listen(self):
        for line in self._jvm.stdout:
            copy, member, verb, rest = re.match(r"(\d+)/(\w+) (\w+) (.*)", line).groups()
            if verb == "threw":
                self.errors.append(rest)
            else:
                found = re.findall(r"\.(\w+)-(\d+)[,\]]", rest)
                self.owned[int(copy)][member] = {(topic, int(n)) for topic, n in found}

    def join(self, member, topics):
        """A member with no topics subscribes to a pattern that matches none."""
        self.subscriptions[member] = topics
        for copy in range(len(self.owned)):
            config = {"bootstrap.servers": self.broker.bootstrap, "group.id": self.real(copy)}
            config |= {"client.id": member, "enable.auto.commit": "false", **self._config}
            listed = ",".join(map(self.real, topics)) or "~nothing"
            words = [listed, *(f"{key}={value}" for key, value in config.items())]
            self._jvm.stdin.write(f"{copy}/{member} {' '.join(words)}\n")

    def owners(self, copy):
        return {p: m for m in self.subscriptions for p in self.owned[copy].get(m, ())}

    def settle(self):
        """Until every member has joined, and no owner has changed for several heartbeats."""
        wanted = {topic for topics in self.subscriptions.values() for topic in topics}
        total = sum(self.counts[topic] for topic in wanted)

        def settled():
            if not self.all_have_joined():
                return False
            before = repr(self.owned)
            time.sleep(_QUIET_S)
            complete = all(len(self.owners(copy)) == total for copy in range(len(self.owned)))
            return complete and before == repr(self.owned) and self.all_have_joined()

        wait_until(settled, explain=lambda: f"{self.owned} {self.errors}")

    def all_have_joined(self):
        names = [self.real(copy) for copy in range(len(self.owned))]
        try:
            groups = read_live(self.broker.bootstrap, names, timeout=60, sample=0).groups.values()
        except InputError:  # A group does not exist until its first member has joined.
            return False
        return all(
            g.state == "stable" and len(g.members) == len(self.subscriptions) for g in groups
        )


def times_worse_than_the_optimum(broker, story, config, copies, client_jars=None):
    """In how many of the groups the last step breaks the story's rule."""
    with Groups(broker, story, config, copies, client_jars) as groups:
        for step in story.steps:
            before = [groups.owners(copy) for copy in range(copies)]
            groups.join(*step)
            groups.settle()
        problems = [Problem(story.topics, groups.subscriptions, owners) for owners in before]
        scores = [(score(p, groups.owners(n)), optimum(p)) for n, p in enumerate(problems)]
    figure = {"balanced": "squares", "sticky": "moves"}[story.rule]
    return sum(getattr(actual, figure) > getattr(best, figure) for actual, best in scores)


def times_left_unread(broker, copies, client_jars=None):
    """A member whose pattern matches nothing is given partitions, which it then refuses."""
    story = Story("subscribed", {"orders": 2}, [("a", ["orders"]), ("b", [])])
    with Groups(broker, story, COOPERATIVE, copies, client_jars) as groups:
        groups.join(*story.steps[0])
        groups.settle()
        groups.join(*story.steps[1])
        time.sleep(_GIVE_UP_S)
        return sum(len(groups.owners(copy)) < 2 for copy in range(copies))


@contextmanager
def _after_shrinking(broker, story, topic, count, copies, client_jars):
    """A topic is deleted and at once made again, with fewer partitions than its readers own."""
    seldom = COOPERATIVE | {"metadata.max.age.ms": 5_000}
    with Groups(broker, story, seldom, copies, client_jars) as groups:
        for step in story.steps:
            groups.join(*step)
        groups.settle()
        with broker.admin() as admin:
            admin.delete_topics([groups.real(topic)])
        broker.create_topic(count, name=groups.real(topic))
        time.sleep(_GIVE_UP_S)
        yield groups


def times_thrown(broker, copies, client_jars=None):
    story = Story("assignor-error", {"orders": 3, "payments": 2}, [("a", BOTH)])
    with _after_shrinking(broker, story, "orders", 1, copies, client_jars) as groups:
        return sum("IllegalStateException" in error for error in groups.errors)


def times_shared(broker, copies, client_jars=None):
    story = Story("single-owner", {"orders": 2, "payments": 2}, [("a", BOTH), ("b", ["orders"])])
    with _after_shrinking(broker, story, "payments", 1, copies, client_jars) as groups:
        return sum(bool(owned["a"] & owned["b"]) for owned in groups.owned)


OTHERS = {
    times_left_unread: "subscribed",
    times_thrown: "assignor-error",
    times_shared: "single-owner",
}
