"""Why a member cannot stay in its group."""

from collections.abc import Sequence

from kafka import errors

from assignors.network.settings import MemberSettings


class BrokerAssignsError(errors.KafkaError):
    """The group uses the consumer protocol (KIP-848), so the member's strategy is ignored."""


def broker_assigns(group: str | None, strategy: str) -> BrokerAssignsError:
    return BrokerAssignsError(
        f"a member of group {group!r} uses group.protocol=consumer, so the broker assigns the"
        f" partitions and ignores {strategy!r}. Remove that member or move it back to"
        " group.protocol=classic, and start this consumer again"
    )


def no_common_strategy(group: str | None, ours: Sequence[str], in_use: str) -> Exception:
    theirs = repr(in_use) if in_use else "the strategy that the group uses"
    return errors.InconsistentGroupProtocolError(
        f"group {group!r} has members that offer none of {', '.join(ours)}. Move it in two"
        f" deploys: one that lists {ours[0]!r} and then {theirs} in every member, and one that"
        f" drops {theirs}. See docs/guides/migrating.md"
    )


def no_consumer_protocol(refusal: Exception) -> Exception:
    return errors.UnsupportedVersionError(
        "the broker does not offer the group protocol 'consumer' (KIP-848). It needs Kafka 4.0 or"
        f" later, with the protocol enabled; until then, use 'classic' ({refusal})"
    )


def cannot_convert(group: str | None, refusal: Exception) -> Exception:
    return errors.GroupIdNotFoundError(
        f"the broker will not move group {group!r} to the consumer protocol ({refusal})."
        " See docs/guides/kip-848.md"
    )


def instance_id_in_use(settings: MemberSettings) -> Exception:
    return errors.UnreleasedInstanceIdError(
        f"a member of group {settings.group_id!r} has the instance id {settings.instance_id!r}:"
        " another process, or one that has crashed and whose session has not ended"
    )
