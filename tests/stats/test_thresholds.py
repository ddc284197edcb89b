from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgxe.stats.thresholds import Method, StepOne, expectation_bin, last_rank, rank_bin


def test_bins_double_from_five():
    assert np.bincount(rank_bin(np.arange(1, 156)).astype(int)).tolist() == [0, 5, 10, 20, 40, 80]
    bins = np.arange(1, 30)
    assert (rank_bin(last_rank(bins)) == bins).all()
    assert (rank_bin(last_rank(bins) + 1) == bins + 1).all()


@pytest.mark.parametrize(
    "method, bins, shares",
    [
        ("weighted", [1, 1, 2, 3], [1 / 10, 1 / 10, 1 / 40, 1 / 160]),
        ("blended", [1, 1, 2, 3], [0.019, 0.019, 0.0115, 0.009625]),
        ("subset", [1, 1, 1, 2], [1 / 8, 1 / 8, 1 / 8, 0]),
        ("expectation", [1, 1, 1, 5], [1 / 16, 1 / 16, 1 / 16, 1 / 32 / 92]),
    ],
)
def test_shares_by_hand(method, bins, shares):
    screen = -np.log10([0.01] * 8 + [0.9] * 92)
    rank = np.array([1, 5, 6, 16])
    np.testing.assert_allclose(StepOne.of(screen).shares(method, rank, screen[rank - 1]), [bins, shares])


def test_expectation_bins_follow_the_p_value():
    neg_log10_p = np.append(2000, -np.log10([4.9e-4, 5.1e-4, 14.9e-4, 15.1e-4, 1]))
    assert expectation_bin(neg_log10_p, 10_000).tolist() == [1, 1, 2, 2, 3, 11]


@given(st.integers(0, 20_000), st.floats(0.1, 10), st.sampled_from(get_args(Method)))
def test_shares_never_overspend(n_tested, inflation, method):
    screen = np.sort(np.random.default_rng(n_tested).exponential(inflation, n_tested))[::-1]
    bins, shares = StepOne.of(screen).shares(method, np.arange(1, n_tested + 1), screen)
    assert shares.sum() <= 1 + 1e-12
    assert (np.diff(bins) >= 0).all()
