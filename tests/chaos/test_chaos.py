import pytest

from tests.chaos.director import GRACEFUL, HARSH, broken_promises, our_modes, run_chaos
from tests.chaos.evidence import judge


@pytest.mark.parametrize("kinds", [HARSH, GRACEFUL], ids=["harsh", "graceful"])
def test_every_guarantee_holds(broker, postgres, tmp_path, kinds):
    modes = our_modes(tmp_path, postgres)
    outcomes = run_chaos(
        broker, modes, tmp_path, kinds=kinds, faults=2 * len(kinds), records=4000, gap=1.0
    )
    broken = {mode.name: broken_promises(mode, outcomes[mode.name], kinds) for mode in modes}
    assert not any(broken.values()), broken
    assert any(outcome.expulsions for outcome in outcomes.values()) == (kinds is HARSH)


def test_the_judge_counts_each_kind_of_harm():
    assert judge(3, [(7, 0), (8, 2), (7, 1)]) == (0, 0, 0)
    assert judge(3, [(7, 0), (7, 2)]) == (1, 0, 0)
    assert judge(2, [(7, 0), (7, 1), (7, 0)]) == (0, 1, 0)
    assert judge(3, [(7, 2), (7, 0), (7, 1)]) == (0, 0, 2)
