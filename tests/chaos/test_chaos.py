import pytest

from tests.chaos.director import GRACEFUL, HARSH, broken_promises, our_modes, run_chaos
from tests.chaos.evidence import judge
from tests.support.broker import start_replicated_cluster


def check(broker, postgres, folder, kinds, modes):
    """`modes` picks half of them, to spare the machine. `make chaos` runs all under every fault."""
    modes = [mode for index, mode in enumerate(our_modes(folder, postgres)) if index % 2 == modes]
    _, outcomes = run_chaos(broker, modes, folder, kinds=kinds, faults=len(kinds), rate=50, gap=1.5)
    broken = {mode.name: broken_promises(mode, outcomes[mode.name], kinds) for mode in modes}
    assert not any(broken.values()), broken
    return sum(outcome.expulsions for outcome in outcomes.values())


@pytest.mark.timeout(600)
def test_graceful_changes_lose_and_repeat_nothing(broker, postgres, tmp_path):
    assert check(broker, postgres, tmp_path, GRACEFUL, modes=0) == 0


@pytest.mark.java
@pytest.mark.timeout(600)
def test_every_guarantee_holds_when_members_and_brokers_fail(postgres, tmp_path):
    with start_replicated_cluster() as cluster:
        assert check(cluster, postgres, tmp_path, HARSH, modes=1) > 0


def test_the_judge_counts_each_kind_of_harm():
    assert judge(3, [(7, 0), (8, 2), (7, 1)]) == (0, 0, 0)
    assert judge(3, [(7, 0), (7, 2)]) == (1, 0, 0)
    assert judge(2, [(7, 0), (7, 1), (7, 0)]) == (0, 1, 0)
    assert judge(3, [(7, 2), (7, 0), (7, 1)]) == (0, 0, 2)
