"""From a failing case to one that no single edit makes smaller.

`benchmarks.check` measures it beside hypothesis's shrinker, which leaves larger cases.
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

    # Variants with another seed cost more tries, so they wait until the case is small.
    for most_variants in (1, None):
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
                for variant in subject.variants(edited)[:most_variants]
                if still_fails(variant)
            )
            if not (improvement := next(improvements, None)):
                break
            resume_at, case = improvement
            yield case
