"""A hypothesis state machine that lives through a group's history, one event at a time."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from simulator.check.assignor import AssignorSubject
from simulator.check.histories import History
from simulator.check.search import TIME_LIMIT_S
from simulator.check.strategies import continued, drafts
from simulator.hosts.calls import Calls


class GroupMachine(RuleBasedStateMachine):
    """After every event, plays the history so far until the group settles, and judges it."""

    subject: AssignorSubject

    @property
    def history(self) -> History:
        """For a subclass's own invariants: `simulator.run` takes it."""
        return self.subject.with_requirements(self._draft.history)

    @initialize(data=st.data())
    def start(self, data: st.DataObject) -> None:
        self._draft = data.draw(drafts(self.subject.histories_space), label="group")

    @rule(data=st.data())
    def something_happens(self, data: st.DataObject) -> None:
        self._draft = data.draw(continued(self._draft), label="latest event")

    @invariant()
    def the_rules_hold(self) -> None:
        for flaw in self.subject.judge(self.history, Calls(), TIME_LIMIT_S):
            where = f" at {flaw.where}" if flaw.where else ""
            scenario = self.subject.show(self.history)
            raise AssertionError(f"{flaw.rule}: {flaw.message}{where}\n\n{scenario}")


def machine_for(subject: AssignorSubject) -> type[GroupMachine]:
    machine: type[GroupMachine] = type("GroupMachine", (GroupMachine,), {"subject": subject})
    machine.TestCase.settings = settings(
        stateful_step_count=8, deadline=None, suppress_health_check=[HealthCheck.too_slow]
    )
    return machine
