"""Quantile regression as a linear program, and QUAIL's score level by level."""

import numpy as np
from scipy import stats
from scipy.optimize import linprog


def check_loss(residuals, level):
    return np.sum(residuals * (level - (residuals < 0)))


def quantile_fit(x, y, level):
    """The multipliers of the dual program's constraints are the coefficients."""
    return -linprog(-y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=(level - 1, level)).eqlin.marginals


def integrated_rank_score(x, y, n_levels):
    """The mean over pairs of levels of upper minus lower rank score, each over the density there."""
    total = np.zeros(len(y))
    for level in np.arange(1, n_levels + 1) / (n_levels + 1):
        residuals = y - x @ quantile_fit(x, y, level)
        density = stats.gaussian_kde(residuals)(0.0)[0]
        total += np.sign(level - 0.5) * (level - (residuals < -1e-9)) / density
    return total / (n_levels / 2)
