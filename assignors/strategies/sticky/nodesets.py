"""Sets of nodes in two forms, on both of which `&`, `|` and `^` work, in place too.

As the bits of an int, a set operation is one step whose time follows the size of the whole
network. That is the quickest by far, until the network is large and each node has few arcs. Then
Python's sets take over, whose time follows their own size.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import compress
from operator import lshift, or_
from typing import Any, NamedTuple, TypeAlias

from assignors.group import Group

NodeSet: TypeAlias = Any
PathStep: TypeAlias = Callable[[int, NodeSet, NodeSet], int]
"""From a node, a layer and the preferred nodes: the highest head of an arc into it, or -1."""

NODES_PER_SUBSCRIPTION = 3_000
"""Python's sets are used where nodes outnumber a typical member's topics by more than this."""

_FLAGS = bytes.maketrans(b"01", b"\0\1")
_DIGITS = bytes.maketrans(b"\0\1", b"01")
_GOLDEN_RATIO = 0.618034  # Its multiples, modulo 1, lie as evenly as any.


class NodeSets(NamedTuple):
    """What the two forms do differently. `new`, `of` and `union` give sets that may be changed."""

    empty: NodeSet
    """Shared. `|=` and `^=` put a set of its own in its place, so only those in use exist."""
    new: Callable[[], NodeSet]
    one: Callable[[int], NodeSet]
    of: Callable[[Iterable[int]], NodeSet]
    union: Callable[[Iterable[NodeSet]], NodeSet]
    frozen: Callable[[NodeSet], NodeSet]
    size: Callable[[NodeSet], int]
    has: Callable[[NodeSet, int], object]
    any_of: Callable[[NodeSet], int]
    elements: Callable[[NodeSet], list[int]]
    """In ascending order."""
    sample: Callable[[NodeSet, int, int], NodeSet]
    """A run of about so many elements, in a place that differs from turn to turn."""
    stepper: Callable[[Sequence[NodeSet]], PathStep]
    """For the given arcs. Meanwhile, arcs into a layer, layers and preferences may only shrink."""


def node_sets_for(group: Group) -> NodeSets:
    members = len(group.members)
    subscriptions = sum(len(member.topics) for member in group.members)
    sparse = (members + len(group.partitions)) * members > NODES_PER_SUBSCRIPTION * subscriptions
    return HASHED if sparse else BITS


def without(nodes: NodeSet, others: NodeSet) -> NodeSet:
    """The same object if they have nothing in common."""
    return nodes ^ common if (common := nodes & others) else nodes


def within(nodes: NodeSet, others: NodeSet) -> NodeSet:
    """The same object if all of it is in `others`."""
    return nodes if (common := nodes & others) == nodes else common


def _bits_of(numbers: Iterable[int]) -> int:
    listed = [*numbers]
    if len(listed) < 24:
        bits = 0
        for number in listed:
            bits |= 1 << number
        return bits
    flags = bytearray(max(listed) + 1)
    for number in listed:
        flags[number] = 1
    return int(flags.translate(_DIGITS)[::-1], 2)


def _bit_elements(bits: int) -> list[int]:
    if (size := bits.bit_count()) > 6:
        first, end = (bits & -bits).bit_length() - 1, bits.bit_length()
        if size * 12 > end - first + 48:  # So dense that one scan beats the loop.
            digits = bin(bits >> first).removeprefix("0b")[::-1]
            return [*compress(range(first, end), digits.encode().translate(_FLAGS))]
    numbers = []
    while bits:
        numbers.append(number := bits.bit_length() - 1)
        bits ^= 1 << number
    numbers.reverse()
    return numbers


def _bit_sample(bits: int, about: int, turn: int) -> int:
    if (size := bits.bit_count()) <= about:
        return bits
    length = bits.bit_length()
    width, start = length * about // size, int(turn * _GOLDEN_RATIO * length) % length
    window = ((1 << width) - 1) << start
    return bits & (window | window >> length) or bits


def _bit_stepper(arcs: Sequence[int]) -> PathStep:
    def step(node: int, layer: int, preferred: int) -> int:
        onward = arcs[node] & layer
        return (onward & preferred or onward).bit_length() - 1

    return step


class _Empty(frozenset[int]):
    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        return set(other)

    __ixor__ = __ior__


def _any_hashed(nodes: set[int]) -> int:
    # Unlike iteration, `pop` does not start again at the front of a set that has been thinned out.
    nodes.add(node := nodes.pop())
    return node


def _hashed_sample(nodes: set[int], about: int, turn: int) -> set[int]:
    if len(nodes) <= about:
        return nodes
    start = int(turn * _GOLDEN_RATIO * len(nodes)) % len(nodes)
    return set((2 * [*nodes])[start : start + about])


def _hashed_stepper(arcs: Sequence[set[int]]) -> PathStep:
    untried: dict[int, tuple[list[int], list[int]]] = {}

    def step(node: int, layer: set[int], preferred: set[int]) -> int:
        heads = arcs[node]
        if len(heads) < 8:
            if heads.isdisjoint(layer):
                return -1
            onward = heads & layer
            return onward.pop() if len(onward) == 1 else max(onward & preferred or onward)
        # A node with many arcs may be visited as often, so it must not look at all each time.
        if node not in untried:
            onward = heads & layer
            untried[node] = sorted(onward & preferred), sorted(onward)
        for left, allowed in zip(untried[node], (preferred, layer), strict=True):
            while left:
                if left[-1] in allowed and left[-1] in heads:
                    return left[-1]
                left.pop()
        return -1

    return step


BITS = NodeSets(
    empty=0,
    new=int,
    one=partial(lshift, 1),
    of=_bits_of,
    union=lambda sets: reduce(or_, sets, 0),
    frozen=int,
    size=int.bit_count,
    has=lambda bits, node: bits >> node & 1,
    any_of=lambda bits: bits.bit_length() - 1,
    elements=_bit_elements,
    sample=_bit_sample,
    stepper=_bit_stepper,
)
HASHED = NodeSets(
    empty=_Empty(),
    new=set,
    one=lambda node: {node},
    of=set,
    union=lambda sets: set().union(*sets),
    frozen=frozenset,
    size=len,
    has=lambda nodes, node: node in nodes,
    any_of=_any_hashed,
    elements=sorted,
    sample=_hashed_sample,
    stepper=_hashed_stepper,
)
