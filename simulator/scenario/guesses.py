"""What a scenario only guesses, in words to stand beside each answer."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias

from simulator.common.wording import listing

Guess: TypeAlias = Literal[
    "rate", "traffic", "client", "assignor", "protocol", "subscriptions", "timeouts"
]

_SENTENCES: dict[Guess, str] = {
    "rate": "the members' `rate` is a guess, and so are lag and capacity",
    "traffic": "traffic was not measured, so lag and duplicates leave it out",
    "client": "the `client` is a guess, and so is paused time",
    "assignor": "the assignor is a guess, and so are its moves",
    "protocol": "the `protocol` is a guess, and so are rebalances and paused time",
    "subscriptions": "the members' `topics` are inferred, and so are balance and moves",
    "timeouts": "heartbeats, timeouts and `batch_size` are guesses, and so is paused time",
}


def caveats(guessed: Mapping[str, Iterable[Guess]]) -> list[str]:
    """A sentence for each kind of guess, given each group's."""
    return [
        f"In {listing(groups)}, {sentence}."
        for guess, sentence in _SENTENCES.items()
        if (groups := [group for group, guesses in guessed.items() if guess in guesses])
    ]


def unknown_keys(groups: Iterable[str]) -> str:
    return (
        f"In {listing(groups)}, `order_by: key` assumes that the records of `lag` and "
        "`partition_rates` have many keys, none of them hot. If one is, give its part of the "
        "partition's records as the producer's `hot_key_share`."
    )
