"""Each component's effect as a function of the exposure."""

from typing import NamedTuple

import numpy as np

from dgxe.stats.gene_fits import fit_models
from dgxe.stats.gene_model import GeneModel
from dgxe.stats.gene_terms import LevelTerms, PersonTerms, Terms
from dgxe.stats.gene_tests import estimate_covariances, score_variances


class Curves(NamedTuple):
    """`beta` and `se` are (components, levels), per unit of score. `residuals` are the whole model's."""

    beta: np.ndarray
    se: np.ndarray
    residuals: np.ndarray


def effect_curves(model: GeneModel, terms: Terms) -> Curves:
    """beta_k(U) = sum of b_kl f_l(U), at the middle person of each level of the exposure."""
    (fit,) = fit_models(terms, model.outcome, [terms.estimable])
    if model.inference != "classic":
        assert isinstance(terms, LevelTerms)
        variances = score_variances(terms, model.outcome, fit, guarded=model.inference == "robust")
    elif model.outcome.log_odds is None:
        variances = [
            fit.information * (fit.residuals @ fit.residuals) / (terms.n_people - fit.standing.sum())
        ]
    else:
        variances = [fit.information]
    covariances = estimate_covariances(terms, fit, variances)
    functions = (
        terms.functions[:, model.levels.middles].T if isinstance(terms, PersonTerms) else model.levels.basis
    )
    beta, se = np.empty((2, terms.n_components, len(functions)))
    for component in range(terms.n_components):
        columns = np.flatnonzero(terms.component == component)
        f = functions[:, terms.function[columns]]
        beta[component] = f @ fit.coefficients[columns]
        spreads = [(f @ covariance[np.ix_(columns, columns)] * f).sum(axis=1) for covariance in covariances]
        se[component] = np.sqrt(np.max(spreads, axis=0).clip(0))
    scale = model.outcome.scale
    return Curves(scale * beta, scale * se, scale * fit.residuals)
