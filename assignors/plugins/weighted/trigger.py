"""When a member asks for a rebalance. docs/weighted.md argues that this cannot flap."""

from assignors.plugins.weighted.messages import Reply

_LONGEST_WAIT = 32
_LEAST_SHIFT = 0.02


class Trigger:
    """Fires once the member's load has stayed away from what the leader planned for a whole wait.

    The wait starts as the cool-down. Each repair doubles it, and calm brings it back.
    """

    def __init__(self, cooldown: float, tolerance: float) -> None:
        self._cooldown = self._wait = cooldown
        self._tolerance = max(tolerance, _LEAST_SHIFT)
        self._planned = Reply()
        self._shifted: bool | None = None
        self._since = 0.0
        self.fired = False

    def rebalanced(self, reply: Reply) -> None:
        """Every rebalance, whoever caused it, starts the wait again."""
        self._planned = reply
        self._shifted = None
        self.fired = False
        if reply.repaired:
            self._wait = min(2 * self._wait, _LONGEST_WAIT * self._cooldown)

    def fires(self, now: float, load: float, noise: float) -> bool:
        expected, ceiling = self._planned.expected, self._planned.ceiling
        margin = max(self._tolerance * ceiling, noise)
        # A member cannot see the others. If its own load fell, one of them may need its help.
        shifted = load > ceiling + margin or load < expected - margin
        if shifted != self._shifted:
            self._shifted, self._since = shifted, now
        if not shifted and now - self._since >= 2 * self._wait:
            self._wait = self._cooldown
        if self.fired or not shifted or now - self._since < self._wait:
            return False
        self.fired = True
        return True
