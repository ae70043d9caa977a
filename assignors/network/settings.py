"""What a member is configured with, whichever client reads for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from assignors.network.messages import Address

DEFAULT_HEARTBEAT_INTERVAL = 3.0


def usual_heartbeat_interval(configured: float, session_timeout: float) -> float:
    """The default gives way to a short session, which one late heartbeat must not end."""
    is_default = configured == DEFAULT_HEARTBEAT_INTERVAL
    return min(configured, session_timeout / 3) if is_default else configured


@dataclass(frozen=True, kw_only=True)
class MemberSettings:
    """Times are in seconds."""

    group_id: str | None
    bootstrap_servers: Sequence[Address]
    protocol: str = "classic"
    """Or "consumer" (KIP-848), under which the broker assigns, and times heartbeats."""
    remote_assignor: str | None = None
    instance_id: str | None = None
    rack: str | None = None
    session_timeout: float = 45.0
    heartbeat_interval: float = DEFAULT_HEARTBEAT_INTERVAL
    rebalance_timeout: float = 300.0
    request_timeout: float = 30.0
    metadata_max_age: float = 300.0
    read_committed: bool = False
    create_topics: bool = False
    exclude_internal_topics: bool = True

    def __post_init__(self) -> None:
        if self.protocol not in ("classic", "consumer"):
            raise ValueError(
                f"the group protocol is 'classic' or 'consumer', not {self.protocol!r}"
            )
        if self.remote_assignor is not None and self.protocol != "consumer":
            raise ValueError(
                f"the remote assignor {self.remote_assignor!r} needs the group protocol 'consumer'"
            )
        interval = usual_heartbeat_interval(self.heartbeat_interval, self.session_timeout)
        object.__setattr__(self, "heartbeat_interval", interval)
        if not 0 < self.heartbeat_interval < self.session_timeout:
            raise ValueError(
                f"the heartbeat interval ({self.heartbeat_interval:g} s) must be above zero and"
                f" below the session timeout ({self.session_timeout:g} s)"
            )
        if self.instance_id is not None and self.group_id is None:
            raise ValueError("a group instance id needs a group id")
