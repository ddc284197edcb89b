"""The model without genotypes, fitted once before a scan."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dgxe.errors import DgxeError
from dgxe.stats.linear_algebra import orthonormal_basis

_MAX_ITERATIONS = 30


@dataclass(frozen=True)
class NullModel:
    """`basis` (n, p) spans the null columns, with basis' diag(weights) basis = I.

    `residuals` is y minus its fitted mean. A quantitative trait has no `probabilities` or `weights`.
    """

    basis: np.ndarray
    residuals: np.ndarray
    probabilities: np.ndarray | None = None

    @property
    def weights(self) -> np.ndarray | None:
        return None if self.probabilities is None else self.probabilities * (1 - self.probabilities)


def fit_linear(basis: np.ndarray, trait: np.ndarray, offset: np.ndarray | float = 0.0) -> NullModel:
    """Least squares on an orthonormal basis that holds the intercept; traits can share the basis."""
    outcome = trait - offset
    outcome = outcome - outcome.mean()
    residuals = outcome - basis @ (basis.T @ outcome)
    if residuals @ residuals <= 1e-12 * (outcome @ outcome):
        raise DgxeError("the exposure and covariates determine it exactly; remove the one that repeats it")
    return NullModel(basis, residuals)


def fit_logistic(basis: np.ndarray, cases: np.ndarray, offset: np.ndarray | float = 0.0) -> NullModel:
    """Newton's method for a 0/1 trait."""
    predictor = np.full(len(cases), np.log(cases.mean() / (1 - cases.mean()))) + offset - np.mean(offset)
    for _ in range(_MAX_ITERATIONS):
        probabilities = expit(predictor)
        weighted_basis = orthonormal_basis(basis, probabilities * (1 - probabilities))
        step = weighted_basis @ (weighted_basis.T @ (cases - probabilities))
        if np.abs(step).max() < 1e-8:
            return NullModel(weighted_basis, cases - probabilities, probabilities)
        predictor += step
    raise DgxeError("its logistic null model does not converge")
