"""The tests of a gene and of each of its components (Sa et al. 2016, section 4.3)."""

from dataclasses import dataclass

import numpy as np

from dgxe.stats.gene_fits import Fit, Outcome, fit_models, newton_step
from dgxe.stats.gene_terms import ADJUSTMENT, CONSTANT, CURVED, LINEAR, LevelTerms, Terms
from dgxe.stats.pvalues import LN10, chi2_neg_log10_p

# For each test, the kinds of column that its hypothesis leaves standing and the kinds that it tests.
HYPOTHESES = {
    "overall": ((ADJUSTMENT,), (CONSTANT, LINEAR, CURVED)),
    "main": ((ADJUSTMENT, LINEAR, CURVED), (CONSTANT,)),
    "interaction": ((ADJUSTMENT, CONSTANT), (LINEAR, CURVED)),
    "linear": ((ADJUSTMENT, CONSTANT), (LINEAR,)),
    "nonlinear": ((ADJUSTMENT, CONSTANT, LINEAR), (CURVED,)),
}
COMPONENT_TESTS = ("overall", "main", "interaction")
_EVERYTHING = (ADJUSTMENT, CONSTANT, LINEAR, CURVED)


@dataclass(frozen=True)
class GeneTests:
    """Chi-squared statistics and degrees of freedom; NaN where the model has no such columns.

    `gene` is (2, HYPOTHESES), and `components` is (2, components, COMPONENT_TESTS).
    """

    gene: np.ndarray
    components: np.ndarray

    def table(self) -> np.ndarray:
        """Statistic, df and -log10 p, by schema.GENE_TESTS. `omnibus` has only the last."""
        neg_log10_p = chi2_neg_log10_p(*self.gene)
        omnibus = cauchy_combination(neg_log10_p[2], neg_log10_p[3])
        return np.column_stack([np.vstack([self.gene, neg_log10_p]), [np.nan, np.nan, omnibus]])


def score_tests(terms: LevelTerms, outcome: Outcome, guarded: bool) -> GeneTests:
    """Score tests, each on the residuals r of the model that its hypothesis leaves standing.

    With Z the tested columns residualised on the standing ones, the statistic is r'Z V^-1 Z'r, where
    V = Z' diag(r^2) Z. Components are tested in the whole model, with the residuals of `interaction`.
    """
    models = list(dict.fromkeys(standing for standing, _ in HYPOTHESES.values()))
    fits = dict(zip(models, fit_models(terms, outcome, [terms.of_kind(*m) for m in models]), strict=True))
    variances = {model: score_variances(terms, outcome, fit, guarded) for model, fit in fits.items()}
    gene = [
        _score_test(fits[standing], variances[standing], terms.of_kind(*tested))
        for standing, tested in HYPOTHESES.values()
    ]
    constants = HYPOTHESES["interaction"][0]
    return GeneTests(np.transpose(gene), _component_tests(terms, fits[constants], variances[constants]))


def score_variances(terms: LevelTerms, outcome: Outcome, fit: Fit, guarded: bool) -> list[np.ndarray]:
    """Estimates of the variance of X'r. A test takes the one that gives the smallest statistic.

    The sandwich is too small whenever the few people who matter happen to miss a skewed trait's long
    tail. The guard is a variance that does not depend on who they are: r^2 pooled within each level of
    the exposure, or a binary trait's information. It also undoes the shrinkage of fitted residuals.
    """
    squares = np.square(fit.residuals, dtype=np.float32)
    if not guarded:
        return [terms.gram(squares)]
    null_df = terms.n_people - len(terms.rows.null)
    squares *= outcome.inflation
    squares *= null_df / (terms.n_people - np.count_nonzero(fit.standing))
    return [terms.gram(squares), terms.pooled_gram(squares) if outcome.log_odds is None else fit.information]


def likelihood_ratio_tests(terms: Terms, outcome: Outcome) -> GeneTests:
    """The paper's tests. A binary trait's components get Wald tests, which need no fit of their own."""
    pairs = [(standing, tuple(sorted(standing + tested))) for standing, tested in HYPOTHESES.values()]
    models = list(dict.fromkeys(model for pair in pairs for model in pair))
    fits = dict(zip(models, fit_models(terms, outcome, [terms.of_kind(*m) for m in models]), strict=True))
    gene = []
    for smaller, larger in pairs:
        df = np.count_nonzero(fits[larger].standing) - np.count_nonzero(fits[smaller].standing)
        gene.append((fits[smaller].deviance - fits[larger].deviance, df) if df else (np.nan, np.nan))
    whole = fits[_EVERYTHING]
    components = _component_tests(terms, whole, [whole.information])
    if outcome.log_odds is None:  # each is the rise in the residual sum of squares without those columns
        components[0] = terms.n_people * np.log1p(components[0] / (whole.residuals @ whole.residuals))
    return GeneTests(np.transpose(gene), components)


def estimate_covariances(terms: Terms, fit: Fit, variances: list[np.ndarray]) -> list[np.ndarray]:
    """The covariance I^-1 V I^-1 of the whole model's coefficients for each V; zero if not estimable."""
    estimable = np.ix_(terms.estimable, terms.estimable)
    inverse = np.zeros_like(fit.information)
    inverse[estimable] = np.linalg.inv(fit.information[estimable])
    return [inverse @ variance @ inverse for variance in variances]


def cauchy_combination(first: float, second: float) -> float:
    """Liu and Xie's (2020) combination of two dependent tests, from and to -log10 p."""
    if max(first, second) > 15:  # tan((1/2 - p) pi) is then 1 / (p pi)
        return float(np.logaddexp(LN10 * first, LN10 * second) - np.log(2)) / LN10
    p = np.minimum(10.0 ** -np.array([first, second]), 1 - 1e-15)
    return float(-np.log10(np.arctan2(1, np.mean(1 / np.tan(np.pi * p))) / np.pi))


def _score_test(fit: Fit, variances: list[np.ndarray], tested: np.ndarray) -> tuple[float, float]:
    if not tested.any():
        return np.nan, np.nan
    standing = fit.standing
    rows = fit.information[standing]
    slopes = np.linalg.solve(rows[:, standing], rows[:, tested]).T  # Z = X_tested - X_standing slopes'
    score = fit.score[tested] - slopes @ fit.score[standing]
    statistics = []
    for variance in variances:
        half = variance[tested] - slopes @ variance[standing]
        statistics.append(score @ np.linalg.solve(half[:, tested] - half[:, standing] @ slopes.T, score))
    return max(min(statistics), 0.0), len(score)


def _component_tests(terms: Terms, fit: Fit, variances: list[np.ndarray]) -> np.ndarray:
    """b' cov(b)^-1 b for each component's own coefficients b, one Newton step from this fit."""
    coefficients = fit.coefficients + newton_step(fit.information, fit.score, terms.estimable)
    covariances = np.array(estimate_covariances(terms, fit, variances))
    results = np.full((2, terms.n_components, len(COMPONENT_TESTS)), np.nan)
    for index, test in enumerate(COMPONENT_TESTS):
        tested = terms.of_kind(*HYPOTHESES[test][1]) & (
            terms.component == np.arange(terms.n_components)[:, None]
        )
        sizes = tested.sum(axis=1)
        for df in set(sizes.tolist()) - {0}:  # components with as many columns are solved together
            columns = np.nonzero(tested[sizes == df])[1].reshape(-1, df, 1)
            b = coefficients[columns]
            solved = np.linalg.solve(covariances[:, columns, columns.transpose(0, 2, 1)], b)
            results[0, sizes == df, index] = (b * solved).sum(axis=(2, 3)).min(axis=0).clip(0)
            results[1, sizes == df, index] = df
    return results
