"""What a page shows, whatever it is about, and how it becomes one file."""

import json
import zlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.resources import files
from typing import Any, Literal, NamedTuple, TypeAlias

from jinja2 import Environment, PackageLoader, StrictUndefined

from simulator.report.html.chart import Chart, Severity

Tone: TypeAlias = Literal["good", "warning", "bad", "plain"]
BarRow: TypeAlias = tuple[str, int | None, Sequence[int | None]]
"""A name, the number of the member whose colour it takes, and the values."""

# Okabe and Ito's colours, and an indigo: apart under each kind of colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#56b4e9", "#009e73", "#f0e442", "#d55e00", "#332288", "#cc79a7")
_SCRIPTS = ("model.js", "axes.js", "timeline.js", "lag.js", "hover.js", "main.js")


class Remark(NamedTuple):
    """A finding, in words."""

    severity: Severity
    rule: str
    when: str
    message: str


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
    tags: Sequence[tuple[str, Tone]] = ()
    remarks: Sequence[Remark] = ()
    lag: Sequence[tuple[int, int]] = ()


@dataclass
class Section:
    """One consumer group."""

    group: str
    panels: Sequence[Panel]
    bars: Sequence[Bars]

    @property
    def broken(self) -> bool:
        return any(r.severity == "violation" for panel in self.panels for r in panel.remarks)


@dataclass
class Page:
    command: str
    title: str
    subtitle: str
    verdict: str
    tone: Tone
    sections: Sequence[Section]
    summary: str = ""
    notes: Sequence[str] = ()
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
    static = files(__package__) / "static"
    script = "\n".join((static / name).read_text("utf-8") for name in _SCRIPTS)
    return environment.get_template(page.template).render(
        page=page,
        palette=PALETTE,
        style=(static / "page.css").read_text("utf-8"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        data=_packed(page.sections),
        **page.extras,
    )


def _packed(sections: Sequence[Section]) -> str:
    """The charts, as text in which nothing of a user's can be taken for markup."""
    data = [
        [vars(panel.chart) | {"title": panel.title, "lag": panel.lag} for panel in section.panels]
        for section in sections
    ]
    return b64encode(zlib.compress(json.dumps(data, separators=(",", ":")).encode())).decode()
