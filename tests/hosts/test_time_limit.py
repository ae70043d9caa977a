"""The guard against plug-ins that never return."""

import signal
import time

import pytest

from simulator.engine.interfaces import CallFailed
from simulator.hosts.calls import Calls


def test_a_call_that_never_returns_is_interrupted():
    calls = Calls()
    with calls.limited_to(0.05), pytest.raises(CallFailed, match="did not return within"):
        calls.run("assign", time.sleep, 60)
    assert not calls.running


def test_time_in_which_the_process_did_not_run_is_not_blamed_on_the_call(monkeypatch):
    def suspended_between_two_looks():
        signal.raise_signal(signal.SIGALRM)
        monkeypatch.setattr("simulator.hosts.calls.monotonic", lambda: time.monotonic() + 3600)
        signal.raise_signal(signal.SIGALRM)
        monkeypatch.undo()
        return "done"

    calls = Calls()
    with calls.limited_to(600):
        assert calls.run("assign", suspended_between_two_looks) == "done"
