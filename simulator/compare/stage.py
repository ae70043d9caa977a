"""The scenario as each run plays it: with the candidate's client."""

from typing import NamedTuple

from simulator.api import replay
from simulator.compare.candidates import Candidate
from simulator.hosts.calls import Calls
from simulator.hosts.java.build import ClassPath
from simulator.result import Result, assess
from simulator.scenario import Scenario
from simulator.scenario.changes import with_settings


class Stage(NamedTuple):
    """What all the runs of a comparison share."""

    scenario: Scenario
    classpath: ClassPath
    time_limit: float | None

    def play(self, candidate: Candidate, seed: int, calls: Calls, *, delays: bool = True) -> Result:
        scenario = with_settings(self.scenario, lambda _: candidate.settings)
        played = replay(
            scenario,
            candidate.assignor,
            seed,
            classpath=self.classpath,
            time_limit=self.time_limit,
            calls=calls,
        )
        return assess(played, optimum=False, delays=delays)
