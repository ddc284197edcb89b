"""Logistic fits: maximum likelihood as a tilt of given probabilities, and Firth's."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

_MAX_ITERATIONS = 60
# No step moves anyone's log odds by more than this, which keeps Newton's method from overshooting.
_LONGEST_STEP = 3.0


class Tilt(NamedTuple):
    """`deviance` is twice the gain in log likelihood; `information` is at the new `probabilities`."""

    coefficients: np.ndarray
    probabilities: np.ndarray
    deviance: float
    information: np.ndarray
    converged: bool


def tilt(
    columns: np.ndarray,
    probabilities: np.ndarray,
    score: np.ndarray,
    tolerance: float = 1e-6,
    enough: float = np.inf,
) -> Tilt:
    """Add t'columns to the log odds, with t such that the expected score moves from zero to `score`.

    `columns` is (k, n). If `score` is columns @ (y - probabilities), t is the maximum likelihood estimate.
    It is also the saddlepoint: it maximises t'score - K(t), where, over people with probability p and
    column values d, K(t) = sum log(1 - p + p exp(t'd)) - p t'd. A long search ends at deviance `enough`.
    """
    target = score + columns @ probabilities
    t, shift, tilted = np.zeros(len(columns)), np.zeros_like(probabilities), probabilities

    def deviance() -> float:
        return 2 * (t @ target - np.log1p(probabilities * np.expm1(shift)).sum())

    damping = 1.0
    for _ in range(_MAX_ITERATIONS):
        gradient = target - columns @ tilted
        information = (columns * (tilted * (1 - tilted))) @ columns.T
        step = _solve(information, gradient)
        converged = bool(gradient @ step < tolerance)
        if converged or (damping < 1 and deviance() > enough):
            break
        change = step @ columns
        damping = min(1.0, _LONGEST_STEP / np.abs(change).max())
        t += damping * step
        shift += damping * change
        odds = probabilities * np.exp(shift)
        tilted = odds / (1 - probabilities + odds)
    return Tilt(t, tilted, deviance(), information, converged)


def firth(columns: np.ndarray, cases: np.ndarray, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Firth's (1993) coefficients of `columns` (k, n), added to `log_odds`, and their covariance.

    They solve columns @ (y - p + h (1/2 - p)) = 0, with h the leverages, and stay finite under separation.
    NaN if that does not converge.
    """
    beta = np.zeros(len(columns))
    for _ in range(_MAX_ITERATIONS):
        p = expit(log_odds + beta @ columns)
        weighted = columns * (p * (1 - p))
        covariance = _solve(weighted @ columns.T, np.eye(len(beta)))
        leverage = np.einsum("kn,kn->n", covariance @ columns, weighted)
        gradient = columns @ (cases - p + leverage * (0.5 - p))
        if gradient @ covariance @ gradient < 1e-10:
            return beta, covariance
        # The penalty acts as h / 2 more cases and controls; counting them stops the steps from oscillating.
        step = _solve((weighted * (1 + leverage)) @ columns.T, gradient)
        beta += step * min(1.0, _LONGEST_STEP / np.abs(step @ columns).max())
    return np.full_like(beta, np.nan), np.full_like(covariance, np.nan)


def _solve(information: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Under separation some weights vanish; a trace of ridge keeps the system solvable."""
    return np.linalg.solve(information + np.diag(1e-13 * information.diagonal() + 1e-300), right)
