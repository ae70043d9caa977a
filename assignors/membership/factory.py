"""Makes the member that the settings ask for."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from assignors.membership.assignors import PluginAssignors
from assignors.membership.classic import ClassicMember
from assignors.membership.member import Member
from assignors.network.settings import MemberSettings


def new_member(
    settings: MemberSettings, assignors: Iterable[Any], chance: Callable[[], float]
) -> Member:
    """`chance` is like `random.random`. It makes a member id where the client must."""
    if settings.protocol == "consumer":
        raise ValueError("the consumer group protocol (KIP-848) is not supported")
    return ClassicMember(settings, partial(PluginAssignors, assignors))
