"""The fuzz targets without atheris: their seeds, whole and with seeded damage."""

import random

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_whole_and_damaged(name):
    target, seeds = TARGETS[name]
    inputs, chance = seeds(), random.Random(name)
    for seed in inputs:
        target(seed)
    for _ in range(300):
        seed = chance.choice(inputs)
        cut, graft = (chance.randrange(len(seed)) for _ in range(2))
        target(
            seed[:cut]
            + seed[graft : graft + chance.randrange(4)]
            + seed[cut + chance.randrange(4) :]
        )
