"""`groupsim keys` as a user runs it."""

import json
import os
import subprocess
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner
from kafka import KafkaProducer

from simulator.cli import groupsim
from tests.support.java import java_command

KEYS = ["order-1"] * 3 + ["order-6"]


@pytest.fixture
def keys(tmp_path):
    def run(text, *options):
        (tmp_path / "keys").write_text(text, encoding="utf-8")
        return CliRunner().invoke(groupsim, ["keys", str(tmp_path / "keys"), *options])

    return run


def words(result):
    assert result.exit_code == 0, result.output
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("\n".join(KEYS), []),
        ("n,Key\n" + "".join(f"1,{key}\n" for key in KEYS), ["--column", "key"]),
        ("\n".join(json.dumps({"key": key}) for key in KEYS), ["--field", "key"]),
    ],
)
def test_json_is_the_same_for_every_kind_of_file(keys, text, options):
    result = keys(text, "--partitions", "6", "--grow-to", "12", "--json", *options)
    report = json.loads(result.stdout)
    grown, rehashed = report.pop("changes")
    assert report == {
        "partitions": 6,
        "hash": "murmur2",
        "records": 4,
        "unkeyed_records": 0,
        "distinct_keys": 2,
        "exact": True,
        "skew": 4.5,
        "records_by_partition": [0, 0, 0, 1, 3, 0],
        "hottest": [{"key": "order-1", "partition": 4, "records": 3, "records_at_most": 3}],
    }
    assert grown["partitions"] == 12
    assert rehashed == {
        "partitions": 6,
        "hash": "crc32",
        "records_moved": 1,
        "keys_moved": 1,
        "skew": 4.5,
    }


def test_text_shows_skew_hot_keys_and_moves(keys):
    shown = words(keys("\n".join(KEYS), "--partitions", "6", "--hash", "CRC32"))
    assert {
        "4 records with 2 distinct keys on 6 partitions by crc32",
        "Partitions that get nothing: 4",
        "1 3 75.0% 4.50 " + "#" * 30,
        "'order-1' 3 75.0% 1",
        "hash by murmur2 100.0% 100.0% 4.50",
    } <= set(shown)
    assert any("alone makes a skew of 4.50" in line for line in shown)


def test_a_large_topic_shows_only_its_extremes(keys):
    shown = words(keys("\n".join(KEYS), "--partitions", "10000"))
    assert "(9,984 more)" in shown
    assert len(shown) < 40


def test_keys_stay_text_in_a_terminal(keys):
    result = keys("\x1b[2J[bold]:smile:\n" * 2, "--partitions", "2")
    assert r"'\x1b[2J[bold]:smile:'" in result.stdout


def test_bad_input_exits_with_2_and_prints_no_report(keys):
    result = keys('{"k": 1}\n{', "--partitions", "2", "--field", "k")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "keys:2: not one whole JSON object" in result.stderr


def test_piped_keys_give_the_same_estimates_under_any_hash_seed():
    def run(hash_seed):
        return subprocess.check_output(
            [sys.executable, "-m", "simulator", "keys", "-", "--partitions", "6", "--json"],
            input=b"".join(b"%d\r\n" % number for number in range(60_000)),
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
        )

    report = json.loads(run("1"))
    assert (report["records"], report["exact"]) == (60_000, False)
    assert report == json.loads(run("2"))


def test_the_console_consumers_output_predicts_where_the_records_are(broker, keys):
    topic, actual = broker.create_topic(5), [0] * 5
    with closing(KafkaProducer(bootstrap_servers=broker.bootstrap)) as producer:
        for sent in [producer.send(topic, b"v", b"key %d" % (n % 30)) for n in range(100)]:
            actual[sent.get(90).partition] += 1
    command = java_command(
        "org.apache.kafka.tools.consumer.ConsoleConsumer",
        *("--bootstrap-server", broker.bootstrap, "--topic", topic, "--from-beginning"),
        *("--max-messages", 100, "--property", "print.key=true", "--property", "print.value=false"),
    )
    pasted = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    report = json.loads(keys(pasted, "--partitions", "5", "--json").stdout)
    assert report["records_by_partition"] == actual
