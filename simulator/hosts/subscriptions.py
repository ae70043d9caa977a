"""Subscriptions that were encoded here, and so need not be decoded again."""

from typing import ClassVar

from assignors.protocol import codec


class EncodedSubscription(bytes):
    plain: codec.Subscription
    """What the bytes say."""
    _latest: ClassVar["EncodedSubscription | None"] = None

    @classmethod
    def of(cls, plain: codec.Subscription) -> "EncodedSubscription":
        """Most members subscribe as the one before did, and then they share what they can."""
        if latest := cls._latest:
            if plain == latest.plain:
                return latest
            if plain.topics == latest.plain.topics:
                plain = codec.Subscription(latest.plain.topics, *plain[1:])
        cls._latest = encoded = cls(codec.write_subscription(plain))
        encoded.plain = plain
        return encoded


def plain_subscription(subscription: bytes) -> codec.Subscription:
    if type(subscription) is EncodedSubscription:
        return subscription.plain
    return codec.read_subscription(subscription)
