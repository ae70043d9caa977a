"""The judgement of a watch, from made-up looks. It covers what takes minutes on a real broker."""

import pytest

from simulator import to_html
from simulator.importers.connection import UnreachableError
from simulator.importers.snapshot import Sample, SeenGroup, SeenMember, SeenTopic, Snapshot
from simulator.watch.judge import PollCounts, judge
from simulator.watch.lag import LagSeries
from simulator.watch.tracker import LiveTracker
from tests.real_groups.support import invoke
from tests.support.broker import free_port

PATIENCE_MS = 30_000


class Story:
    """Ten records a second come to each partition, and its owner commits every five seconds."""

    def __init__(self, *names, static=False):
        self.tracker = LiveTracker("g", PATIENCE_MS, lambda entry: None)
        self.now_ms, self.serial, self.static = 0, 0, static
        self.committed = dict.fromkeys(range(4), 0)
        self.members, self.silent, self.epoch = {}, set(), 1
        for name in names:
            self.join(name)
        self.assign()
        self.start = self.snapshot()
        self.wait(20)

    def snapshot(self):
        return Snapshot({"g": self.group}, {"t": SeenTopic(4)})

    def join(self, name, client_id=None):
        self.serial += 1
        key = f"{client_id or name}-{self.serial:08x}-1111-2222-3333-444455556666"
        instance_id = name if self.static else None
        self.members[name] = SeenMember(key, "/h", instance_id, client_id=client_id or name)
        self.silent.discard(name)

    def commit(self, name):
        self.committed |= dict.fromkeys(self.owned.get(name, ()), self.now_ms // 100)

    def leave(self, name):
        if name not in self.silent:
            self.commit(name)
        del self.members[name]

    def describe(self, state):
        members = {
            name: SeenMember(
                *(m.id, m.host, m.instance_id, None, frozenset("t")),
                owns={"t": self.owned[name]} if state == "stable" else {},
                client_id=m.client_id,
            )
            for name, m in self.members.items()
        }
        self.group = SeenGroup("g", state, members, ["t"], {}, epoch=self.epoch)

    def assign(self):
        names = sorted(self.members)
        self.owned = {name: list(range(n, 4, len(names))) for n, name in enumerate(names)}
        self.describe("stable")

    def rebalance(self, seconds=2, then=lambda: None):
        """Eagerly: each member that polls commits, and then waits."""
        self.describe("rebalancing")
        self.wait(1, committing=False)
        for name in self.members.keys() - self.silent:
            self.commit(name)
        self.wait(seconds - 1, committing=False)
        then()
        self.epoch += 1
        self.assign()
        self.wait(0.5, committing=False)

    def wait(self, seconds, committing=True):
        for _ in range(int(2 * seconds)):
            if committing and self.now_ms % 5_000 == 0:
                for name in self.members.keys() - self.silent:
                    self.commit(name)
            ends = dict.fromkeys(range(4), self.now_ms // 100)
            sample = Sample({"t": dict(self.committed)}, {"t": ends}, self.now_ms / 1_000)
            self.group.latest = sample
            self.tracker.see(self.now_ms, self.group, {"t": SeenTopic(4)}, sample)
            self.now_ms += 500

    def restart(self, name, new_name=None, client_id=None):
        self.leave(name)
        self.rebalance()
        self.wait(5)
        self.join(new_name or name, client_id)
        self.rebalance()
        self.wait(20)

    def findings(self, failure=None):
        self.watch = judge(
            self.tracker, self.start, failure or self.snapshot(), PollCounts(0, 1, 1)
        )
        found = self.watch.findings
        return [(f.rule, *f.members, "warning" if f.hazard else "broken") for f in found]


@pytest.mark.parametrize("renamed", ["{}", "new-{}"])
@pytest.mark.parametrize("client_id", [None, "rdkafka"])
def test_a_deploy_is_no_problem(renamed, client_id):
    story = Story()
    for name in "abc":
        story.join(name, client_id)
    story.rebalance()
    story.wait(20)
    for name in "abc":
        story.restart(name, renamed.format(name), client_id)
    found = story.findings()
    assert found == []
    assert len(story.watch.history.rebalances) == 7


def test_two_deploys_are_no_problem_but_one_member_that_restarts_twice_is():
    story = Story("a", "b")
    for name in "abab":
        story.restart(name)
    assert story.findings() == []
    story = Story("a", "b")
    for name in "bb":
        story.restart(name)
    assert story.findings() == [("restart-loop", "b", "warning")]


@pytest.mark.parametrize(("silent_s", "rule"), [(300, "poll-timeout"), (45, "timeout")])
def test_a_member_that_times_out_again_and_again(silent_s, rule):
    story = Story("a", "b")
    for _ in range(3):
        story.silent.add("b")
        story.wait(silent_s)
        story.restart("b")
    assert story.findings() == [(rule, "b", "broken")]


def test_members_that_come_and_go_under_new_names():
    story = Story("a")
    for name in "xyz":
        story.join(name)
        story.rebalance()
        story.wait(10)
        story.leave(name)
        story.rebalance()
    assert story.findings() == [("churn", "x", "y", "z", "broken")]


def test_a_static_member_that_keeps_restarting_causes_no_rebalance():
    story = Story("a", "b", static=True)
    for _ in range(3):
        story.join("b")
        story.assign()
        story.wait(10)
    assert story.findings() == [("restart-loop", "b", "broken")]
    assert not story.watch.history.rebalances


def test_rebalances_that_only_the_generation_shows():
    story = Story("a", "b")
    for _ in range(3):
        story.epoch += 1
        story.assign()
        story.wait(10)
    assert story.findings() == [("rejoin-loop", "broken")]


def test_a_rebalance_that_never_ends():
    story = Story("a", "b")
    story.silent.add("b")
    story.wait(3)
    story.join("c")
    story.describe("rebalancing")
    story.wait(100)
    assert story.findings() == [("slow-rebalance", "b", "broken")]


def test_nobody_is_blamed_for_a_time_in_which_the_cluster_did_not_answer():
    story = Story("a", "b")
    story.wait(3)
    story.tracker.miss(story.now_ms, "no answer")
    story.now_ms += 100_000
    story.wait(10)
    assert story.findings() == []
    assert "saw nothing from 0:22.500 to 2:03.000" in story.watch.notes


def test_the_page_dates_the_loads_of_a_group_that_was_not_seen_at_the_end():
    seen, lost = Story("a", "b"), Story("a", "b")
    lost.tracker.miss(lost.now_ms, "no answer")
    assert seen.findings() == []
    assert lost.findings(UnreachableError("no answer")) == [("unreachable", "warning")]
    assert "Load per member at the end" in to_html(seen.watch)
    assert "Load per member at the start" in to_html(lost.watch)
    assert "at the end" not in to_html(lost.watch).partition("<script")[0].partition("<body")[2]


def test_a_long_watch_keeps_few_points_of_lag_and_its_peak():
    series = LagSeries()
    for step in range(100_000):
        series.add(500 * step, 9_999 if step == 777 else step % 10)
    assert len(series.points) <= 1_000
    assert (777 * 500, 9_999) in series.points


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--for", "5"], "needs a unit"),
        (["--every", "0s"], "at least 50ms"),
        (["--html", "no/such/folder.html"], "there is no folder"),
        (["--timeout", "500ms"], "cannot reach a broker"),
    ],
)
def test_bad_arguments(options, cause):
    done = invoke("watch", "--bootstrap-server", f"127.0.0.1:{free_port()}", "--group=g", *options)
    assert (done.exit_code, cause in done.stderr) == (2, True)


@pytest.mark.parametrize(("committed", "said"), [({0: 9}, True), ({0: 9, 1: 800}, False)])
def test_a_lag_that_leaves_partitions_out_says_so(committed, said):
    told = []
    member = SeenMember("a", "/h", None, None, frozenset("t"), owns={"t": [0, 1, 2]})
    group = SeenGroup("g", "stable", {"a": member}, ["t"], {})
    sample = Sample({"t": committed}, {"t": {0: 9, 1: 800, 2: 0}}, 0)
    LiveTracker("g", PATIENCE_MS, told.append).see(0, group, {"t": SeenTopic(3)}, sample)
    assert told[-1].text.startswith("lag 0") and ("no commit" in told[-1].text) == said
