"""What must be the same in a real run and a simulated one, read from each."""

from bisect import bisect_right
from collections import Counter, defaultdict
from difflib import unified_diff

from assignors.delivery.guarantees.at_least_once import COMMIT_INTERVAL
from simulator import trace
from simulator.scenario import resolved
from tests.conformance.real import script


class Outcome:
    """One group's history: lines in order on each of several tracks. Nothing in it is a time."""

    def __init__(self, scenario):
        self.starts_ms = script.starts_ms(scenario)
        self._librdkafkas = {
            m.name for m in scenario.everyone() if m.settings.client == "librdkafka"
        }
        self.acts = defaultdict(lambda: defaultdict(list))
        self._owned = defaultdict(frozenset)
        self._has_epochs = False
        self._chance_duplicates = _chance_duplicates(scenario)

    def add(self, act, track, line):
        lines = self.acts[act][track]
        # A heartbeat and a commit may both be refused before the member reacts to either.
        if lines[-1:] != [line]:
            lines.append(line)

    def formed(self, act, generation, protocol, leader):
        self.add(act, f"generation {generation:02}", f"{protocol}, led by {leader}")

    def target(self, act, epoch, assignments):
        for member_id, partitions in sorted(assignments.items()):
            self.add(act, f"target {epoch:02}", f"{member_id} gets {_listed(partitions)}")

    def group_epoch(self, act, epoch):
        self._has_epochs = True
        self.add(act, "group", f"epoch {epoch}")

    def converted(self, act, protocol):
        self._has_epochs = protocol == "consumer"
        self.add(act, "group", f"turns to the {protocol} protocol")

    def reconciled(self, act, member_id, epoch, state, assigned, revoking):
        line = f"epoch {epoch}, {state}, has {_listed(assigned)}, revokes {_listed(revoking)}"
        self.add(act, member_id, line)

    def removed(self, act, member_id):
        if self._has_epochs:  # A classic group's records do not show a removal.
            self.add(act, member_id, "is removed")

    def owns(self, act, member, partitions, *, lost=False):
        before, self._owned[member] = self._owned[member], partitions
        lost &= (
            member not in self._librdkafkas
        )  # After a refused commit it calls a loss a revocation.
        if gone := before - partitions:
            self.add(act, member, f"{'loses' if lost else 'gives up'} {_listed(gone)}")
        if new := partitions - before:
            self.add(act, member, f"gains {_listed(new)}")

    def told(self, act, member, kind, partitions):
        change = self._owned[member].union if kind == "assigned" else self._owned[member].difference
        self.owns(act, member, change(map(tuple, partitions)), lost=kind == "lost")

    def refused(self, act, member, error):
        # librdkafka's own session timer races with the broker's. Its loss and new id are compared.
        if not (member in self._librdkafkas and error == "UNKNOWN_MEMBER_ID"):
            self.add(act, f"{member} is refused with", error)

    def died(self, act, member):
        lines = self.acts[act][member]
        # Only some clients tell their listener of a loss before they raise.
        if lines and lines[-1].startswith(("loses", "gives up")):
            lines.pop()
        self.add(act, member, "dies")

    def ended(self, member):
        self._owned.pop(member, None)

    def records(self, *, lost, duplicates):
        duplicated = duplicates > self._chance_duplicates
        self.add(len(self.starts_ms) - 1, "records", f"lost: {lost}, duplicated: {duplicated}")

    def lines(self, act):
        for track, lines in sorted(self.acts[act].items()):
            yield from (f"act {act + 1}: {track}: {line}" for line in lines)


def _chance_duplicates(scenario):
    """What a crashed `GroupConsumer` repeats depends on where in its second between commits it is.

    A scenario that is about those records gives the member a longer `commit_interval`.
    """
    crashed = {event.member for event in scenario.events if isinstance(event, resolved.Crash)}
    first_processes = {member.name: member for member in reversed([*scenario.everyone()])}
    total = 0
    for name in crashed:
        settings = first_processes[name].settings
        repeats = settings.client == "group-consumer" and settings.delivery == "at-least-once"
        if repeats and not settings.overrides().get("commit_interval_ms"):
            total += settings.rate * COMMIT_INTERVAL + 1
    return total


def _listed(partitions):
    return " ".join(f"{topic}-{number}" for topic, number in sorted(partitions)) or "nothing"


def real_outcome(scenario, recording, group):
    outcome, handled, topics = Outcome(scenario), Counter(), set()
    log = recording.seen[group]
    names = {seen.detail["member_id"]: seen.member for seen in log if seen.kind == "named"}
    formed = set()
    ours = {each.name for each in scenario.everyone() if each.settings.client == "group-consumer"}
    # A conversion deletes the record of every member, and not only of the one that caused it.
    downgrades = {seen.at_ms for seen in log if seen.kind == "consumer group deleted"}
    for act, at_ms, member, kind, detail in log:
        match kind:
            case "joined" if detail["leader"] and detail["generation"] not in formed:
                formed.add(generation := detail["generation"])
                outcome.formed(act, generation, detail["protocol"], names[detail["leader"]])
            case "classic group deleted":
                formed.clear()  # An empty group counts its generations from 1 again.
                outcome.converted(act, "consumer")
            case "consumer group deleted":
                outcome.converted(act, "classic")
            case "group epoch":
                outcome.group_epoch(act, detail["epoch"])
            case "member state":
                outcome.reconciled(act, **detail)
            case "removed" if at_ms not in downgrades:
                outcome.removed(act, detail["member_id"])
            case "target" | "broker target":
                outcome.target(act, detail["epoch"], detail["assignments"])
            case "assigned" | "revoked" | "lost" if not detail["closing"]:
                topics.update(topic for topic, _ in detail["partitions"])
                outcome.told(act, member, kind, detail["partitions"])
            # `GroupConsumer` heeds no refusal of a commit from before its latest join.
            case "refused" if not (detail["late"] and member in ours):
                outcome.refused(act, member, detail["error"])
            case "died":
                outcome.died(act, member)
            case "started":
                outcome.ended(member)
            case "handled":
                handled[detail["serial"]] += 1
    outcome.records(
        lost=any(topic in topics and n not in handled for n, topic, _ in recording.sent),
        duplicates=handled.total() - len(handled),
    )
    return outcome


def simulated_outcome(scenario, result, group):
    outcome = Outcome(scenario)
    events = result.trace.by_group()[group]
    conversions = [event for event in events if isinstance(event, trace.GroupConverted)]
    downgrades = {event.at_ms for event in conversions if event.protocol == "classic"}
    for event in events:
        act = max(bisect_right(outcome.starts_ms, event.at_ms) - 1, 0)
        match event:
            case trace.GenerationFormed():
                outcome.formed(act, event.generation, event.protocol, event.leader)
            case trace.GroupConverted():
                outcome.converted(act, event.protocol)
                if event.members and event.protocol == "consumer":
                    outcome.group_epoch(act, event.epoch)
            case trace.GroupEpochRaised():
                outcome.group_epoch(act, event.epoch)
            case trace.MemberReconciled():
                stored = event.epoch, event.state, event.assigned, event.revoking
                outcome.reconciled(act, event.member_id, *stored)
            case trace.Removed() if event.at_ms not in downgrades:
                outcome.removed(act, event.member_id)
            case trace.TargetComputed(assignments=targets):
                outcome.target(act, event.epoch, {t.member_id: t.partitions for t in targets})
            case trace.Held() if event.cause != "stopped":
                outcome.owns(act, event.member, event.partitions, lost=event.cause == "lost")
            case trace.Refused():
                outcome.refused(act, event.member, event.error)
            case trace.Stopped() if event.cause not in ("leave", "crash"):
                outcome.died(act, event.member)
            case trace.Started():
                outcome.ended(event.member)
    records = result.groups[group].records
    outcome.records(lost=bool(records.lost), duplicates=records.duplicated)
    return outcome


def difference(real, simulated, act):
    """A unified diff, which is empty if they agree."""
    sides = list(real.lines(act)), list(simulated.lines(act))
    return "\n".join(unified_diff(*sides, "broker", "simulator", lineterm="", n=8))
