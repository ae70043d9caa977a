"""A real group's settings in a scenario: what was read, what was measured, and what is a guess."""

from statistics import median, median_high
from typing import Any

from simulator.common.wording import listing
from simulator.importers.snapshot import Pace, SeenGroup, SeenMember
from simulator.scenario.durations import format_duration
from simulator.scenario.plugins import ASSIGNORS
from simulator.scenario.settings import ClientKind, Settings

_NEVER_SENT = {"weighted": "load= or tolerance=", "copartitioned": "together="}
_UNKNOWN_WITHOUT_USER_DATA = _NEVER_SENT | {
    "id-mod": "slot= or slots=",
    "weighted": "weight=, load= or tolerance=",
}
_BROKER_ASSIGNORS = ("uniform", "range")
_DEFAULTS = Settings()
_ALIKE = 0.1
"""Members whose measured rates differ by less than this share are given one rate."""
_HEADROOM = 2
"""A member that kept up is guessed to manage this many times what it handled."""


def rounded(number: float) -> float:
    """To three figures, which is more than a sample can tell."""
    short = float(f"{number:.3g}")
    return int(short) if short.is_integer() else short


class GroupSettings:
    def __init__(self, group: SeenGroup, rate: float | None, client: ClientKind | None) -> None:
        self._group, self._given_client = group, client
        self.notes: list[str] = []
        self.caveats: list[str] = []
        """For the description, as standard error does not travel with the file."""
        self._guessed: list[str] = []
        self._own_rates: dict[str, float] = {}
        self.shared = self._strategy() | self._client() | self._rates(rate)
        if group.protocol_assumed:
            self._guessed.append("protocol")
        if group.subscriptions_inferred and len(group.topics) > 1:
            self._guessed.append("subscriptions")
        self.shared["guessed"] = [*self._guessed, "timeouts"]

    def own(self, member: SeenMember) -> dict[str, Any]:
        """The member's settings. None stands for the group's."""
        slots = self._group.slots
        client = None if self._given_client else member.client
        on_consumer_protocol = self._group.protocol == "consumer" and not member.classic
        if on_consumer_protocol and client not in ("java", "librdkafka"):
            client = None
        return {
            "instance_id": member.instance_id,
            "protocol": "classic" if member.classic else None,
            "client": client if client != self.shared.get("client") else None,
            "rate": self._own_rates.get(member.id),
            "rack": member.rack,
            "slot": None if slots and (member.slot or 0) >= slots else member.slot,
            "weight": member.weight,
        }

    def _strategy(self) -> dict[str, Any]:
        group = self._group
        broker_side = group.protocol == "consumer"
        name = (group.strategy or "").removesuffix("-eager")
        if name not in (_BROKER_ASSIGNORS if broker_side else ASSIGNORS):
            name = "uniform" if broker_side else "range"
            self._guessed.append("assignor")
            if group.strategy:
                self.notes.append(
                    f"the strategy {group.strategy} is not built in: wrote {name}; see --assignor"
                )
                self.caveats.append(f"In {group.name}, {name} stands in for {group.strategy}.")
            else:
                self.notes.append(
                    f"the strategy is unknown (`--describe --state` shows it): wrote {name}"
                )
        if broker_side:
            return {"protocol": "consumer", "remote_assignor": name}
        unknown = _UNKNOWN_WITHOUT_USER_DATA if group.subscriptions_inferred else _NEVER_SENT
        if untold := unknown.get(name):
            self.notes.append(f"cannot tell whether {name} is given {untold}: add what you set")
        assignor = {"name": name, "slots": group.slots} if group.slots else name
        # A consumer is eager if any assignor in its list is.
        eager = group.strategy == f"{name}-eager"
        return {"assignor": [assignor, "range"] if eager else assignor}

    def _client(self) -> dict[str, Any]:
        client = self._given_client or self._group.client
        if self._group.protocol == "consumer" and client not in ("java", "librdkafka"):
            client = None
        if client:
            return {"client": client}
        self._guessed.append("client")
        self.notes.append("cannot tell the client: took it for Java's; `import --client` names it")
        return {"client": "java"}

    def _rates(self, given: float | None) -> dict[str, Any]:
        rates = self._group.rates
        paces = rates.members if rates else {}
        section = self._commits(list(paces.values()))
        if rates is None:
            self._guessed.append("traffic")
            self.notes.append(
                "measured no traffic: give the offsets twice, with --sample for the time between"
                if self._group.subscriptions_inferred
                else "measured no traffic: --sample 12s does"
            )
        if given:
            return {"rate": int(given) if given == int(given) else given} | section
        measured = {key: pace.capacity for key, pace in paces.items() if pace.capacity}
        if not measured:
            busiest = max((pace.handled for pace in paces.values()), default=0)
            guess = rounded(max(_DEFAULTS.rate, _HEADROOM * busiest))
            seen = f"; the busiest handled {rounded(busiest):,} a second" if busiest else ""
            self._guessed.append("rate")
            self.notes.append(
                f"no backlog showed how fast a member can go{seen}: guessed {guess:,}; "
                "`import --rate` gives it"
            )
            return ({"rate": guess} if guess != _DEFAULTS.rate else {}) | section
        # A measurement errs mostly by taking idle time for work.
        usual = median_high(measured.values())
        self._own_rates = {
            key: rounded(rate)
            for key, rate in measured.items()
            if paces[key].sure and abs(rate / usual - 1) > _ALIKE
        }
        names = [name for name, member in self._group.members.items() if member.id in measured]
        note = f"measured {rounded(usual):,} records a second on {listing(names)}"
        if not any(pace.sure for pace in paces.values()):
            self._guessed.append("rate")
            note += ", but roughly: the backlog lasted for only a commit or two"
        self.notes.append(note)
        return {"rate": rounded(usual)} | section

    def _commits(self, paces: list[Pace]) -> dict[str, Any]:
        section: dict[str, Any] = {}
        batches = [pace.largest_batch for pace in paces if pace.largest_batch]
        if (self._given_client or self._group.client) == "librdkafka":
            section["batch_size"] = 1  # Its poll() returns one record.
        elif batches and (batch := max(batches)) < _DEFAULTS.batch_size:
            section["batch_size"] = batch
        if gaps := [pace.commit_interval_s for pace in paces if pace.commit_interval_s is not None]:
            interval_ms = 500 * round(2 * median(gaps))
            # A longer gap is the default roughly measured, a long batch, or a quiet topic.
            if interval_ms < 0.75 * _DEFAULTS.commit_interval_ms:
                section["commit_interval"] = format_duration(interval_ms)
        return section
