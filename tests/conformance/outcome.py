"""What must be the same in a real run and a simulated one, read from each."""

from collections import Counter, defaultdict
from difflib import unified_diff
from itertools import groupby

from simulator import trace
from tests.conformance.real import reports


class Outcome:
    """One group's history. Nothing in it is a time."""

    def __init__(self):
        self.generations = {}
        """Number -> (protocol, leader), for every join phase that ended."""
        self.plans = {}
        """Number -> member id -> partitions, for every plan that the coordinator stored."""
        self.members = defaultdict(list)
        """What each member went through, in order."""
        self.lost = self.duplicated = False

    def lines(self):
        for number, (protocol, leader) in sorted(self.generations.items()):
            yield f"generation {number}: {protocol}, led by {leader}"
            for member_id, share in sorted(self.plans.get(number, {}).items()):
                yield f"generation {number}: {member_id} gets {_listed(share)}"
        for member, steps in sorted(self.members.items()):
            # A heartbeat and a commit may both be refused before the member reacts to either.
            yield from (f"{member} {step}" for step, _ in groupby(steps))
        yield f"records lost: {self.lost}"
        yield f"records duplicated: {self.duplicated}"


def _listed(partitions):
    return " ".join(f"{topic}-{number}" for topic, number in sorted(partitions)) or "nothing"


def _holds(partitions, generation):
    return f"holds {_listed(partitions)} in generation {generation}"


def real_outcome(recording, group):
    def plain(partitions):
        return [(topic.removeprefix(recording.prefix), number) for topic, number in partitions]

    outcome, handled, topics = Outcome(), Counter(), set()
    log = recording.logs[group]
    names = {report.member_id: name for name, report in log if isinstance(report, reports.Named)}
    for member, report in log:
        match report:
            case reports.Joined():
                formed = report.protocol, names[report.leader_id]
                outcome.generations.setdefault(report.generation, formed)
            case reports.Planned(generation, shares):
                outcome.plans[generation] = {each: plain(shares[each]) for each in shares}
            case reports.Adopted():
                held = plain(report.partitions)
                topics.update(topic for topic, _ in held)
                outcome.members[member].append(_holds(held, report.generation))
            case reports.Lost():
                outcome.members[member].append("loses its partitions")
            case reports.Refused():
                outcome.members[member].append(f"is refused with {report.error}")
            case reports.Died():
                outcome.members[member].append(f"dies of {report.error}")
            case reports.Handled():
                handled[report.serial] += 1
    outcome.lost = any(t in topics and n not in handled for n, t in recording.accepted.items())
    outcome.duplicated = any(times > 1 for times in handled.values())
    return outcome


def simulated_outcome(result, group):
    outcome = Outcome()
    for event in result.trace.by_group()[group]:
        match event:
            case trace.GenerationFormed():
                outcome.generations[event.generation] = event.protocol, event.leader
            case trace.TargetComputed(assignments=shares):
                outcome.plans[event.epoch] = {s.member_id: s.partitions for s in shares}
            case trace.Held(cause="assigned"):
                outcome.members[event.member].append(_holds(event.partitions, event.epoch))
            case trace.Held(cause="lost"):
                outcome.members[event.member].append("loses its partitions")
            case trace.Refused():
                outcome.members[event.member].append(f"is refused with {event.error}")
            case trace.Stopped() if event.cause not in ("leave", "crash"):
                outcome.members[event.member].append(f"dies of {event.cause}")
    records = result.groups[group].records
    outcome.lost, outcome.duplicated = bool(records.lost), bool(records.duplicated)
    return outcome


def difference(real, simulated):
    """A unified diff, which is empty if they agree."""
    sides = list(real.lines()), list(simulated.lines())
    return "\n".join(unified_diff(*sides, "broker", "simulator", lineterm="", n=4))
