import pytest

from tests.sticky.generated import check


@pytest.mark.parametrize("first", range(0, 2_000, 500))
def test_plans_are_optimal_and_settle_in_two_rounds(first):
    for seed in range(first, first + 500):
        check(seed)
