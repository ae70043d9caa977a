"""Simulates a scenario with the choices that the real broker made, and compares the two."""

from collections import defaultdict, deque

import simulator
from simulator.engine.choices import Choices
from tests.conformance.outcome import difference, real_outcome, simulated_outcome
from tests.conformance.real import reports


class BrokerChoices(Choices):
    """Answers only what the engine asks, and only with one of the options that it offers.

    So a simulation that has gone astray is never steered back: it gets a seeded answer.
    """

    def __init__(self, recording):
        super().__init__()
        self._ids = defaultdict(deque)
        self._rounds = {}
        for group, log in recording.logs.items():
            for member, report in log:
                if isinstance(report, reports.Named):
                    self._ids[group, member].append(report.member_id)
                elif isinstance(report, reports.Joined):
                    key = group, report.generation
                    if report.members or key not in self._rounds:
                        self._rounds[key] = report

    def member_id(self, group, member, instance_id):
        issued = self._ids[group, member]
        return issued.popleft() if issued else super().member_id(group, member, instance_id)

    def successor(self, group, generation, member_ids):
        real = self._rounds.get((group, generation))
        if real and real.leader_id in member_ids:
            return real.leader_id
        return super().successor(group, generation, member_ids)

    def break_tie(self, group, generation, protocols):
        real = self._rounds.get((group, generation))
        if real and real.protocol in protocols:
            return real.protocol
        return super().break_tie(group, generation, protocols)

    def order(self, group, generation, member_ids):
        real = self._rounds.get((group, generation))
        if real and set(real.members) == set(member_ids):
            return list(real.members)
        return super().order(group, generation, member_ids)

    def delays(self, group, member, most_ms):
        """Equal delays give the order of messages that the director imposes on the real group."""
        return lambda: 1


def simulate(scenario, recording):
    return simulator.run(scenario, choices=BrokerChoices(recording))


def disagreement(scenario, recording):
    """How the simulator's account differs from the recording. Empty if it does not."""
    result = simulate(scenario, recording)
    differences = {
        group: difference(real_outcome(recording, group), simulated_outcome(result, group))
        for group in scenario.groups
    }
    return "\n".join(f"group {group}\n{text}" for group, text in differences.items() if text)
