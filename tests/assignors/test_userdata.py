"""Bytes on the wire. Those of ours pinned here must stay readable by every later release."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.coordinator.assignors.sticky.user_data import StickyAssignorUserData

from assignors import IdModAssignor
from assignors.protocol.client import ReportedPartitions
from assignors.protocol.userdata import (
    NO_USER_DATA,
    UserData,
    read_cooperative,
    read_sticky,
    read_user_data,
    write_cooperative,
    write_sticky,
)

T_0_2 = "00000001 0001 74 00000002 00000000 00000002"
NOTE_V1 = "a551 01 03 0002 6d31 00000002 beef"


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        (f"{T_0_2} 00000007", ReportedPartitions({"t": [0, 2]}, 7)),
        (T_0_2, ReportedPartitions({"t": [0, 2]}, -1)),
        (
            StickyAssignorUserData([("t", [0, 2])], 7).encode(1).hex(),
            ReportedPartitions({"t": [0, 2]}, 7),
        ),
        (StickyAssignorUserData([], 7).encode(1).hex(), ReportedPartitions({}, 7)),
        ("", ReportedPartitions({})),
        ("7fffffff", ReportedPartitions({})),
        ("00000001 0001 74 7fffffff", ReportedPartitions({})),
    ],
)
def test_reads_every_clients_sticky_layout(layout, expected):
    assert read_sticky(bytes.fromhex(layout)) == expected


def test_writes_javas_layouts():
    assert write_sticky(ReportedPartitions({"t": [0, 2]}, 7)) == bytes.fromhex(f"{T_0_2} 00000007")
    assert write_cooperative(7, NO_USER_DATA) == bytes.fromhex("00000007")


@pytest.mark.parametrize(
    ("layout", "generation"),
    [("00000007", 7), (f"{T_0_2} 00000007", 7), ("00000000 00000007", 7), ("", -1), ("0007", -1)],
)
def test_reads_every_clients_cooperative_layout(layout, generation):
    assert read_cooperative(bytes.fromhex(layout)) == (generation, NO_USER_DATA)


def test_version_1_of_our_user_data():
    note = UserData(b"\xbe\xef", from_memory=True, member_id="m1", rejoin=True)
    assert write_cooperative(7, note) == bytes.fromhex(f"00000007 {NOTE_V1}")
    assert read_cooperative(bytes.fromhex(f"00000007 {NOTE_V1}")) == (7, note)


def test_a_later_version_of_our_user_data_is_read_as_far_as_it_is_known():
    later = NOTE_V1.replace("01 03", "02 83") + "cafe"
    assert read_user_data(bytes.fromhex(later)) == read_user_data(bytes.fromhex(NOTE_V1))


def test_version_1_of_id_mods_data():
    assignor = IdModAssignor(slot=2, slots=5)
    assignor.on_reply(bytes.fromhex("01 00000003"), 9)
    assert assignor.member_data() == bytes.fromhex("01 00000002 00000005 00000003 00000009")


@given(
    st.dictionaries(st.text(min_size=1), st.lists(st.integers(0, 2**31 - 1))),
    st.integers(-1, 2**31 - 1),
)
def test_sticky_data_survives_the_round_trip(partitions, generation):
    holding = ReportedPartitions(partitions, generation)
    assert read_sticky(write_sticky(holding)) == holding
