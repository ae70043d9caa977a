"""What must hold for any bytes given to `groupsim explain`."""

import json
import tempfile
from pathlib import Path

from simulator.diagnosis.replay import replay
from simulator.errors import InputError
from simulator.explain import explain
from simulator.explain.messages import recognise
from simulator.report.explain import render
from simulator.report.html.diagnosis_page import page_of_diagnosis
from simulator.scenario import dump_scenario, parse_scenario
from tests.explain.support import recorded

LINES = 14


def log(data):
    """It is refused, or else it has a report, a page and a scenario that loads or is refused."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.log") for number in range(data.count(b"\f") + 1)]
        for path, part in zip(paths, data.split(b"\f"), strict=True):
            path.write_bytes(part)
        try:
            result = explain(paths, patience=3)
        except InputError:
            return
    json.dumps(result.to_json())
    assert list(render(result))
    history = result.worst.history
    assert all(0 <= entry.at_ms <= history.end_ms for entry in history.entries)
    if sum(topic.partitions for topic in result.worst.start.topics.values()) < 2_000:
        page_of_diagnosis(result.worst)
        try:
            parse_scenario(dump_scenario(replay(result.worst)[0]))
        except InputError as error:  # Names may be too long, or times too far apart.
            assert "limit" in error.message or "name" in error.message, error


def seeds():
    """The ends of real logs. A form feed starts another file."""
    texts = []
    kinds = "2.8-java", "3.6-kafka-python", "4.4-java-kip-848", "4.4-librdkafka", "4.4-java"
    for recording in kinds:
        for story in "kill", "hold_up", "slow_batch", "resubscribe", "same_instance_id":
            logs = recorded(recording).get(story, {}).values()
            ends = [[*filter(recognise, text.splitlines())][-LINES:] for text in logs]
            short = [[line[:24] + line[24:][-240:] for line in end] for end in ends]
            texts += ["\n".join(end) for end in short[:1]]
            texts.append("\f".join("\n".join(end[-LINES // 2 :]) for end in short))
    line = "Group g: generation 3 after 0.52 s, because this member is joining; "
    line += "gained t[0,1], gave up nothing"
    record = {"@timestamp": "2026-01-01T00:00:00.5+01:00", "message": line, "pod": "p-1"}
    texts += [json.dumps(record), json.dumps({"instant": {"epochSecond": 2**31}, "log": line})]
    texts += [
        f"{start} {line}"
        for start in ("Jan  2 03:04:05 h app[1]:", "%4|1767225600.1|", "1:02:03 PM")
    ]
    return [text.encode() for text in texts if text]
