"""Settings are merged, and shorthands become primitive events."""

import pytest

from simulator.scenario import build_scenario, parse_scenario


def scenario(members, *events, **group):
    groups = {"g": {"members": members, **group}}
    return build_scenario({"topics": {"t": 4, "u": 1}, "groups": groups, "events": list(events)})


def story(played):
    return [
        f"{e.at_ms // 1000} {type(e).__name__} {getattr(e.member, 'name', e.member)}"
        for e in played.events
    ]


@pytest.mark.parametrize(
    ("members", "names"),
    [
        (2, ["member-0", "member-1"]),
        (["a", 7], ["a", "7"]),
        ({"w": {"count": 2}, "x": None}, ["w-0", "w-1", "x"]),
    ],
)
def test_many_members(members, names):
    group = scenario(members).groups["g"]
    assert list(group.members) == names
    assert {member.topics for member in group.members.values()} == {("t", "u")}
    assert group.assignment is None


def test_counted_members_number_their_instance_ids_and_slots():
    played = scenario({"w": {"count": 2, "instance_id": "pod", "slot": 1}}, {"at": 0, "scale": 3})
    members = [*played.groups["g"].members.values(), played.events[0].member]
    assert [(m.name, m.instance_id, m.settings.slot) for m in members] == [
        ("w-0", "pod-0", 1),
        ("w-1", "pod-1", 2),
        ("w-2", "pod-2", 3),
    ]


def test_a_member_overrides_its_group_and_keeps_that_when_it_returns():
    played = scenario(
        {"a": {"session_timeout": "45s", "rack": "x"}},
        {"at": "1s", "subscribe": "a", "topics": "u"},
        {"at": "2s", "restart": "a", "assignor": "sticky"},
        {"at": "9s", "crash": "a"},
        {"at": "10s", "join": ["a", "b"]},
        session_timeout="10s",
    )
    a, b = (event.member for event in played.events[-2:])
    assert (a.settings.session_timeout_ms, a.settings.rack, a.topics) == (45_000, "x", ("u",))
    assert (b.settings.session_timeout_ms, b.settings.rack, b.topics) == (10_000, None, ("t", "u"))
    assert [m.settings.assignor[0].name for m in (a, b)] == ["sticky", "range"]


def test_a_rolling_restart_passes_over_a_member_that_has_gone():
    played = scenario(
        ["a", "b", "c"], {"at": "40s", "crash": "c"}, {"at": "1s", "rolling_restart": "all"}
    )
    assert story(played) == ["1 Leave a", "6 Join a", "31 Leave b", "36 Join b", "40 Crash c"]


def test_scaling_takes_the_newest_first_and_uses_names_again():
    played = scenario(
        {"w": {"count": 3}},
        {"at": "1s", "restart": "w-0", "down": 0},
        {"at": "2s", "scale": 0, "every": "1s"},
        {"at": "9s", "scale": 2},
    )
    assert story(played)[2:] == [
        *("2 Leave w-2", "3 Leave w-1", "4 Leave w-0", "9 Join w-0", "9 Join w-1")
    ]


def test_scaling_an_empty_group():
    assert story(scenario({}, {"at": 0, "scale": 2})) == ["0 Join member-0", "0 Join member-1"]


def test_expanded_events_know_where_they_were_written():
    text = "groups: {g: {members: 2}}\nevents:\n\n- {at: 1s, rolling_restart: all}\n"
    events = parse_scenario(text, "f.yaml").events
    assert [(str(e.place), e.verb) for e in events] == [("f.yaml:4", "rolling_restart")] * 4


@pytest.mark.parametrize(
    ("more", "stop_ms"),
    [
        ({}, 60_000),
        ({"events": [{"at": "5s", "restart": "a", "down": "2s"}]}, 7_000),
        ({"events": [{"at": "5s", "crash": "a"}], "until": "3s"}, 3_000),
    ],
)
def test_when_producers_stop(more, stop_ms):
    data = {
        "topics": {"t": 1},
        "groups": {"g": {"members": ["a"]}},
        "producers": {"p": {"topic": "t"}},
    }
    assert build_scenario(data | more).producers["p"].stop_ms == stop_ms
