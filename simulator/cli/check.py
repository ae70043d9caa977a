"""`groupsim check`."""

import os
import secrets
import shlex
import sys
from contextlib import redirect_stdout
from math import inf
from typing import get_args

import click

from simulator.check.assignor import AssignorSubject
from simulator.check.partitioner import PartitionerSubject
from simulator.check.report import Report
from simulator.check.sandbox import OwnProcess
from simulator.check.search import TIME_LIMIT_S, Budget, search
from simulator.check.subject import Subject
from simulator.cli.options import seconds, time_limit_option
from simulator.common.files import check_destination, write_file
from simulator.engine.interfaces import CallFailed
from simulator.errors import InputError
from simulator.hosts import plugins
from simulator.hosts.calls import Calls
from simulator.hosts.watchdog import watchdog
from simulator.keys.reading import read_records
from simulator.report.terminal import Line, note, print_json, print_lines, progress
from simulator.scenario import dump_scenario
from simulator.scenario.settings import Quality

_DEFAULT_S = 15.0
_LOADING_S = 30.0
_PARTITIONER_CASES = 2_000


@click.command("check")
@click.argument("plugin", metavar="A")
@click.option(
    "--require",
    multiple=True,
    type=click.Choice(get_args(Quality), case_sensitive=False),
    help="Make a quality a rule. May be repeated.",
)
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="By default, a new one.")
@click.option(
    "--budget",
    type=seconds,
    metavar="TIME",
    help=f"How long to explore, such as 90s or 30m.  [default: {_DEFAULT_S:g}s]",
)
@click.option("--cases", type=click.IntRange(min=1), metavar="N", help="Or how many to draw.")
@click.option("--first", is_flag=True, help="Stop exploring at the first finding.")
@click.option("--jobs", type=click.IntRange(1, 256), metavar="N", help="By default, one a core.")
@time_limit_option(TIME_LIMIT_S)
@click.option("--partitioner", is_flag=True, help="Read a built-in name as a partitioner's.")
@click.option(
    "--records",
    metavar="FILE",
    help='For a partitioner, your own records to send: lines of {"key": ..., "value": ...}.',
)
@click.option("--save", metavar="FILE", help="Write the first finding as a scenario.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.pass_context
def command(
    ctx: click.Context,
    plugin: str,
    require: tuple[str, ...],
    seed: int | None,
    budget: float | None,
    cases: int | None,
    first: bool,
    jobs: int | None,
    time_limit: float,
    partitioner: bool,
    records: str | None,
    save: str | None,
    as_json: bool,
) -> None:
    """Search for a scenario that breaks an assignor, or keys that break a partitioner.

    A is a built-in name, kafka-python:NAME, package.module:Class or file.py:Class. Constructor
    arguments follow in brackets: 'file.py:Class(slots=3)'.
    """
    check_destination(save, plugins.file_of(plugin))
    subject = _subject(plugin, require, partitioner, records)
    if subject.kind == "partitioner":
        if require or save:
            raise InputError(f"--require and --save are for assignors; {plugin} is a partitioner")
        cases = cases or (_PARTITIONER_CASES if budget is None else None)
    if budget is None:
        budget = inf if cases else _DEFAULT_S
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    if not as_json:
        print_lines([Line(f"checking {plugin}, seed {seed}", "strong")])

    with progress("exploring", total=1) as advance:
        shown = 0.0

        def show(share: float) -> None:
            nonlocal shown
            advance(share - shown)
            shown = share

        report = search(
            subject,
            [OwnProcess(subject) for _ in range(jobs or _cores())],
            seed,
            Budget(budget, cases or inf, first),
            time_limit=time_limit,
            on_progress=show,
        )
    if as_json:
        print_json(report.to_json())
    else:
        print_lines(report.lines())
    if save and not report.ok:
        _save(report, save)
    ctx.exit(0 if report.ok else 1)


def _subject(
    plugin: str, require: tuple[str, ...], partitioner: bool, records: str | None
) -> Subject:
    load = plugins.load_partitioner if partitioner else plugins.load_plugin
    calls = Calls()
    try:
        with redirect_stdout(sys.stderr), watchdog(calls, _LOADING_S):
            kind = calls.run("load", lambda: plugins.kind_of(load(plugin).build()))
    except CallFailed as failure:
        raise InputError(f"cannot build {plugin}: it {failure.problem} ({failure.where})") from None
    if kind == "partitioner":
        return PartitionerSubject(plugin, read_records(records) if records else ())
    if records:
        raise InputError(f"--records is for partitioners; {plugin} is an assignor")
    return AssignorSubject(plugin, require)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _save(report: Report, path: str) -> None:
    found = report.violations[0]
    replay = shlex.join(["groupsim", "run", path, "--assignor", report.label])
    write_file(path, dump_scenario(found.scenario, f"{found.rule}: {found.message}\n{replay}"))
    note(f"saved; replay it with: {replay}")
