"""One trait's meta-analysis of a block of aligned variants."""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from dgxe.meta.studies import Study, TraitRecord, common_record, term_names
from dgxe.stats import meta_analysis as stats
from dgxe.stats.binary_tail import FIRTH_BELOW_P
from dgxe.stats.linear_algebra import tiles
from dgxe.stats.meta_analysis import Estimates, Pooled, Shape
from dgxe.stats.pvalues import chi2_neg_log10_p
from dgxe.stats.tail_guard import GUARDED_BELOW_P
from dgxe.stats.variant_kernel import Values

log = logging.getLogger("dgxe")

# A study's typical covariance comes from the commonest quarter of the variants in these stretches.
_SAMPLED_STRETCHES, _STRETCH_ROWS = 8, 2048
_SUSPICIOUS_SCALE = 2.0


class Aligned(NamedTuple):
    """Each array is (studies, variants, ...). The terms are the marginal, then main and the interactions."""

    present: np.ndarray
    beta: np.ndarray
    covariance: np.ndarray
    n: np.ndarray
    frequency: np.ndarray
    dosage_variance: np.ndarray

    def terms(self, which: list[int]) -> "Aligned":
        return self._replace(
            beta=self.beta[..., which], covariance=self.covariance[..., which, :][..., which]
        )


@dataclass(frozen=True)
class TraitModel:
    """`shifts` (studies, terms, terms) move `main` to the common origin.

    `scales` are each study's typical covariance times n times the dosage's variance, NaN if it is not known.
    """

    records: tuple[TraitRecord, ...]
    columns: list[str]
    terms: list[str]
    shifts: np.ndarray
    scales: np.ndarray
    robust: bool

    @classmethod
    def of(cls, studies: list[Study], trait: str, robust: bool) -> "TraitModel":
        records = tuple(study.traits[trait] for study in studies)
        common = common_record(records)
        columns = list(common.shapes)
        terms = term_names(columns)
        shifts = np.tile(np.eye(len(terms)), (len(studies), 1, 1))
        for shift, record in zip(shifts, records, strict=True):
            for at, name in enumerate(columns, 2):
                if common.is_continuous(name):  # main + (e - old) b = (main + (new - old) b) + (e - new) b
                    shift[1, at] = float(common.origins[name]) - float(record.origins[name])
        scales = np.array([_scale(study.results.sel(traits=trait), terms) for study in studies])
        _check_units(studies, trait, columns, scales)
        return cls(records, columns, terms, shifts, scales, robust)

    def combine(self, block: Aligned) -> Values:
        """Every variant must be present in some study."""
        studies, df = self._estimates(block), len(self.columns)
        marginal = self._guarded(studies.terms(slice(1)), block, [])
        fit = Pooled(marginal).test(1)
        values = _estimated(self.terms[:1], fit.beta, fit.covariance) | labelled_test(
            "marginal", fit.statistic, 1
        )
        values |= labelled_test("heterogeneity_marginal", *stats.heterogeneity(marginal))
        if not df:
            return values | {("screen_neg_log10_p", "marginal"): fit.neg_log10_p}
        return values | self._interaction(studies.terms(slice(1, None)), block)

    def _interaction(self, studies: Estimates, block: Aligned) -> Values:
        df, both = len(self.columns), self._guarded(studies, block, self.columns)
        pooled, interactions = Pooled(both), both.terms(slice(1, None))
        joint = (
            pooled if both.shape is None else Pooled(self._guarded(studies, block, self.columns, joint=True))
        )
        slopes = Pooled(interactions)
        values = (
            labelled_test("joint", joint.test(df + 1).statistic, df + 1)
            | labelled_test("within", slopes.test(df).statistic, df)
            | labelled_test("heterogeneity", *stats.heterogeneity(both))
            | labelled_test("heterogeneity_interaction", *stats.heterogeneity(interactions))
        )
        unlike = values["neg_log10_p", "heterogeneity"] > -np.log10(stats.UNLIKE_BELOW_P)
        distrusted = self.robust & (unlike | pooled.contradicts(slopes))
        fit = pooled.test(df, np.where(distrusted, values["statistic", "within"], np.inf))
        # What the joint test holds beyond the interaction is uncorrelated with it, as a screen must be.
        values["screen_neg_log10_p", "marginal"] = chi2_neg_log10_p(pooled.wald(df + 1) - pooled.wald(df), 1)
        return (
            values
            | labelled_test("interaction", fit.statistic, df)
            | _estimated(self.terms[1:], fit.beta, fit.covariance)
        )

    def _estimates(self, block: Aligned) -> Estimates:
        def shifted(covariance: np.ndarray) -> np.ndarray:
            return np.einsum("kab,kmbc,kdc->kmad", self.shifts, covariance, self.shifts, optimize=True)

        present = block.present[..., None, None]
        covariance = shifted(np.where(present, np.nan_to_num(block.covariance), np.eye(len(self.terms))))
        beta = np.where(present[..., 0], block.beta, 0) @ self.shifts.mT
        if not self.robust or self.records[0].n_cases is not None:
            return Estimates(block.present, beta, covariance)
        size = np.where(block.present, block.n * block.dosage_variance, 1)[..., None, None]
        typical = shifted(self.scales[:, None]) / size
        return Estimates(block.present, beta, covariance, np.where(np.isnan(typical), covariance, typical))

    def _guarded(
        self, studies: Estimates, block: Aligned, columns: list[str], joint: bool = False
    ) -> Estimates:
        """Add the shape of a binary trait's score. Of several columns, the heaviest-tailed decides.

        The `joint` test is as skewed as the main term, whose errors a scan corrects only with a Firth fit.
        """
        if not self.robust or self.records[0].n_cases is None:
            return studies
        moments = [
            max((r.shapes[name] for name in columns), key=lambda s: s[1], default=[1, 1])
            for r in self.records
        ]
        skewness, kurtosis = np.transpose(moments)[..., None]
        shape = stats.score_shape(
            np.where(block.present, block.frequency, 0.5),
            np.where(block.present, block.n, 1),
            np.array([[(record.n_cases or 0) / record.n] for record in self.records]),
            Shape(np.maximum(abs(skewness), 1) if joint else skewness, kurtosis),
        )
        return replace(studies, shape=shape, corrected_below_p=FIRTH_BELOW_P if joint else GUARDED_BELOW_P)


def labelled_test(test: str, statistic: np.ndarray, df: np.ndarray | int) -> Values:
    degrees = np.broadcast_to(df, statistic.shape)
    neg_log10_p = np.full(statistic.shape, np.nan)
    for value in np.unique(degrees[degrees > 0]):  # one at a time, so that 1 and 2 take their quick forms
        neg_log10_p[degrees == value] = chi2_neg_log10_p(statistic[degrees == value], value)
    return {("statistic", test): statistic, ("df", test): degrees, ("neg_log10_p", test): neg_log10_p}


def _estimated(terms: list[str], beta: np.ndarray, covariance: np.ndarray) -> Values:
    values: Values = {}
    for a, term in enumerate(terms):
        values["beta", term], values["se", term] = beta[:, a], np.sqrt(covariance[:, a, a])
        values |= {("covariance", term, other): covariance[:, a, b] for b, other in enumerate(terms)}
    return values


def _scale(results: xr.Dataset, terms: list[str]) -> np.ndarray:
    stretches = tiles(results.sizes["variants"], _STRETCH_ROWS)
    covariances, sizes = [], []
    for rows in stretches[:: -(-len(stretches) // _SAMPLED_STRETCHES)]:
        block = results.isel(variants=rows)
        covariances.append(block["covariance"].load().sel(terms=terms, other_terms=terms).values)
        sizes.append(block["n"].values * block["dosage_variance"].values)
    covariance, size = np.concatenate(covariances), np.concatenate(sizes)
    tested = np.isfinite(covariance.diagonal(axis1=1, axis2=2)).all(axis=1)
    if not tested.any():
        return np.full(covariance.shape[1:], np.nan)
    common = tested & (size >= np.quantile(size[tested], 0.75))
    return np.nan_to_num(covariance[common] * size[common, None, None]).mean(axis=0)


def _check_units(studies: list[Study], trait: str, columns: list[str], scales: np.ndarray) -> None:
    """Results do not say what units their columns were in, but the standard errors show their spread."""
    record, variances = studies[0].traits[trait], scales.diagonal(axis1=1, axis2=2).T
    spreads = {} if record.n_cases else {trait: np.sqrt(variances[0])}
    for at, name in enumerate(columns, 2):
        if record.is_continuous(name):
            spreads[name] = np.sqrt(variances[0] / variances[at])
    for name, spread in spreads.items():
        if (ratio := spread.max() / spread.min()) > _SUSPICIOUS_SCALE:
            log.warning(
                f"{name} varies {ratio:.3g} times as much in {studies[spread.argmax()].name} as in "
                f"{studies[spread.argmin()].name}. If their units differ, convert one and scan it again."
            )
