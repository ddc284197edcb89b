from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dgxe.engine import ranking

values_with_ties = st.lists(
    st.sampled_from([0.0, 1.0, 2.5, np.nan, np.inf, -np.inf]) | st.floats(0, 9), max_size=80
)


def ranked(column):
    with ranking.Ranking(column) as table:
        return list(table.batches(0))


@settings(max_examples=200)
@given(values_with_ties, st.integers(1, 40))
def test_merged_runs_equal_a_stable_sort(values, memory):
    values = np.array(values)
    with mock.patch.object(ranking, "_VALUES_IN_MEMORY", memory):
        batches = ranked(values)
    expected = sorted(np.flatnonzero(~np.isnan(values)), key=lambda row: -values[row])
    assert [row for rows, _ in batches for row in rows] == expected
    assert [value for _, batch in batches for value in batch] == list(values[expected])


def test_batches_stay_within_memory(monkeypatch):
    monkeypatch.setattr(ranking, "_VALUES_IN_MEMORY", 1000)
    for column in (np.zeros(20_000), np.arange(20_000.0), np.random.default_rng(1).random(20_000)):
        sizes = [len(rows) for rows, _ in ranked(column)]
        assert sum(sizes) == 20_000
        assert 0 < min(sizes) <= max(sizes) <= 1000
