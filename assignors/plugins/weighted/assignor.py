"""`WeightedAssignor`: its arguments, and a member's side of the protocol."""

import logging
import math
from collections.abc import Mapping

from assignors.group import Group, Plan
from assignors.plugins.cooperative import Assignor
from assignors.plugins.weighted import messages
from assignors.plugins.weighted.leader import WeightedLeader, each
from assignors.plugins.weighted.sources import Load, LoadMeter, Partition, source_of
from assignors.plugins.weighted.trigger import Trigger
from assignors.protocol.client import Client, Offsets, WatchingClient
from assignors.protocol.handover import safe_part
from assignors.protocol.ownership import ResolvedOwnership
from assignors.strategies.weighted import MAX_LOAD, Loads

log = logging.getLogger(__name__)

_SAMPLES_PER_WINDOW = 5
_LONGEST_WINDOW = 300.0


class WeightedAssignor(Assignor):
    """Gives the busiest member the least load per `weight`, which is this member's capacity.

    `load` is "rate", "lag", a mapping from `(topic, partition)` or a function of those two.
    Partitions move only if the busiest member is more than `tolerance` above what it could be.
    In a `GroupConsumer`, a shift in load that lasts `cooldown` seconds starts a rebalance, and
    `cooldown=math.inf` turns that off.
    """

    name = "weighted"

    def __init__(
        self,
        *,
        weight: float = 1.0,
        load: Load | None = None,
        tolerance: float = 0.1,
        cooldown: float = 30.0,
    ) -> None:
        super().__init__()
        self._weight = _number("weight", weight, messages.MIN_WEIGHT, messages.MAX_WEIGHT)
        self._tolerance = _number("tolerance (0.1 is 10%)", tolerance, 0, 1)
        cooldown = _number("cooldown (in seconds)", cooldown, 0.1, math.inf)
        # A burst shows for a window longer than it lasts, and should not pass for lasting skew.
        self._window = min(cooldown / 2, _LONGEST_WINDOW)
        self._source = source_of(load, self._window)
        self._trigger = Trigger(cooldown, self._tolerance)
        self._has_load = load is not None
        self._watching = self._warned = False
        self._reply = messages.LoadReply()
        self._loads: Loads = {}
        self._replies: Mapping[str, bytes] = {}

    def attach(self, client: Client) -> None:
        super().attach(client)
        if self._has_load and isinstance(client, WatchingClient):
            client.watch(self._window / _SAMPLES_PER_WINDOW, self._observe)
            self._watching = True

    def member_data(self) -> bytes:
        measuring = isinstance(self._source, LoadMeter)
        if measuring and not (self._watching or self._warned):
            self._warned = True
            log.warning("weighted: only a GroupConsumer can measure 'rate' or 'lag'")
        report = messages.LoadReport(
            self._weight,
            measuring,
            self._watching,
            self._trigger.fired,
            self._remembered.generation,
            self._reply.hand_over,
            self._read_loads(),
            self._reply.promised,
        )
        return messages.write_report(report)

    def configuration(self, member_data: bytes) -> object:
        return messages.read_report(member_data).weight

    def on_reply(self, data: bytes, generation: int) -> None:
        self._reply = reply = messages.read_reply(data)
        told = {**reply.gained, **reply.promised}
        self._loads = {**self._loads, **{p: x for p, x in told.items() if 0 <= x <= MAX_LOAD}}
        self._trigger.rebalanced(reply, [self._loads.get(p, 0.0) for p in self._mine()])

    def plan(self, group: Group) -> Plan:
        return WeightedLeader(group, self._source).plan(self._tolerance)

    def replies(self, group: Group) -> Mapping[str, bytes]:
        replies, self._replies = self._replies, {}
        return replies

    def _this_rebalance(
        self, group: Group, ownership: ResolvedOwnership, unseen: Plan
    ) -> tuple[Plan, set[str]]:
        rebalance = WeightedLeader(group, self._source)
        plan = rebalance.plan(self._tolerance)
        given, rejoining = safe_part(plan, group.members, ownership)
        self._replies = rebalance.replies(
            plan if rejoining else given, given, unfinished=bool(rejoining)
        )
        return given, rejoining

    def _mine(self) -> list[Partition]:
        """What it has or was promised."""
        return [*each(self._remembered.partitions), *self._reply.promised]

    def _read_loads(self) -> Loads:
        """Without a fresh figure, the last one stands."""
        mine = self._mine()
        figures = self._source.figures(mine)
        known = {p: self._loads[p] for p in mine if p in self._loads}
        self._loads = {**known, **figures}
        return self._loads

    def _observe(self, now: float, offsets: Mapping[Partition, Offsets]) -> None:
        self._source.observe(now, offsets)
        loads = self._read_loads().values()
        noise = self._source.noise(self._reply.ceiling)
        if self._trigger.fires(now, loads, noise) and self._client:
            log.info(
                "weighted: asking for a rebalance, as the load here is %g and the plan was for %g",
                sum(loads),
                self._reply.expected,
            )
            self._client.request_rejoin()


def _number(name: str, value: object, lowest: float, highest: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not lowest <= value <= highest:
        raise ValueError(f"{name} must be from {lowest:g} to {highest:g}, not {value}")
    return float(value)
