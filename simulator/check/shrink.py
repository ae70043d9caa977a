"""From a failing case to one that no single edit makes smaller.

Hypothesis's shrinker was measured beside this one by `benchmarks.check`. For about as many plays,
it left a mean of 4.1 members and 3.6 events, where this leaves 1.5 and 0.8.
"""

from collections.abc import Callable, Iterator
from itertools import chain, islice

from simulator.check.subject import Case, Subject

_MOST_TRIES = 1_000


def shrink(subject: Subject, case: Case, fails: Callable[[Case], bool]) -> Iterator[Case]:
    """Yields each smaller case. Effort is counted in tries, so that the result repeats."""
    tried: set[str] = set()

    def still_fails(candidate: Case) -> bool:
        if len(tried) >= _MOST_TRIES or repr(candidate) in tried:
            return False
        tried.add(repr(candidate))
        return fails(candidate)

    for luck in (1, None):  # Other luck costs more tries, so it waits until the case is small.
        resume_at = 0
        while True:
            # The edits before the one that last worked have just failed, so they go last.
            edits = chain(
                islice(enumerate(subject.smaller(case)), resume_at, None),
                islice(enumerate(subject.smaller(case)), resume_at),
            )
            improvements = (
                (index, variant)
                for index, edited in edits
                for variant in subject.variants(edited)[:luck]
                if still_fails(variant)
            )
            if not (improvement := next(improvements, None)):
                break
            resume_at, case = improvement
            yield case
