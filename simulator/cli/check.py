"""`groupsim check`."""

import secrets
import shlex
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any, get_args

import click

from simulator.check.assignor import AssignorSubject
from simulator.check.like import OwnGroup
from simulator.check.partitioner import PartitionerSubject
from simulator.check.report import Report
from simulator.check.search import TIME_LIMIT_S, Budget, search
from simulator.check.subject import Subject
from simulator.cli.options import classpath_option, jobs_option, seconds, time_limit_option
from simulator.cli.output import json_option
from simulator.common.files import check_destination, write_file
from simulator.errors import InputError, quote
from simulator.hosts import plugins
from simulator.hosts.calls import Calls
from simulator.hosts.java.build import ClassPath, class_path
from simulator.hosts.sandbox import cores, sandboxed
from simulator.keys.json_lines import read_records
from simulator.report.check import render
from simulator.report.check_progress import ProgressShown
from simulator.report.terminal import Line, note, print_json, print_lines, progress
from simulator.scenario import dump_scenario, load_scenario
from simulator.scenario.plugins import PluginKind
from simulator.scenario.settings import Quality

_DEFAULT_S = 15.0
_PARTITIONER_CASES = 2_000


@click.command("check")
@click.argument("plugin", metavar="A")
@click.option(
    "--require",
    multiple=True,
    type=click.Choice(get_args(Quality), case_sensitive=False),
    help="Make a quality a rule. May be repeated.",
)
@click.option(
    "--like",
    metavar="SCENARIO",
    help="Keep the topics, racks and subscriptions of this scenario's group in every history.",
)
@click.option(
    "--vary",
    multiple=True,
    metavar="NAME=A,B",
    help="Members draw this constructor argument, or Java property, from these. May be repeated.",
)
@classpath_option
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="By default, a new one.")
@click.option(
    "--budget",
    type=seconds,
    metavar="TIME",
    help=f"How long to explore, such as 90s or 30m.  [default: {_DEFAULT_S:g}s]",
)
@click.option("--cases", type=click.IntRange(min=1), metavar="N", help="Or how many to draw.")
@click.option("--first", is_flag=True, help="Stop exploring at the first finding.")
@jobs_option
@time_limit_option(TIME_LIMIT_S)
@click.option("--partitioner", is_flag=True, help="Read a built-in name as a partitioner's.")
@click.option(
    "--records",
    metavar="FILE",
    help='For a partitioner, your own records to send: lines of {"key": ..., "value": ...}.',
)
@click.option("--save", metavar="FILE", help="Write the first finding as a scenario.")
@json_option
@click.pass_context
def command(
    ctx: click.Context,
    plugin: str,
    require: tuple[str, ...],
    like: str | None,
    vary: tuple[str, ...],
    classpath: tuple[str, ...],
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

    A is a built-in name, kafka-python:NAME, package.module:Class, file.py:Class or
    java:com.acme.Mine. Constructor arguments, or Java properties, follow in brackets:
    'file.py:Class(slots=3)'.
    """
    check_destination(save, plugins.file_of(plugin), like)
    jars, varied = class_path(classpath), _varied(vary)
    own = None if like is None else OwnGroup.of(load_scenario(like))
    assignor = AssignorSubject(plugin, plugin, require, vary=varied, classpath=jars, like=own)
    subject: Subject = assignor
    sample = assignor.sample_arguments()
    kind = sandboxed(partial(_kind, plugin, "partitioner" if partitioner else None, jars, sample))
    partitioner = kind == "partitioner"
    if records and not partitioner:
        raise InputError(f"--records is for partitioners; {plugin} is an assignor")
    if partitioner:
        if require or save or vary or own:
            raise InputError(
                f"--require, --like, --save and --vary are for assignors; {plugin} is a partitioner"
            )
        subject = PartitionerSubject(plugin, plugin, read_records(records) if records else ())
        cases = cases or (_PARTITIONER_CASES if budget is None else None)
    if budget is None:
        budget = inf if cases else _DEFAULT_S
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    if not as_json:
        print_lines([Line(f"checking {plugin}, seed {seed}", "strong")])

    with progress("exploring", total=1) as advance:
        report = search(
            subject,
            seed,
            Budget(budget, cases or inf, first),
            processes=jobs or cores(),
            time_limit=time_limit,
            on_progress=ProgressShown(advance),
        )
    if as_json:
        print_json(report.to_json())
    else:
        print_lines(render(report))
    if not (report.ok or as_json or partitioner or own):
        note("if it is meant only for certain topics, racks or subscriptions: --like SCENARIO")
    if save and not report.ok:
        _save(report, save, classpath)
    ctx.exit(0 if report.ok else 1)


def _varied(options: Sequence[str]) -> dict[str, Sequence[Any]]:
    varied: dict[str, Sequence[Any]] = {}
    for option in options:
        name, _, listed = (part.strip() for part in option.partition("="))
        values: Sequence[Any] = ()
        with suppress(InputError):
            values, named = plugins.parse_arguments(f"({listed})")
            values = () if named else values
        if not (name and values):
            raise InputError(f"cannot read --vary {quote(option)}: write like premium=True,False")
        varied[name] = [*varied.get(name, ()), *values]
    return varied


def _kind(
    plugin: str, kind: PluginKind | None, classpath: ClassPath, sample: dict[str, Any], calls: Calls
) -> PluginKind:
    return plugins.load_guarded(calls, plugin, kind, classpath, sample).kind


def _save(report: Report, path: str, classpath: Sequence[str]) -> None:
    found = report.violations[0]
    jars = [word for entry in classpath for word in ("--classpath", entry)]
    replay = shlex.join(["groupsim", "run", path, "--assignor", report.label, *jars])
    write_file(path, dump_scenario(found.scenario, f"{found.rule}: {found.message}\n{replay}"))
    note(f"saved; replay it with: {replay}")
