"""Screens for two-step testing: tests of a per-person score, in the same pass as the other tests."""

from dataclasses import dataclass

import numpy as np

from dgxe.schema import Inference
from dgxe.stats.linear_algebra import orthonormal_basis
from dgxe.stats.moments import Moments, Variants
from dgxe.stats.null_model import NullModel
from dgxe.stats.pvalues import chi2_neg_log10_p
from dgxe.stats.sums import Columns, Sums
from dgxe.stats.variant_qc import AlleleCounts


@dataclass(frozen=True)
class ScreenOptions:
    """`names` are the variance screens asked for; the marginal screen is always made."""

    names: tuple[str, ...] = ()
    levene: str = "mean"


class Screens:
    """One trait's screens. `outcome` is the trait less its offset; `exposures` is (n, k), and k may be 0."""

    def __init__(
        self,
        options: ScreenOptions,
        inference: Inference,
        null: NullModel,
        outcome: np.ndarray,
        exposures: np.ndarray,
        columns: Columns,
    ) -> None:
        r = null.residuals
        step_two = orthonormal_basis((exposures - exposures.mean(axis=0)) * r[:, None])
        score = r - step_two @ (step_two.T @ r)
        score -= null.basis @ (null.basis.T @ score) if null.weights is None else 0.0
        self._score = columns.against_dosage(score)
        self._variance = score @ score / (len(r) if null.weights is None else null.weights.sum())

    def test(
        self, sums: Sums, moments: Moments, variants: Variants, counts: AlleleCounts
    ) -> dict[tuple[str, str], np.ndarray]:
        """Values keyed by result variable and label, such as ("neg_log10_p", "quail") or ("beta", "quail")."""
        statistic = sums.linear[:, self._score.start] ** 2 / (moments.information[:, 0, 0] * self._variance)
        return {("screen_neg_log10_p", "marginal"): chi2_neg_log10_p(statistic, 1)}
