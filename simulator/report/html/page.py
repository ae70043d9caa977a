"""What a page shows, whatever it is about, and how it becomes one file."""

import json
import re
import zlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.resources import files
from typing import Any, Literal, NamedTuple, TypeAlias

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from simulator.analysis.findings import Finding
from simulator.common.wording import listing, plural
from simulator.report.html.chart import Chart

TagTone: TypeAlias = Literal["good", "warning", "bad", "plain"]
BarRow: TypeAlias = tuple[str, int | None, Sequence[int | None]]
"""A name, the number of the member whose colour it takes, and the values."""

STATUS_TONES: dict[str, TagTone] = {
    "healthy": "good",
    "warning": "warning",
    "rebalancing": "plain",
    "broken": "bad",
}
_SCRIPTS = ("theme", "model", "axes", "timeline", "lag", "lists", "hover", "main")


def counted(count: int, noun: str) -> tuple[str, str]:
    """A figure and its name."""
    number, _, name = plural(count, noun).partition(" ")
    return number, name


def verdict_on_groups(status: str, worst: Mapping[str, Sequence[Finding]]) -> str:
    """`worst` has the findings of every group whose status is the worst."""
    if status == "healthy":
        return "All healthy"
    has, is_ = ("has", "is") if len(worst) == 1 else ("have", "are")
    how = f"{has} warnings" if status == "warning" else f"{is_} {status}"
    rules = dict.fromkeys(finding.rule for findings in worst.values() for finding in findings)
    return f"{listing(worst)} {how}: {listing(rules)}".removesuffix(": ")


class Bars(NamedTuple):
    """A table in which every number is drawn as a bar too."""

    title: str
    subject: str
    headings: Sequence[tuple[str, str]]
    """A heading for each column, and a detail under it. Equal headings share one scale."""
    rows: Sequence[BarRow]

    def scales(self) -> list[int]:
        """The value that fills each column."""
        most = {heading: 0 for heading, _ in self.headings}
        for _, _, values in self.rows:
            for (heading, _), value in zip(self.headings, values, strict=True):
                most[heading] = max(most[heading], value or 0)
        return [most[heading] for heading, _ in self.headings]

    def extremes(self, count: int) -> Sequence[BarRow]:
        """Every row or, if there are too many, the first column's highest and lowest."""
        if len(self.rows) <= count:
            return self.rows
        rows = sorted(self.rows, key=lambda row: -(row[2][0] or 0))
        return rows[: count // 2] + rows[-count // 2 :]


@dataclass
class Panel:
    """A chart, under a heading and a few figures."""

    title: str
    chart: Chart
    figures: Sequence[tuple[str, str]]
    tags: Sequence[tuple[str, TagTone]] = ()
    lag: Sequence[tuple[int, int]] = ()
    scope: str = ""
    """What the figures are of, where the page has others for the same strategy."""


@dataclass
class PageSection:
    """One consumer group."""

    group: str
    panels: Sequence[Panel]
    bars: Sequence[Bars]
    lag_means: str = "records sent and not yet handled"
    status: str = ""

    def __post_init__(self) -> None:
        kinds = {mark.kind for panel in self.panels for mark in panel.chart.marks}
        if not self.status and "violation" in kinds:
            self.status = "breaks a rule"


@dataclass
class Page:
    command: str
    title: str
    subtitle: str
    verdict: str
    tone: TagTone
    sections: Sequence[PageSection]
    summary: str = ""
    notes: Sequence[str] = ()
    guesses: Sequence[str] = ()
    opens_at: str | None = None
    """The group to show first. By default, the first that breaks a rule."""
    template: str = "page.html"
    extras: Mapping[str, Any] = field(default_factory=dict)
    """More for the template."""


def render(page: Page) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["grouped"] = "{:,}".format
    environment.filters["prose"] = _prose
    static = files(__package__) / "static"
    script = "\n".join((static / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    return environment.get_template(page.template).render(
        page=page,
        opens_at=page.opens_at or next((s.group for s in page.sections if s.status), None),
        style=(static / "page.css").read_text("utf-8"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        data=_packed(page.sections),
        **page.extras,
    )


def _prose(text: str) -> Markup:
    """Text in which `backticks` mark code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _packed(sections: Sequence[PageSection]) -> str:
    """The charts, as text in which nothing of a user's can be taken for markup."""
    data = [
        [vars(panel.chart) | {"title": panel.title, "lag": panel.lag} for panel in section.panels]
        for section in sections
    ]
    return b64encode(zlib.compress(json.dumps(data, separators=(",", ":")).encode())).decode()
