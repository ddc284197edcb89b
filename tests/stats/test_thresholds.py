import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dgxe.stats.thresholds import blended_share, expectation_bin, rank_bin, subset_share, weighted_share


def test_bins_double_from_five():
    assert np.bincount(rank_bin(np.arange(1, 156)).astype(int)).tolist() == [0, 5, 10, 20, 40, 80]
    last = 5 * (2 ** np.arange(1, 30) - 1)
    assert (rank_bin(last + 1) == rank_bin(last) + 1).all()


def test_shares_by_hand():
    rank = np.array([1, 5, 6, 16])
    np.testing.assert_allclose(weighted_share(rank), [1 / 10, 1 / 10, 1 / 40, 1 / 160])
    np.testing.assert_allclose(blended_share(rank, 100), [0.019, 0.019, 0.0115, 0.009625])
    np.testing.assert_allclose(subset_share(rank, 5), [0.2, 0.2, 0, 0])


def test_expectation_bins_follow_the_p_value():
    p = np.array([1e-300, 4.9e-4, 5.1e-4, 14.9e-4, 15.1e-4, 1])
    assert expectation_bin(-np.log10(p), 10_000).tolist() == [1, 1, 2, 2, 3, 11]


@given(st.integers(1, 50_000), st.floats(0, 1))
def test_shares_never_rise_or_overspend(n_tested, passing):
    rank = np.arange(1, n_tested + 1)
    n_passed = int(passing * n_tested)
    for share in (weighted_share(rank), blended_share(rank, n_tested), subset_share(rank, n_passed)):
        assert share.sum() <= 1 + 1e-12
        assert (np.diff(share) <= 0).all()
