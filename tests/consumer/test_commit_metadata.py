"""What we keep in a commit's metadata."""

from itertools import accumulate

from hypothesis import given
from hypothesis import strategies as st

from assignors.delivery.commit_metadata import MAX_UNFINISHED, Progress, read, write


@given(st.lists(st.integers(1, 2**40), min_size=1, max_size=50), st.none() | st.integers(0, 10**6))
def test_what_is_written_is_read(steps, count):
    *unfinished, horizon = accumulate(steps)
    progress = Progress(horizon, unfinished)
    found, found_count = read(progress.offset, write(progress, count))
    assert (found.horizon, [*found.unfinished], found_count) == (horizon, unfinished, count)


def test_the_format_stays():
    assert write(Progress(100, [5, 7]), 6) == "assignors/1:hfc9c"
    assert read(5, "assignors/1:hfc9c") == (Progress(100, [5, 7]), 6)
    assert write(Progress(100), None) == ""


def test_the_most_that_can_be_unfinished_fits_a_brokers_default_limit():
    *unfinished, horizon = accumulate([2**62, *[999_999] * MAX_UNFINISHED])
    assert len(write(Progress(horizon, unfinished), 10**6)) <= 4096


@given(
    st.text("a1:/é", max_size=30) | st.text("abcXYZ09-_!", max_size=30).map("assignors/1:".__add__)
)
def test_other_text_never_moves_the_offset(metadata):
    assert read(7, metadata)[0].offset == 7


def test_an_offset_that_a_tool_has_reset_voids_the_gaps():
    assert read(2, write(Progress(100, [5, 7]), 6)) == (Progress(2), 6)
