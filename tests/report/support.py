"""A small scenario, and assignors with known faults."""

import time

from assignors import EagerAssignor, RangeAssignor


def scenario(events=(), topics=None, **group):
    return {
        "topics": topics or {"orders": 6},
        "groups": {"g": {"members": ["a", "b", "c"], **group}},
        "events": list(events),
    }


RESTART = {"at": "20s", "rolling_restart": "all"}
OWNING = {name: {"owns": {"orders": [n, n + 3]}} for n, name in enumerate("abc")}


class Sharing(EagerAssignor):
    """As range, but the last member gets the first one's first partition too."""

    name = "sharing"

    def plan(self, group):
        plan = RangeAssignor().plan(group)
        first, last = min(plan), max(plan)
        if first != last:
            plan[last] = {"orders": [plan[first]["orders"][0], *plan[last]["orders"]]}
        return plan


class Raising(RangeAssignor):
    def plan(self, group):
        raise KeyError("x")


class Chatty(RangeAssignor):
    def plan(self, group):
        print("planning")
        return super().plan(group)


class Hanging(RangeAssignor):
    def plan(self, group):
        time.sleep(600)
