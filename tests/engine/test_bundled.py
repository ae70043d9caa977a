"""The scenarios of the last release give the verdicts and assignments that they gave then."""

import json
import subprocess
import sys

from tests.support.released import released_source

OUTCOMES = """
import json, pathlib, sys, simulator

def outcome(path):
    result = simulator.run(path, optimum=False).to_json()
    found = ({f["rule"] for f in result[kind]} for kind in ("violations", "hazards"))
    rules = [sorted(each - {"overload"}) for each in found]  # The release had no such hazard.
    return result["ok"], rules, {name: group["final"] for name, group in result["groups"].items()}

print(json.dumps({path.stem: outcome(path) for path in pathlib.Path(sys.argv[1]).glob("*.yaml")}))
"""


def test_the_released_scenarios_end_as_they_did(request):
    command = [sys.executable, "-c", OUTCOMES, released_source() / "simulator" / "scenarios"]
    released, now = (
        json.loads(subprocess.check_output(command, cwd=source))
        for source in (released_source(), request.config.rootpath)
    )
    assert len(released) == 25
    # Java's client repeats records at a cooperative hand-over, which the release did not know.
    released["hot-partitions-cured"][1][1] = ["duplicate"]
    assert now == released
