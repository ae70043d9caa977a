"""When a member asks for a rebalance. docs/internals/weighted.md says why this cannot flap."""

from collections.abc import Collection

from assignors.plugins.weighted.messages import LoadReply

_LONGEST_WAIT = 32
_LEAST_SHIFT = 0.02


class Trigger:
    """Fires once the member's load has stayed away from what the leader planned for a whole wait.

    The wait starts as the cool-down. Each repair doubles it, and a long calm brings it back.
    """

    def __init__(self, cooldown: float, tolerance: float) -> None:
        self._cooldown = self._wait = cooldown
        self._longest = _LONGEST_WAIT * cooldown
        self._tolerance = max(tolerance, _LEAST_SHIFT)
        self._planned = LoadReply()
        self._heaviest = 0.0
        self._shifted_since: float | None = None
        self._calm_since: float | None = None
        self.fired = False

    def rebalanced(self, reply: LoadReply, loads: Collection[float]) -> None:
        """Every rebalance, whoever caused it, starts the wait again."""
        self._planned, self._heaviest = reply, max(loads, default=0.0)
        self._shifted_since = None
        self.fired = False
        if reply.repaired:
            self._wait = min(2 * self._wait, self._longest)
            self._calm_since = None

    def fires(self, now: float, loads: Collection[float], noise: float) -> bool:
        expected, ceiling = self._planned.expected, self._planned.ceiling
        margin = max(self._tolerance * ceiling, noise)
        load = sum(loads)
        # The busiest may have been left so for one giant partition, whose load has spread since.
        divisible = load >= ceiling - margin and max(loads, default=0.0) < self._heaviest - margin
        # A member cannot see the others. If its own load fell, one of them may need its help.
        if expected - margin <= load <= ceiling + margin and not divisible:
            self._shifted_since = None
            if self._calm_since is None:
                self._calm_since = now
            elif now - self._calm_since >= self._longest:
                self._wait = self._cooldown
            return False
        self._calm_since = None
        if self._shifted_since is None:
            self._shifted_since = now
        if self.fired or now - self._shifted_since < self._wait:
            return False
        self.fired = True
        return True
