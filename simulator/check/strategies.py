"""Histories as hypothesis strategies, for users' own properties."""

from copy import deepcopy

from hypothesis import strategies as st

from simulator.check.histories import Draft, History, Space, history
from simulator.check.subject import Draw


def _through(draw: st.DrawFn) -> Draw:
    return lambda count: draw(st.integers(0, count - 1))


@st.composite
def histories(draw: st.DrawFn, space: Space | None = None) -> History:
    """Histories of one group, which `simulator.run` and `dump_scenario` take."""
    return history(_through(draw), space or Space())


@st.composite
def drafts(draw: st.DrawFn, space: Space) -> Draft:
    """Groups to which nothing has happened yet."""
    return Draft(_through(draw), space)


@st.composite
def continued(draw: st.DrawFn, draft: Draft) -> Draft:
    """This history with one more step."""
    longer = deepcopy(draft)
    longer.add_event(_through(draw))
    return longer
