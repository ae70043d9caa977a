"""A run with a Java assignor and no JVM. A stand-in answers soundly, but for one reply.

An input's first byte says which kind of assignor it is, which reply is replaced, and whether the
other bytes are that reply's content or all that comes through the pipe.
"""

import io
import json
import re
from contextlib import AbstractContextManager, redirect_stderr
from unittest.mock import patch

import simulator
from assignors.protocol import codec, wire
from simulator.hosts import plugins
from simulator.hosts.java import assignors, build, jvm
from simulator.report.text import render
from simulator.scenario import parse_scenario
from simulator.trace import AssignorFailed

BROKER_SIDE, UNFRAMED, WHICH_REPLY = 0x80, 0x40, 0x0F
SCENARIO = parse_scenario("topics: {t: 2}\ngroups: {g: {members: [a, b]}}")
RETURNED = wire.string("returned")


def framed(reply):
    return b"\0groupsim\n" + wire.nullable_bytes(reply)


def _shares(members):
    return [{"t": range(first, 2, members)} for first in range(members)]


class StandIn(AbstractContextManager):
    """What `Jvm` uses of a `Popen`. To read past its last reply is to find that it has ended."""

    returncode = 0

    def __init__(self, broker_side, replaced=None, replacement=b""):
        self.stdin, self.stdout, self.sound_replies = self, io.BytesIO(), []
        self.broker_side, self._replaced, self._replacement = broker_side, replaced, replacement

    def write(self, frame):
        request = wire.FieldReader(frame[4:])
        if (name := request.string()) == "reset":
            return
        reply = RETURNED + self._answer(name, request)
        replaced = len(self.sound_replies) == self._replaced
        self.sound_replies.append(reply)
        position = self.stdout.tell()
        self.stdout.seek(0, io.SEEK_END)
        self.stdout.write(self._replacement if replaced else framed(reply))
        self.stdout.seek(position)

    def _answer(self, name, request):
        if name == "side":
            return wire.string("broker" if self.broker_side else "client")
        if name == "create":
            protocols = b"" if self.broker_side else wire.strings(["COOPERATIVE", "EAGER"])
            return wire.integer(0) + wire.string("mine") + protocols
        if name == "subscriptionUserData":
            return wire.nullable_bytes(b"data")
        return self._assign(request.take(request.remaining)) if name == "assign" else b""

    def _assign(self, request):
        if self.broker_side:
            members = request.count(wire.nullable_string(None) * 2)  # No instance id, no rack.
            return b"".join(wire.partitions(share.items()) for share in _shares(members))
        member_ids = sorted(re.findall(rb"\0\x26[ab]-[0-9a-f-]{36}", request))
        return wire.integer(len(member_ids)) + b"".join(
            member_id + wire.nullable_bytes(codec.write_assignment(codec.Assignment(share, None)))
            for member_id, share in zip(member_ids, _shares(len(member_ids)), strict=True)
        )

    def flush(self, *_):
        pass

    kill = terminate = wait = __exit__ = flush


def play(stand_in):
    """The result, or `InputError`. A second process that it starts is sound."""
    assignors.java_class.cache_clear()
    processes = iter([stand_in])
    with (
        patch.dict(jvm._running, clear=True),
        patch.object(plugins, "LOADING_S", None),  # Time limits would take libFuzzer's SIGALRM.
        patch.multiple(build, compile_part=lambda *_: None, compiled_parts=list, tool=str),
        patch.object(
            jvm.subprocess,
            "Popen",
            lambda *_, **__: next(processes, None) or StandIn(stand_in.broker_side),
        ),
        redirect_stderr(io.StringIO()),
    ):
        try:
            return simulator.run(
                SCENARIO, "java:a.Mine", classpath=__file__, optimum=False, time_limit=None
            )
        finally:
            assignors.java_class.cache_clear()


def java_replies(data):
    """The run is refused or judged, and no error of ours is laid at the assignor's door."""
    how, content = data[0] if data else 0, data[1:]
    replacement = content if how & UNFRAMED else framed(content)
    try:
        result = play(StandIn(how & BROKER_SIDE, how & WHICH_REPLY, replacement))
    except simulator.InputError as error:
        assert isinstance(error.__cause__, simulator.InputError | None), error
        return
    json.dumps(result.to_json()), list(render(result))
    for event in result.trace.events:
        assert not (type(event) is AssignorFailed and event.problem.startswith("raised ")), event


def seeds():
    threw = wire.strings(["threw", "java.lang.NoSuchMethodError", "why", "Mine.java:7"])[4:]
    ended = wire.strings(["ended", "", "", "Mine.java:7"])[4:]
    found = []
    for side in 0, BROKER_SIDE:
        sound = StandIn(side)
        assert play(sound).ok
        for number, reply in enumerate(sound.sound_replies[: WHICH_REPLY + 1]):
            found += [bytes([side | number]) + each for each in (reply, threw, ended)]
            found.append(bytes([side | UNFRAMED | number]) + b"noise" + framed(reply))
    return found
