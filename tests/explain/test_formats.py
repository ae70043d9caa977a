"""The same logs, as loggers, collectors and people really keep them."""

import gzip
import json
import random
import re
from datetime import datetime, timedelta

import pytest

from tests.explain.support import explained, members_only, recorded

STAMP = re.compile(r"\[?(\d{4}-\d\d-\d\d [\d:]{8}[.,]\d{3})\]? (.*)")
NOISE = ["", "GET /groups/7 200", "\tat com.example.Group.run(Group.java:12)", '{"group": 1}']


def parsed(text):
    matches = map(STAMP.fullmatch, text.splitlines())
    return [(datetime.fromisoformat(match[1]).astimezone(), match[2]) for match in matches]


def iso(at):
    return at.isoformat(timespec="milliseconds")


def log4j(at, text):
    return f"[{at:%F %T},{at.microsecond // 1_000:03}] {text}"


def epoch_ms(at):
    return round(1_000 * at.timestamp())


LAYOUTS = {
    "kubectl": lambda at, text, pod: f"[pod/{pod}/app] {iso(at)} {text}",
    "compose": lambda at, text, pod: f"{pod}  | {log4j(at, text)}",
    "compose in colour": lambda at, text, pod: f"\x1b[36m{pod}  | \x1b[0m{log4j(at, text)}",
    "stern": lambda at, text, pod: f"{pod} app {log4j(at, text)}",
    "grep": lambda at, text, pod: f"logs/{pod}.log:{log4j(at, text)}",
    "journalctl": lambda at, text, pod: f"{at:%b %d %T} {pod} java[812]: {log4j(at, text)}",
    "logback": lambda at, text, pod: f"{at:%T}.{at.microsecond // 1_000:03} [{pod}] {text}",
    "spark": lambda at, text, pod: f"{pod} | {at:%y/%m/%d %T.%f} {text}",
    "tomcat": lambda at, text, pod: f"{pod} | {at:%d-%b-%Y %T.%f} {text}",
    "csv": lambda at, text, pod: f'{pod} | {iso(at)},"' + text.replace('"', '""') + '",prod',
    "logstash": lambda at, text, pod: json.dumps(
        {"@timestamp": iso(at), "message": text, "kubernetes": {"pod_name": pod}}
    ),
    "log4j json": lambda at, text, pod: json.dumps(
        {
            "instant": {"epochSecond": int(at.timestamp()), "nanoOfSecond": at.microsecond * 1_000},
            "message": text,
            "hostname": pod,
        }
    ),
    "docker json": lambda at, text, pod: (
        f"{pod} | "
        + json.dumps({"log": json.dumps({"timeMillis": epoch_ms(at), "message": text}) + "\n"})
    ),
    "journalctl json": lambda at, text, pod: json.dumps(
        {"__REALTIME_TIMESTAMP": f"{epoch_ms(at)}000", "MESSAGE": text, "_HOSTNAME": pod}
    ),
}
STORIES = [("3.6-java", "kill"), ("4.4-librdkafka", "hold_up"), ("3.6-kafka-python", "slow_batch")]


def outcome(diagnosis):
    findings = [(each.rule, each.at_ms, each.members) for each in diagnosis.findings]
    return findings, [(each.start_ms, each.end_ms) for each in diagnosis.history.rebalances]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("with_server", [False, True])
def test_layouts_of_one_stream_among_other_lines(layout, with_server, tmp_path):
    for recording, story in STORIES:
        logs = recorded(recording)[story]
        logs = logs if with_server else members_only(logs)
        lines = [
            (at, LAYOUTS[layout](at, text, f"pod-{name.partition('.')[0]}"))
            for name, log in logs.items()
            for at, text in parsed(log)
        ]
        if layout == "logback" and "python" in recording:
            continue  # Nothing would tell the processes of one stream apart.
        chance = random.Random(0)
        lines.sort(key=lambda line: line[0])
        stream = "".join(f"{line}\n{chance.choice(NOISE)}\n" for _, line in lines)
        expected = outcome(explained(tmp_path, logs))
        assert expected[0] and outcome(explained(tmp_path, {"all.log": stream})) == expected


def halves(text):
    lines = text.splitlines(True)
    return "".join(lines[: len(lines) // 2]), "".join(lines[len(lines) // 2 :])


FILES = {
    "gzip": lambda text: {"server.log.gz": gzip.compress(text.encode())},
    "gzip in parts": lambda text: {"s": b"".join(gzip.compress(h.encode()) for h in halves(text))},
    "windows": lambda text: {"s.log": text.replace("\n", "\r\n").encode("utf-8-sig")},
    "powershell": lambda text: {"s.log": text.replace("\n", "\r\n").encode("utf-16")},
    "no last line end": lambda text: {"s.log": text.rstrip()},
    "pasted from a page": lambda text: {"s.log": text.replace(" ", "\N{NO-BREAK SPACE}")},
    "json array": lambda text: {"s": json.dumps([{"line": line} for line in text.splitlines()])},
    "binary among it": lambda text: {"s.log": b"\xff\x00group\xfe\n" + text.encode()},
    "rotated": lambda text: dict(zip(["s.log", "s.log.1"], halves(text)[::-1], strict=True)),
    "joined in the wrong order": lambda text: {"s.log": "".join(halves(text)[::-1])},
    "newest first": lambda text: {"s.log": "".join(text.splitlines(True)[::-1])},
    "twice": lambda text: {"server.log": text, "kafkaServer.out": text},
    "after a long line": lambda text: {"s.log": "group " * 200_000 + "\n" + text},
}


@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize("recording", ["3.6-java", "4.4-java", "4.4-java-kip-848"])
def test_forms_of_a_file(recording, form, tmp_path):
    text = recorded(recording)["restarts"]["server.log"]
    clean = explained(tmp_path, {"clean.log": text})
    other = explained(tmp_path, FILES[form](text))
    assert (outcome(other), other.history.entries) == (outcome(clean), clean.history.entries)


def test_librdkafka_s_own_layout(tmp_path):
    def native(at, text):
        facility, name, message = re.fullmatch(r"\w+ \w+ (\w+) \[(.*?)\] (.*)", text).groups()
        return f"%7|{at.timestamp():.3f}|{facility}|{name}| {message}\n"

    logs = members_only(recorded("4.4-librdkafka")["freeze"])
    stderr = "".join(native(*line) for log in logs.values() for line in parsed(log))
    assert outcome(explained(tmp_path, {"stderr": stderr})) == outcome(explained(tmp_path, logs))


def test_kafka_python_s_lines_without_the_word_group_are_found_deep_in_a_file(tmp_path):
    log = next(v for k, v in recorded("3.6-kafka-python")["slow_batch"].items() if "slow" in k)
    padded = "".join(line + "x" * 300_000 + "\n" for line in ["\n", *log.splitlines(True)])
    assert [each.rule for each in explained(tmp_path, {"a.log": padded}).findings] == [
        "poll-timeout"
    ]


@pytest.mark.parametrize("hours", [-8, 5.5])
def test_logs_in_different_time_zones_are_matched(hours, tmp_path):
    logs = recorded("4.4-java")["hold_up"]
    late = "\n".join(log4j(at + timedelta(hours=hours), text) for at, text in parsed(logs["b.log"]))
    shifted = explained(tmp_path, logs | {"b.log": late})
    assert any(note.startswith("took the times of") for note in shifted.notes)
    assert outcome(shifted) == outcome(explained(tmp_path, logs))


def test_logs_without_times_give_causes_and_no_lengths(tmp_path):
    log = "\n".join(text for _, text in parsed(recorded("4.4-java")["restarts"]["server.log"]))
    diagnosis = explained(tmp_path, {"server.log": log})
    (finding,) = diagnosis.findings
    assert finding.message.startswith("b left 3 times. ") and diagnosis.started_at is None
    assert "no times" in diagnosis.notes[0]


def test_a_log_of_which_only_the_lines_that_start_rebalances_are_left(tmp_path):
    for recording in "2.8-java", "3.6-java", "4.4-java":
        lines = recorded(recording)["restarts"]["server.log"].splitlines(True)
        picked = "".join(line for line in lines if "Preparing to rebalance" in line)
        findings = explained(tmp_path, {"server.log": picked}).findings
        assert [(each.rule, each.members) for each in findings] == [("restart-loop", ("b",))]
