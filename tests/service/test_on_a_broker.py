"""What `check_service` finds happens on a real broker too, with the very same outcome.

Sessions last 6 s here, the least that a broker allows, and not 45.
"""

import pytest

from simulator.testing.services.history import parse
from tests.service.real import RealPlay
from tests.service.services import CASES
from tests.service.test_check_service import RECORDS, finding

# The findings of `check_service`, with a `drain` added where real time would decide a race.
FINDINGS = {
    "counter": "seed=464197 processes=1 crash@handled send:39",
    "ordered_by_user": "seed=464197 processes=1 send:37 send:39",
    "overwrites_its_successor": "seed=126701 processes=2 stall@handling send:37 send:39",
    "stale_cache": "seed=5 processes=1 send:21 drain join drain send:31 drain leave drain send:32",
    "commits_first": "seed=777597 processes=1 crash@committed send:39",
}


@pytest.mark.parametrize("name", FINDINGS)
def test_a_finding_replays_with_real_processes(broker, name):
    report = finding(CASES[name].broken, replay=FINDINGS[name])
    history = parse(report.replay, len(RECORDS))
    timeouts = {"session_timeout_ms": 6_000, "heartbeat_interval_ms": 1_000}
    with RealPlay(broker, CASES[name].service, RECORDS, **timeouts) as real:
        outcome = real.outcome(history, overlapping=name == "ordered_by_user")
    assert outcome == report.outcome != report.expected, report
