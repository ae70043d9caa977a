"""A member's own assignors: the calls into them, and what they may ask of their consumer."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol, TypeVar

from assignors.protocol.client import NO_GENERATION, Observer, ReportedPartitions
from assignors.protocol.codec import read_assignment, read_subscription, write_assignment
from simulator import trace
from simulator.engine.divergence import Halted
from simulator.engine.interfaces import CallFailed, JoinedMember
from simulator.engine.member.application import SimulatedApplication
from simulator.engine.member.context import Context
from simulator.engine.messages import MemberAssignment
from simulator.engine.metadata import Metadata
from simulator.scenario import resolved
from simulator.scenario.durations import format_duration

_MOST_SAMPLES = 2_000

T = TypeVar("T")


class Rejoinable(Protocol):
    """The protocol client that the assignors belong to."""

    member_id: str
    epoch: int

    @property
    def rebalancing(self) -> bool: ...

    def owned_partitions(self) -> ReportedPartitions: ...

    def request_rejoin(self) -> None: ...


class MemberAssignors:
    """To an assignor with `attach`, this is the `Client`. If one fails, the group is halted."""

    def __init__(
        self,
        spec: resolved.ScenarioMember,
        context: Context,
        application: SimulatedApplication,
        client: Rejoinable,
    ) -> None:
        self.rack = spec.settings.rack
        self._context = context
        self._application = application
        self._client = client
        self._as_java = application.model.completes_subscription
        build, load = context.host.assignors, context.cluster.load
        self.hosted = self._guarded(build, context.group, spec, self, load)
        self.cooperative = self.hosted.cooperative
        if spec.settings.client == "group-consumer":  # It adds only what the leader may need.
            self._as_java = self.cooperative or self.rack is not None

    def _guarded(self, call: Callable[..., T], *arguments: object) -> T:
        try:
            return call(*arguments)
        except CallFailed as failure:
            now, group = self._context.clock.now, self._context.group
            what = failure.call, failure.problem, failure.where, failure.error
            why = trace.AssignorFailed(
                now, group, self._application.name, self._client.epoch, *what
            )
            raise Halted(why) from failure

    def subscriptions(self, topics: tuple[str, ...]) -> dict[str, bytes]:
        return self._guarded(partial(self.hosted.subscriptions, topics, as_java=self._as_java))

    def assign(
        self, protocol: str, joined: Sequence[JoinedMember], metadata: Metadata
    ) -> dict[str, bytes]:
        encoded = self._guarded(self.hosted.assign, protocol, joined, metadata)
        if self._as_java and protocol == "cooperative-sticky":
            # Ours stands in for the client's own. Their user data decides whether a broker converts
            # the group: Java's leader sends none, and librdkafka's returns what each member sent.
            echo = self._application.settings.client == "librdkafka"
            for key, _, sent in joined:
                subscription = read_subscription(sent)
                # A librdkafka member sends none until it has had an assignment.
                has_any = echo and subscription.generation_id != NO_GENERATION
                user_data = subscription.user_data if has_any else b""
                given = read_assignment(encoded[key])
                if (given.user_data or b"") != user_data:
                    encoded[key] = write_assignment(given._replace(user_data=user_data))
        decode, choices = self._context.decode_assignment, self._context.choices
        decoded = {member_id: decode(data) for member_id, data in encoded.items()}
        computed = {member_id: each.partitions for member_id, each in decoded.items()}
        chosen = choices.target(self._context.group, self._client.epoch, computed)
        if chosen is computed:
            return encoded
        return {key: each.with_partitions(chosen[key]).encoded for key, each in decoded.items()}

    def on_assignment(self, protocol: str, assignment: MemberAssignment) -> None:
        member_id, epoch = self._client.member_id, self._client.epoch
        self._guarded(self.hosted.on_assignment, protocol, assignment.encoded, member_id, epoch)

    # What an assignor may ask

    def owned_partitions(self) -> ReportedPartitions:
        return self._client.owned_partitions()

    def request_rejoin(self) -> None:
        self._client.request_rejoin()

    def watch(self, seconds: float, observer: Observer) -> None:
        """Show it its offsets while records are sent, and less often in a very long scenario."""
        until_ms = self._context.cluster.sending_until_ms
        if not until_ms:
            return
        asked_ms = max(round(seconds * 1_000), 1)
        period_ms = max(asked_ms, until_ms // _MOST_SAMPLES)
        if period_ms > asked_ms:
            note = (
                f"In {self._context.group}, to save time, the assignor was shown its offsets "
                f"every {format_duration(period_ms)}, not every {format_duration(asked_ms)}."
            )
            self._context.notes[note] = None
        self._context.clock.after(period_ms, self._show_offsets, period_ms, observer)

    def _show_offsets(self, period_ms: int, observer: Observer) -> None:
        application, context = self._application, self._context
        now, worker = context.clock.now, application.worker
        if not (application.running and worker) or now > context.cluster.sending_until_ms:
            return
        context.clock.after(period_ms, self._show_offsets, period_ms, observer)
        if self._client.rebalancing or application.away:
            return
        self._guarded(context.host.guarded, "watch", observer, now / 1_000, worker.offsets())
        if self._client.rebalancing:
            context.divergence.disturb()
            application.poll()
