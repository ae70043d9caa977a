"""The scenarios of the last release give the verdicts and assignments that they gave then."""

import json
import subprocess
import sys

from tests.support.released import RELEASE_0_2, released_source

OUTCOMES = """
import json, pathlib, sys, simulator

def outcome(path):
    result = simulator.run(path, optimum=False).to_json()
    found = ({f["rule"] for f in result[kind]} for kind in ("violations", "hazards"))
    rules = [sorted(each) for each in found]
    return result["ok"], rules, {name: group["final"] for name, group in result["groups"].items()}

print(json.dumps({path.stem: outcome(path) for path in pathlib.Path(sys.argv[1]).glob("*.yaml")}))
"""


def test_the_released_scenarios_end_as_they_did(request):
    command = [
        sys.executable,
        "-c",
        OUTCOMES,
        released_source(RELEASE_0_2) / "simulator" / "scenarios",
    ]
    released, now = (
        json.loads(subprocess.check_output(command, cwd=source))
        for source in (released_source(RELEASE_0_2), request.config.rootpath)
    )
    assert len(released) >= 25
    assert now == released
