import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dgxe.summary.quantiles import STRONG, Quantiles


@given(st.integers(1, 120_000), st.integers(1, 6), st.floats(0.5, 3), st.booleans())
def test_values_are_exact_order_statistics_however_they_arrive(size, batches, inflation, tied):
    rng = np.random.default_rng(size)
    values = -np.log10(rng.random(size)) * inflation
    values = values.round(2) if tied else values
    quantiles = Quantiles()
    for batch in np.array_split(np.append(values, np.nan), batches):
        quantiles.add(batch)
    rank, kept = quantiles.order_statistics()
    assert quantiles.count == size
    np.testing.assert_array_equal(kept, np.sort(values)[::-1][rank - 1])
    assert np.sum(kept >= STRONG) == np.sum(values >= STRONG)


@pytest.mark.parametrize(("size", "tolerance"), [(1, 1e-9), (1000, 1e-9), (400_000, 2e-4)])
def test_inflation_is_the_median_chi_squared_over_its_expectation(size, tolerance):
    chi2 = 1.2 * np.random.default_rng(0).chisquare(1, size)
    quantiles = Quantiles()
    for batch in np.array_split(-np.log10(stats.chi2.sf(chi2, 1)), 7):
        quantiles.add(batch)
    assert quantiles.inflation() == pytest.approx(np.median(chi2) / stats.chi2.median(1), abs=tolerance)
    assert len(quantiles.order_statistics()[0]) < 20_000
