"""One object for each guarantee: when a record may begin, and how its progress is committed."""

from assignors.delivery.guarantees.at_least_once import AtLeastOnce, Parts
from assignors.delivery.guarantees.at_most_once import AtMostOnce, AtMostOnceWithOutput
from assignors.delivery.guarantees.exactly_once import ExactlyOnce
from assignors.delivery.guarantees.with_output import AtLeastOnceWithOutput
from assignors.delivery.policy import Policy

# Effectively-once is at-least-once here. The runtime adds its database transaction.
_BY_DELIVERY_AND_OUTPUT: dict[tuple[str, bool], type[AtLeastOnce]] = {
    ("at-most-once", False): AtMostOnce,
    ("at-most-once", True): AtMostOnceWithOutput,
    ("at-least-once", False): AtLeastOnce,
    ("at-least-once", True): AtLeastOnceWithOutput,
    ("effectively-once", False): AtLeastOnce,
    ("effectively-once", True): AtLeastOnceWithOutput,
    ("exactly-once", True): ExactlyOnce,
}


def guarantee_for(policy: Policy, parts: Parts) -> AtLeastOnce:
    return _BY_DELIVERY_AND_OUTPUT[policy.delivery, policy.output is not None](policy, parts)
