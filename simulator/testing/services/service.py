"""What a user gives `check_service`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from inspect import Parameter, signature
from typing import Any, NamedTuple

from simulator.errors import quote, unknown
from simulator.testing.brokers.log import Headers
from simulator.testing.cluster import Cluster


class Service(NamedTuple):
    """A service with fresh state, for one history."""

    main: Callable[[Cluster], object]
    """One of its processes."""
    outcome: Callable[[], object] | Callable[[Cluster], object]
    """What it has achieved, as a value that `==` compares. It may take the cluster."""


class Input(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    headers: Headers = ()


def inputs(records: Iterable[Sequence[Any]], topics: Mapping[str, int]) -> list[Input]:
    listed = []
    for index, record in enumerate(records):
        if not (isinstance(record, tuple | list) and len(record) in (3, 4)):
            raise TypeError(f"records[{index}] must be (topic, key, value), not {quote(record)}")
        listed.append(each := Input(*record))
        if each.topic not in topics:
            raise ValueError(f"records[{index}]: {unknown('topic', str(each.topic), topics)}")
        if not (isinstance(each.key, bytes | None) and isinstance(each.value, bytes | None)):
            raise TypeError(f"records[{index}]: the key and the value must be bytes or None")
    if not listed:
        raise ValueError("records is empty, so there is nothing to check")
    return listed


def built(build: Callable[[], Service]) -> Service:
    if isinstance(build, Service) or not callable(build):
        raise TypeError("pass a function that makes a Service, so that each history has its own")
    service = build()
    if not isinstance(service, Service):
        raise TypeError(f"the function must return Service(main, outcome), not {quote(service)}")
    return service


def outcome_of(service: Service, cluster: Cluster) -> object:
    """A copy, since the `finally` blocks of crashed processes are still to run."""
    outcome: Callable[..., object] = service.outcome
    if not callable(outcome):
        raise TypeError(f"outcome must be a function, such as lambda: state, not {quote(outcome)}")
    return deepcopy(outcome(cluster) if _needs_argument(outcome) else outcome())


def _needs_argument(function: Callable[..., object]) -> bool:
    try:
        parameters = signature(function).parameters.values()
    except ValueError:  # Such as `dict.copy`, which is written in C.
        return False
    return any(
        p.default is Parameter.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters
    )
