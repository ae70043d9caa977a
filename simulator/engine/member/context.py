"""What the members of one group have around them."""

from collections.abc import Callable
from dataclasses import dataclass

from simulator import trace
from simulator.engine.choices import Choices
from simulator.engine.clock import Clock
from simulator.engine.cluster import ClusterState
from simulator.engine.divergence import Divergence
from simulator.engine.interfaces import Host
from simulator.engine.messages import MemberAssignment
from simulator.engine.records.ledger import Ledger


@dataclass(frozen=True, slots=True)
class Context:
    group: str
    clock: Clock
    emit: Callable[[trace.Event], None]
    notes: dict[str, None]
    cluster: ClusterState
    host: Host
    choices: Choices
    divergence: Divergence
    ledger: Ledger | None
    """None in a scenario without records."""
    decode_assignment: Callable[[bytes], MemberAssignment]
    """Most assignments recur, and then the trace shares one set of partitions between them."""
    consumer_session_ms: int
    """The broker's session timeout for members of the consumer protocol."""
