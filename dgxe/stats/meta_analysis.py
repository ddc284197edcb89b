"""Fixed-effect meta-analysis of several terms at once (Manning et al. 2011), and its guards.

Study k has estimates b_k with covariance V_k. With weights W_k and P = (sum W_k)^-1,

    beta = P sum W_k b_k        covariance = P (sum W_k V_k W_k) P

Inverse-variance weights, W_k = V_k^-1, make the covariance P. But a sandwich V_k rises and falls with b_k
when the trait is skewed, which biases z by about skewness * sqrt(studies / carriers in each). So the robust
form weights by the inverse of a `typical` covariance, which does not depend on the variant's residuals.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtri, log_ndtr

from dgxe.stats.linear_algebra import invert_each
from dgxe.stats.pvalues import LN10, chi2_neg_log10_p, z_from_neg_log10_p
from dgxe.stats.tail_guard import GUARDED_BELOW_P, larger_covariance
from dgxe.stats.variant_tests import Fit, wald

UNLIKE_BELOW_P = 0.01


class Shape(NamedTuple):
    """The third and fourth cumulants of a standardised score."""

    skewness: np.ndarray
    kurtosis: np.ndarray


@dataclass(frozen=True)
class Estimates:
    """`present` is (studies, variants); `beta` adds a dimension of terms, and the covariances two.

    Absent entries must be finite, and their covariances invertible. For the robust tests a quantitative
    trait has `typical`, and a binary one has `shape`; a study whose own p is under `corrected_below_p`
    has been corrected for that shape by its scan.
    """

    present: np.ndarray
    beta: np.ndarray
    covariance: np.ndarray
    typical: np.ndarray | None = None
    shape: Shape | None = None
    corrected_below_p: float = GUARDED_BELOW_P

    def terms(self, which: slice) -> Self:
        typical = None if self.typical is None else self.typical[..., which, which]
        return replace(
            self, beta=self.beta[..., which], covariance=self.covariance[..., which, which], typical=typical
        )


class Pooled:
    """The studies' common `beta` and its `covariance`, for variants that some study has."""

    def __init__(self, studies: Estimates) -> None:
        self._studies = studies
        self._weights = _precision(
            studies.covariance if studies.typical is None else studies.typical, studies.present
        )
        self.beta, self._typical = _weighted_mean(studies.beta, self._weights)
        self.covariance = self._typical
        if studies.typical is not None:
            meat = (self._weights @ studies.covariance @ self._weights).sum(axis=0)
            self.covariance = self._typical @ meat @ self._typical

    def wald(self, df: int) -> np.ndarray:
        """The plain statistic of the last `df` terms."""
        return wald(self.beta[:, -df:], self.covariance[:, -df:, -df:])

    def contradicts(self, within: "Pooled") -> np.ndarray:
        """Hausman's test of these interaction estimates against those pooled without the main terms.

        These also learn from how the main effect follows the studies' mean exposures, which is no
        interaction if it differs between studies for another reason.
        """
        df = within.beta.shape[1]
        gain = (1 + 1e-6) * within._typical - self._typical[:, -df:, -df:]  # none if the studies are alike
        return wald(within.beta - self.beta[:, -df:], gain) > chdtri(df, UNLIKE_BELOW_P)

    def test(self, df: int, ceiling: np.ndarray | None = None) -> Fit:
        """Test the last `df` terms. In the tail, their standard errors are stretched to match the p-value."""
        statistic, covariance = self.wald(df), self.covariance.copy()
        tail = np.flatnonzero(statistic > chdtri(df, GUARDED_BELOW_P))
        guarded = self._guarded(tail, df, statistic[tail])
        if ceiling is not None:
            guarded = np.minimum(guarded, ceiling[tail])
        stretch = np.sqrt(statistic[tail] / guarded)[:, None, None]
        covariance[tail, -df:] *= stretch
        covariance[tail, :, -df:] *= stretch
        statistic[tail] = guarded
        return Fit(self.beta, covariance, statistic, chi2_neg_log10_p(statistic, df))

    def _guarded(self, tail: np.ndarray, df: int, statistic: np.ndarray) -> np.ndarray:
        studies = self._studies
        if studies.typical is not None:  # as in the scan, the sandwich may not fall below the pooled variance
            floored = larger_covariance(self.covariance[tail, -df:, -df:], self._typical[tail, -df:, -df:])
            return wald(self.beta[tail, -df:], floored)
        if studies.shape is None:
            return statistic
        beta, covariance = studies.beta[:, tail, -df:], studies.covariance[:, tail, -df:, -df:]
        own = _quadratic(beta, _precision(covariance, studies.present[:, tail]))
        share = self._weights[:, tail, -1, -1] / self._weights[:, tail, -1, -1].sum(axis=0)
        share *= own < chdtri(df, studies.corrected_below_p)
        skewness, kurtosis = (cumulant[:, tail] for cumulant in studies.shape)
        shape = Shape((share**1.5 * skewness).sum(axis=0), (share**2 * kurtosis).sum(axis=0))
        return np.minimum(statistic, normal_equivalent(np.sqrt(statistic), shape) ** 2)


def heterogeneity(studies: Estimates) -> tuple[np.ndarray, np.ndarray]:
    """Cochran's Q = sum (b_k - b)' V_k^-1 (b_k - b), and its degrees of freedom. NaN with one study."""

    def cochran(rows: np.ndarray | slice, covariance: np.ndarray) -> np.ndarray:
        beta, weights = studies.beta[:, rows], _precision(covariance, studies.present[:, rows])
        return _quadratic(beta - _weighted_mean(beta, weights)[0], weights).sum(axis=0)

    q, n_studies = cochran(slice(None), studies.covariance), studies.present.sum(axis=0)
    df = (n_studies - 1.0) * studies.beta.shape[2]
    if studies.typical is not None:
        limits = chdtri(studies.beta.shape[2] * np.arange(len(studies.present)), GUARDED_BELOW_P)
        tail = np.flatnonzero(q > limits[n_studies - 1])
        own, typical = studies.covariance[:, tail], studies.typical[:, tail]
        floored = larger_covariance(own.reshape(-1, *own.shape[2:]), typical.reshape(-1, *own.shape[2:]))
        q[tail] = cochran(tail, floored.reshape(own.shape))
    return np.where(df > 0, q, np.nan), np.where(df > 0, df, np.nan)


def fisher(neg_log10_p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fisher's -2 sum log p over the first dimension, leaving out NaN, and its degrees of freedom."""
    df = 2.0 * np.isfinite(neg_log10_p).sum(axis=0)
    return np.where(df > 0, 2 * LN10 * np.nansum(neg_log10_p, axis=0), np.nan), np.where(df > 0, df, np.nan)


def score_shape(frequency: np.ndarray, n: np.ndarray, prevalence: np.ndarray, term: Shape) -> Shape:
    """Of a logistic score for dosage x term, if dosage, term and risk are independent.

    `term` holds its standardised third and fourth moments; both are 1 for the marginal effect.
    """
    spread = 2 * frequency * (1 - frequency) * n * prevalence * (1 - prevalence)
    unit = (1 - 2 * prevalence) / np.sqrt(spread)
    return Shape(unit * (1 - 2 * frequency) * term.skewness, unit**2 * term.kurtosis)


def normal_equivalent(z: np.ndarray, shape: Shape) -> np.ndarray:
    """The normal z with the two-sided p-value that a score of this shape has at `z`.

    The score is taken as the difference of two Poisson counts, whose means `up` and `down` give it those
    cumulants. Its generating function K(t) = up (e^t - 1 - t) + down (e^-t - 1 + t) has a saddlepoint in
    closed form, and each tail is that of the signed root deviance.
    """
    events = 1 / np.maximum(shape.kurtosis, 1e-8)
    lean = np.clip(shape.skewness * np.sqrt(events), -0.999, 0.999)
    score, log_tails = z * np.sqrt(events), []
    for side in (lean, -lean):
        up, down = events * (1 + side) / 2, events * (1 - side) / 2
        excess = score + up - down
        t = np.log((excess + np.sqrt(excess**2 + 4 * up * down)) / (2 * up))
        deviance = 2 * (t * score - up * (np.expm1(t) - t) - down * (np.expm1(-t) + t))
        log_tails.append(log_ndtr(-np.sqrt(deviance)))
    return z_from_neg_log10_p(-np.logaddexp(*log_tails) / LN10)


def _precision(covariance: np.ndarray, present: np.ndarray) -> np.ndarray:
    inverse = invert_each(covariance.reshape(-1, *covariance.shape[2:]))[0]
    return inverse.reshape(covariance.shape) * present[..., None, None]


def _weighted_mean(beta: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    inverse = invert_each(weights.sum(axis=0))[0]
    return np.einsum("mab,mb->ma", inverse, np.einsum("kmab,kmb->ma", weights, beta)), inverse


def _quadratic(beta: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("kma,kmab,kmb->km", beta, weights, beta)
