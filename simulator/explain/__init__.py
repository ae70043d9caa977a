"""Judging a group from its coordinator's and its consumers' logs.

`files`, `prefixes` and `messages` turn lines into statements, which `logs` keeps by group. `merge`
makes one account of a group's statements, and `tracker` writes its trace.
"""

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from tempfile import SpooledTemporaryFile

from simulator.common.wording import listing, plural
from simulator.diagnosis.rules import PATIENCE_S
from simulator.errors import InputError, unknown
from simulator.explain.judge import judge
from simulator.explain.logs import UNNAMED_GROUP, Logs
from simulator.explain.result import Explanation, Summary

__all__ = ["Explanation", "explain"]


def explain(
    paths: Iterable[str | PathLike[str]], *, group: str | None = None, patience: float = PATIENCE_S
) -> Explanation:
    """Judge one group, or every group that the logs tell of. `-` is standard input.

    A rebalance may last `patience` seconds, and wait a third of that for one member.
    """
    with SpooledTemporaryFile(max_size=1) as spill:
        logs = Logs(spill, group)
        for path in dict.fromkeys(paths):
            logs.read(path)
        logs.finish()
        if group is not None and group not in logs.counts:
            raise InputError(unknown("group", group, sorted(logs.counts)))
        return _judge_each(logs, [group] if group else sorted(logs.counts), patience)


def _judge_each(logs: Logs, groups: list[str], patience: float) -> Explanation:
    summaries, others = [], []
    worst = None
    for name in groups:
        statements, notes = logs.statements(name), []
        if any(each.kind == "not consumers" for each in statements):
            others.append(name)
            continue
        if len(statements) < logs.counts[name]:
            notes.append(f"judged only the last {len(statements):,} lines of this group")
        if name == UNNAMED_GROUP:
            notes.append("these lines do not name their group: --group gives it a name")
        diagnosis = judge(name, statements, round(1_000 * patience), notes)
        rebalances = len(diagnosis.history.rebalances)
        summary = Summary(name, diagnosis.findings, rebalances, diagnosis.started_at)
        summaries.append(summary)
        if worst is None or summary.badness > worst[0].badness:
            worst = summary, diagnosis
    if worst is None:
        raise InputError(f"cannot judge share groups or streams groups, such as {listing(others)}")
    notes = [*worst[1].notes]
    if others:
        notes.append(f"left out {plural(len(others), 'share or streams group')}")
    if logs.unknown_files:
        notes.append(f"found no line about a group in {listing(logs.unknown_files)}")
    summaries.sort(key=lambda each: each.badness, reverse=True)
    return Explanation(summaries, replace(worst[1], notes=notes))
