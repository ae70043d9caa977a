"""Who is in a group, as far as its coordinator knows."""

from collections import Counter
from dataclasses import dataclass

from simulator.engine.messages import Error, Grant, Join, Peer


@dataclass(slots=True, eq=False)
class Seat:
    """One member id."""

    member_id: str
    peer: Peer
    request: Join
    grant: Grant | None = None
    new: bool = False
    """It has yet to see the end of a join phase."""
    heard_at_ms: int = 0
    """Its latest sign of life other than a computed heartbeat."""
    watched: bool = True
    """Its heartbeats may have stopped, so its session needs a real timer."""
    timer_set: bool = False


class Roster:
    """Seats by member id, oldest first."""

    def __init__(self) -> None:
        self.seats: dict[str, Seat] = {}
        self.by_instance: dict[str, Seat] = {}
        self.by_peer: dict[Peer, Seat] = {}
        self._support: Counter[str] = Counter()

    def add(self, seat: Seat) -> None:
        self.seats[seat.member_id] = self.by_peer[seat.peer] = seat
        if seat.request.instance_id is not None:
            self.by_instance[seat.request.instance_id] = seat
        self._support.update(seat.request.protocols.keys())

    def remove(self, seat: Seat) -> None:
        del self.seats[seat.member_id]
        if self.by_peer.get(seat.peer) is seat:
            del self.by_peer[seat.peer]
        if seat.request.instance_id is not None:
            del self.by_instance[seat.request.instance_id]
        self._support.subtract(seat.request.protocols.keys())

    def find(self, member_id: str, instance_id: str | None) -> Seat | Error:
        """The seat that a request speaks for, or why it has none."""
        if instance_id is None:
            return self.seats.get(member_id, Error.UNKNOWN_MEMBER_ID)
        seat = self.by_instance.get(instance_id)
        if seat is None:
            return Error.UNKNOWN_MEMBER_ID
        return seat if seat.member_id == member_id else Error.FENCED_INSTANCE_ID

    def shared_protocols(self, request: Join) -> list[str]:
        """Those of the request's protocols that every seat supports too."""
        return [name for name in request.protocols if self._support[name] == len(self.seats)]

    def most_voted(self) -> list[str]:
        """The winners when each member votes for its favourite among the shared protocols."""
        shared = [name for name, count in self._support.items() if count == len(self.seats)]
        if len(shared) == 1:
            return shared
        votes = Counter(self.shared_protocols(seat.request)[0] for seat in self.seats.values())
        most = max(votes.values())
        return sorted(name for name, count in votes.items() if count == most)

    def rebalance_timeout_ms(self) -> int:
        return max([seat.request.rebalance_timeout_ms for seat in self.seats.values()], default=0)
