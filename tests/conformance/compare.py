"""Simulates a scenario with the choices that the real run made, and compares the two."""

from bisect import bisect_right
from collections import Counter, defaultdict, deque
from random import Random
from typing import NamedTuple

import simulator
from simulator import trace
from simulator.engine.choices import Choices
from tests.conformance.outcome import difference, real_outcome, simulated_outcome
from tests.conformance.real import script

TRIES = 1000
"""For each act, how many draws of message delays are tried before it is said to differ."""
LONGEST_DELAY_MS = 1200
"""Enough to put any heartbeat or refresh of metadata behind any other."""
OWN_ASSIGNORS = ("java", "librdkafka")
"""These clients run their own code under the names of our strategies."""
BREAK_TIES = ("sticky", "cooperative-sticky", "uniform")
"""Every other assignor must give the real target without help."""


class RealChoices(Choices):
    """Answers only what the engine asks, and only with one of the options that it offers.

    So a simulation that has gone astray is never corrected: it gets a seeded answer.
    """

    def __init__(self, scenario, recording, draws):
        super().__init__()
        self.replayed = {}
        """By group, epoch and member ids: the simulator's own target, where it took the real."""
        self._starts_ms = script.starts_ms(scenario)
        self._draws = draws
        self._ids = defaultdict(deque)
        self._joins = {}
        self._targets = {}
        foreign = {m.name for m in scenario.everyone() if m.settings.client in OWN_ASSIGNORS}
        for group, log in recording.seen.items():
            for _, _, member, kind, detail in log:
                if kind == "named":
                    self._ids[group, member].append(detail["member_id"])
                elif kind == "joined":
                    key = group, detail["generation"]
                    if key not in self._joins or not self._joins[key]["members"]:
                        self._joins[key] = detail
                elif kind == "broker target" or (kind == "target" and member in foreign):
                    real = {m: frozenset(map(tuple, p)) for m, p in detail["assignments"].items()}
                    self._targets[group, detail["epoch"], frozenset(real)] = real

    def member_id(self, group, member, instance_id):
        issued = self._ids[group, member]
        return issued.popleft() if issued else super().member_id(group, member, instance_id)

    def random_member_id(self, group, member):
        return self.member_id(group, member, None)

    def successor(self, group, generation, member_ids):
        real = self._joins.get((group, generation))
        if real and real["leader"] in member_ids:
            return real["leader"]
        return super().successor(group, generation, member_ids)

    def break_tie(self, group, generation, protocols):
        real = self._joins.get((group, generation))
        if real and real["protocol"] in protocols:
            return real["protocol"]
        return super().break_tie(group, generation, protocols)

    def order(self, group, generation, member_ids):
        real = self._joins.get((group, generation))
        if real and set(real["members"]) == set(member_ids):
            return real["members"]
        return super().order(group, generation, member_ids)

    def target(self, group, epoch, computed):
        key = group, epoch, frozenset(computed)  # Epochs start again when an empty group converts.
        real = self._targets.get(key, computed)
        if real != computed:
            self.replayed[key] = dict(computed)
        return real

    def delays(self, group, member, most_ms):
        """A member's delays are equal, unless it has a draw in that act to hold some up."""

        def delay():
            act = max(bisect_right(self._starts_ms, self.clock.now) - 1, 0)
            if not (draw := self._draws[act].get(member)):
                return 1
            random = self.stream(f"{act}/{draw}/{group}/{member}")
            held_up = random.random() < (0.15, 0.4, 1)[draw % 3]
            return random.randint(1, LONGEST_DELAY_MS // (1 + draw % 2)) if held_up else 1

        return delay


class Verdict(NamedTuple):
    difference: str
    """Empty if they agree."""
    draws: list[dict[str, int | None]]
    """For each act, the draws of message delays under which it agrees."""
    targets: Counter
    """How many were `the same`, `a tie` and `not a tie`. The last is a difference.

    Empty if the histories differ even with the real run's targets.
    """


def simulate(scenario, recording, draws):
    """The result, and the targets that were replayed in it."""
    choices = RealChoices(scenario, recording, draws)
    return simulator.run(scenario, choices=choices, optimum=False), choices.replayed


def compare(scenario, recording, tries=TRIES):
    """Look, act by act, for message delays under which the simulator gives the real history."""
    real = {group: real_outcome(scenario, recording, group) for group in scenario.groups}
    draws = [{} for _ in script.starts_ms(scenario)]

    def simulated():
        result, _ = simulate(scenario, recording, draws)
        return {group: simulated_outcome(scenario, result, group) for group in real}

    def differences(outcomes, act):
        texts = {group: difference(real[group], outcomes[group], act) for group in real}
        return "\n".join(f"group {group}\n{text}" for group, text in texts.items() if text)

    outcomes = simulated()
    for act in range(len(draws)):
        closest = current = differences(outcomes, act)
        active, random = sorted({s.member for s in _seen_in(recording, act)} - {None}), Random(act)
        for draw in range(1, tries + 1):
            if not (closest and active):
                break
            # Draw again for one or two members. Keep that if it is closer, and at times if not.
            kept, changed = draws[act], random.choices(active, k=2)
            draws[act] = kept | {name: random.choice([draw, draw, None]) for name in changed}
            outcomes = simulated()
            text = differences(outcomes, act)
            closest = min(closest, text, key=_changed_lines)
            if _changed_lines(text) <= _changed_lines(current) + random.expovariate(0.8):
                current = text
            else:
                draws[act] = kept
        if closest:
            return Verdict(closest + _remarks(recording, act), draws, Counter())
    wrong, targets = [], Counter()
    librdkafkas = {m.name for m in scenario.everyone() if m.settings.client == "librdkafka"}
    for event, ours, kind in _judged_targets(*simulate(scenario, recording, draws)):
        targets[kind] += 1
        # librdkafka puts static and dynamic members in another order than Java does.
        may_differ = event.assignor in BREAK_TIES or event.leader in librdkafkas
        if kind == "not a tie" or (kind == "a tie" and not may_differ):
            wrong.append(f"in {event.title}, the simulator's {event.assignor} gives {ours}")
    return Verdict("\n".join(wrong), draws, targets)


def _judged_targets(result, replayed):
    """A tie has the same sizes, and leaves as many partitions where they were."""
    previous = defaultdict(dict)

    def quality(target, before):
        kept = sum(len(each & before.get(member, frozenset())) for member, each in target.items())
        return sorted(map(len, target.values())), kept

    for event in result.trace.events:
        if isinstance(event, trace.TargetComputed):
            real = {each.member_id: each.partitions for each in event.assignments}
            before, previous[event.group] = previous[event.group], real
            if not (ours := replayed.get((event.group, event.epoch, frozenset(real)))):
                yield event, None, "the same"
            else:
                tie = quality(ours, before) == quality(real, before)
                yield event, ours, "a tie" if tie else "not a tie"


def _changed_lines(diff):
    return sum(line.startswith(("+", "-")) for line in diff.splitlines())


def _seen_in(recording, act):
    return [seen for log in recording.seen.values() for seen in log if seen.act == act]


def _remarks(recording, act):
    remarks = []
    for seen in _seen_in(recording, act):
        if seen.kind == "died":
            remarks.append(f"\n{seen.member} died of {seen.detail['error']}")
        elif seen.kind == "refused" and seen.detail["late"]:
            remarks.append(f"\n{seen.member}'s commit was refused after it had begun to rejoin")
    return "".join(remarks)
