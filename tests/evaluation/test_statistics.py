import numpy as np
import pytest

from attacktrain.measures.statistics import interval, paired_test


def test_the_interval_of_a_textbook_case():
    # Newcombe (1998): 81 of 263.
    assert interval(81, 263) == pytest.approx([0.2553, 0.3662], abs=1e-4)


@pytest.mark.parametrize("rows", [50, 500])
@pytest.mark.parametrize("truth", [0.02, 0.1, 0.5, 0.85])
def test_intervals_cover_the_truth_95_times_in_100(rows, truth):
    hits, times = np.unique(np.random.default_rng(0).binomial(rows, truth, 5000), return_counts=True)
    covered = [low <= truth <= high for low, high in (interval(int(k), rows) for k in hits)]
    assert 0.91 <= np.average(covered, weights=times) <= 0.985


def test_the_paired_test_on_a_worked_example():
    # Six rows differ, all one way: 2 × (1/2)^6.
    found = paired_test([True] * 2 + [False] * 8, [True] * 8 + [False] * 2)
    assert found == {"difference": 0.6, "only_first": 0, "only_second": 6, "p_value": pytest.approx(2 / 64)}
    assert paired_test([True, False], [True, False])["p_value"] == 1


def test_the_paired_test_rarely_tells_equal_models_apart():
    rng = np.random.default_rng(0)
    ease = rng.random(200)
    alarms = [paired_test(*(rng.random((2, 200)) < ease).tolist())["p_value"] < 0.05 for _ in range(300)]
    assert np.mean(alarms) <= 0.07
