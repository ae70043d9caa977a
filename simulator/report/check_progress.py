"""How far `check` has come, while it runs."""

import sys
from collections.abc import Callable
from time import monotonic

from simulator.check.search import SearchProgress
from simulator.common.wording import plural
from simulator.report.terminal import note

_FIRST_NEWS_S, _LONGEST_SILENCE_S = 4.0, 60.0


class ProgressShown:
    """Moves a terminal's bar. A log has none, so it gets a line now and then."""

    def __init__(self, advance: Callable[[float], None]) -> None:
        self._advance = advance
        self._share = 0.0
        self._started = monotonic()
        self._due_s = _FIRST_NEWS_S

    def __call__(self, progress: SearchProgress) -> None:
        self._advance(progress.share - self._share)
        self._share = progress.share
        seconds = monotonic() - self._started
        if seconds >= self._due_s and not sys.stderr.isatty():
            self._due_s = seconds + min(seconds, _LONGEST_SILENCE_S)
            found = plural(progress.findings, "finding")
            note(f"{progress.activity}: {progress.cases:,} tried and {found} after {seconds:.0f} s")
