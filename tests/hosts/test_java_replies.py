"""Whatever the Java host answers, a run ends in a finding or a clear error. No JVM is needed."""

import pytest

import simulator
from assignors.protocol import wire
from simulator.hosts.java import build, jvm
from tests.fuzz.java_host import RETURNED, StandIn, framed, play

START, SIDE, TRIAL, CREATE = range(4)


def reply_with(part, broker_side=False):
    """The number and the content of the first sound reply that holds this."""
    play(sound := StandIn(broker_side))
    return next((n, reply) for n, reply in enumerate(sound.sound_replies) if part in reply)


def problem(number, replacement, broker_side=False):
    [found] = play(StandIn(broker_side, number, replacement)).violations
    assert found.rule == "assignor-error" and ".py" not in found.message
    return found.message


@pytest.mark.parametrize("number", [START, SIDE, TRIAL])
@pytest.mark.parametrize("reply", [b"\0", wire.string("maybe"), RETURNED + wire.string("left")])
def test_a_garbled_reply_before_the_run_is_bad_input(number, reply):
    with pytest.raises(simulator.InputError, match="garbled the JVM's reply"):
        play(StandIn(False, number, framed(reply)))


@pytest.mark.parametrize("broker_side", [False, True])
@pytest.mark.parametrize("damage", [lambda reply: reply[:-1], lambda reply: reply + b"\0"])
def test_a_reply_of_the_wrong_length_is_a_finding(broker_side, damage):
    number, reply = reply_with(wire.string("t"), broker_side)
    assert "garbled the JVM's reply to assign" in problem(
        number, framed(damage(reply)), broker_side
    )


def test_an_unreadable_assignment_does_not_reach_the_engine():
    number, reply = reply_with(wire.string("t"))
    assert "garbled" in problem(number, framed(reply.replace(b"\0\1t", b"\0\1\xff")))


def test_an_absurd_length_is_not_waited_for():
    assert "4294967295 bytes are declared" in problem(CREATE, framed(None))


def test_half_a_reply_means_that_the_process_ended():
    assert "ended its process" in problem(CREATE, framed(RETURNED)[:-3])


def test_a_java_that_never_answers_is_ended(tmp_path, monkeypatch):
    java = tmp_path / "java"
    java.write_text("#!/bin/sh\nexec sleep 60\n")
    java.chmod(0o755)
    monkeypatch.setattr(build, "tool", lambda _: str(java))
    monkeypatch.setattr(build, "compile_part", lambda *_: None)
    monkeypatch.setattr(jvm, "_STARTING_S", 0.2)
    with pytest.raises(simulator.InputError, match="does `java -version` work"):
        jvm.Jvm(())
