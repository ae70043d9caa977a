"""What members told their leader of their assignors' arguments."""

import re

from assignors import IdModAssignor, WeightedAssignor
from assignors.plugins.id_mod import read_slot_request
from assignors.plugins.weighted.messages import read_report
from assignors.protocol.userdata import read_cooperative
from simulator.importers.snapshot import SeenMember

_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


def read_arguments(member: SeenMember, strategy: str | None, user_data: str) -> None:
    """Fill in the slot, slots or weight. The admin client gives user data as escaped text."""
    sent = _ESCAPED_BYTE.sub(lambda byte: bytes([int(byte[1], 16)]), user_data.encode())
    if strategy == IdModAssignor.name:
        request = read_slot_request(read_cooperative(sent)[1].data)
        member.slot, member.slots = request.slot, request.slots
    elif strategy == WeightedAssignor.name:
        member.weight = read_report(read_cooperative(sent)[1].data).weight
