"""Where the simulated clients differ. docs/reference/simulator.md has the same table."""

from typing import NamedTuple

from assignors.delivery.guarantees.at_least_once import COMMIT_INTERVAL
from assignors.delivery.guarantees.at_most_once import SECONDS_AHEAD
from assignors.delivery.scheduler import LONGEST_TURN
from assignors.network.settings import usual_heartbeat_interval
from simulator.scenario.settings import ClientKind, Settings


class ClientModel(NamedTuple):
    """The defaults are stock kafka-python's."""

    reads_during_rebalances: bool = False
    """It also gives up lost partitions at once, and not after the next sync."""
    joins_only_in_poll: bool = False
    """From its JoinGroup until a `poll()` reads the answer, it sends and reads nothing."""
    looks_topics_up: bool = False
    """It looks up the group's topics before it assigns, and as a static leader that returns."""
    completes_subscription: bool = False
    """It adds what it owns, its generation and its rack to what the assignor sends."""
    reads_when_cut_off: bool = False
    """Even once its session must have run out."""
    fetches_by_poll: bool = True
    """A poll returns what was fetched when the poll before returned, and nothing newer."""
    expires_own_session: bool = False
    """Once its session must have run out, it loses its partitions without being told."""
    hears_late_after_freeze: bool = True
    """Frozen past its session, it finds its coordinator anew, and restarts its heartbeat timer."""
    revokes_uncommitted: bool = False
    """Its automatic commit comes before a join, and not before a cooperative revocation."""
    followers_watch_topics: bool = False
    """Any member rejoins when its topics change, and at once loses what was deleted."""
    accepts_any_topic: bool = False
    """It reads what it inherits, even of a topic that it does not subscribe to."""
    has_own_membership: bool = False
    """It runs our state machine, and has no batches: it commits by time, between two records."""
    commits_its_start: bool = False
    """Having started a partition at `latest`, it commits before it handles a record."""

    def heartbeat_interval_ms(self, settings: Settings) -> int:
        """Under the classic protocol."""
        if not self.has_own_membership:
            return settings.heartbeat_interval_ms
        configured, session = settings.heartbeat_interval_ms, settings.session_timeout_ms
        return round(1_000 * usual_heartbeat_interval(configured / 1_000, session / 1_000))

    def commit_interval_ms(self, settings: Settings) -> int:
        """`GroupConsumer` has a default of its own, for which zero stands too."""
        is_set = "commit_interval_ms" in settings.model_fields_set and settings.commit_interval_ms
        if self.has_own_membership and not is_set:
            return round(1_000 * COMMIT_INTERVAL)
        return settings.commit_interval_ms

    def batch_size(self, settings: Settings) -> int:
        if not self.has_own_membership:
            return settings.batch_size
        # A batch stands for the work between two chances to commit.
        work_ms = 1_000 * (SECONDS_AHEAD if settings.delivery == "at-most-once" else LONGEST_TURN)
        work_ms = min(work_ms, settings.max_poll_interval_ms // 2)
        return max(int(settings.rate * work_ms / 1_000), 1) * settings.concurrency


_INCREMENTAL = ClientModel(
    reads_during_rebalances=True,
    looks_topics_up=True,
    completes_subscription=True,
    hears_late_after_freeze=False,
)

MODELS: dict[ClientKind, ClientModel] = {
    "kafka-python": ClientModel(),
    "java": _INCREMENTAL._replace(
        joins_only_in_poll=True, reads_when_cut_off=True, revokes_uncommitted=True
    ),
    "librdkafka": _INCREMENTAL._replace(
        fetches_by_poll=False,
        expires_own_session=True,
        followers_watch_topics=True,
        accepts_any_topic=True,
    ),
    "group-consumer": ClientModel(
        fetches_by_poll=False,
        hears_late_after_freeze=False,
        has_own_membership=True,
        commits_its_start=True,
    ),
}
