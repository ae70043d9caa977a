"""Makes the member that the settings ask for."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from assignors.membership.assignors import PluginAssignors
from assignors.membership.classic import ClassicMember
from assignors.membership.consumer import ConsumerMember
from assignors.membership.member import Member
from assignors.network.settings import MemberSettings


def new_member(
    settings: MemberSettings, assignors: Iterable[Any], chance: Callable[[], float]
) -> Member:
    """`chance` is like `random.random`. It makes a member id where the client must."""
    if settings.protocol == "classic":
        return ClassicMember(settings, partial(PluginAssignors, assignors))
    if names := [repr(getattr(each, "name", each)) for each in assignors]:
        raise ValueError(
            "under the group protocol 'consumer' (KIP-848) the broker assigns the partitions, and"
            f" would ignore the strategy {', '.join(names)}. Leave the strategy out, or use the"
            " group protocol 'classic'"
        )
    return ConsumerMember(settings, chance)
