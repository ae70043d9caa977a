"""`groupsim demo`."""

from typing import Any

import click
from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from kafka.protocol.consumer.metadata import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)

from simulator.api import run
from simulator.report.terminal import Line, print_lines
from simulator.report.text import render
from simulator.scenario import bundled


class EverythingToEveryone(AbstractPartitionAssignor):
    """The classic mistake. It looks right for as long as there is one consumer."""

    name = "everything"

    def assign(self, cluster: Any, members: Any) -> dict[str, Any]:
        return {
            member.member_id: ConsumerProtocolAssignment(
                0, [(t, sorted(cluster.partitions_for_topic(t))) for t in member.metadata.topics]
            )
            for member in members
        }

    def metadata(self, topics: Any) -> Any:
        return ConsumerProtocolSubscription(0, list(topics), b"")

    def on_assignment(self, assignment: Any, generation: int) -> None:
        pass


@click.command("demo")
@click.pass_context
def command(ctx: click.Context) -> None:
    """Replay a rolling restart, then catch a broken assignor."""
    good = run(bundled()["rolling-restart"])
    broken = run(bundled()["second-member"], EverythingToEveryone)
    print_lines(
        [
            Line("1. A deploy under a sound assignor", "strong"),
            Line(),
            *render(good),
            Line(),
            Line("2. An assignor that gives every partition to every subscriber", "strong"),
            Line(),
            *render(broken),
            Line(),
            Line("A real broker accepts that plan without a word. Now try:"),
            Line("  groupsim run rolling-restart --assignor range"),
            Line("  groupsim run --help                  (lists the bundled scenarios)"),
            Line("  groupsim check my_assignor.py:Mine   (searches for a scenario that breaks it)"),
        ]
    )
    ctx.exit(0 if good.ok and not broken.ok else 1)
