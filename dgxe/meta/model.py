"""One trait's meta-analysis of a block of aligned variants."""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from dgxe.meta.studies import Study, TraitRecord, common_record, term_names
from dgxe.stats import meta_analysis as stats
from dgxe.stats.linear_algebra import tiles
from dgxe.stats.meta_analysis import Estimates, Pooled, Shape
from dgxe.stats.pvalues import chi2_neg_log10_p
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
    joint_statistic: np.ndarray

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
        studies = self._estimates(block)
        marginal = studies.terms(slice(1))
        statistic, pooled = self._statistic(marginal, block, "marginal"), self._pooled(marginal)
        values = (
            _estimated(self.terms[:1], pooled.beta, pooled.covariance_for(statistic, 1))
            | labelled_test("marginal", statistic, 1)
            | labelled_test("heterogeneity_marginal", *stats.heterogeneity(marginal))
        )
        if not self.columns:
            return values | {("screen_neg_log10_p", "marginal"): values["neg_log10_p", "marginal"]}
        return values | self._interaction(studies.terms(slice(1, None)), block)

    def _interaction(self, studies: Estimates, block: Aligned) -> Values:
        df, slopes = len(self.columns), studies.terms(slice(1, None))
        within, pooled = self._statistic(slopes, block, "within"), self._pooled(studies, within=self.robust)
        statistic = within if self.robust else pooled.wald(df)
        # What the terms hold beyond the interaction is uncorrelated with it, as a screen must be.
        screen = chi2_neg_log10_p(pooled.wald(df + 1) - pooled.wald(df), 1)
        return (
            _estimated(self.terms[1:], pooled.beta, pooled.covariance_for(statistic, df))
            | labelled_test("interaction", statistic, df)
            | labelled_test("within", within, df)
            | labelled_test("joint", self._statistic(studies, block, "joint"), df + 1)
            | labelled_test("heterogeneity", *stats.heterogeneity(studies))
            | labelled_test("heterogeneity_interaction", *stats.heterogeneity(slopes))
            | {("screen_neg_log10_p", "marginal"): screen}
        )

    @property
    def _binary(self) -> bool:
        return self.records[0].n_cases is not None

    def _pooled(self, studies: Estimates, within: bool = False) -> Pooled:
        """Log odds ratios are estimated with their own weights; only their tests need typical ones."""
        return Pooled(replace(studies, typical=None) if self._binary else studies, within)

    def _statistic(self, studies: Estimates, block: Aligned, test: str) -> np.ndarray:
        if not (self.robust and self._binary):
            return Pooled(studies).statistic()
        own = block.joint_statistic if test == "joint" else None
        return stats.binary_statistic(studies, self._score_shape(block, test), own)

    def _estimates(self, block: Aligned) -> Estimates:
        def shifted(covariance: np.ndarray) -> np.ndarray:
            return np.einsum("kab,kmbc,kdc->kmad", self.shifts, covariance, self.shifts, optimize=True)

        present = block.present[..., None, None]
        covariance = shifted(np.where(present, np.nan_to_num(block.covariance), np.eye(len(self.terms))))
        beta = np.where(present[..., 0], block.beta, 0) @ self.shifts.mT
        if not self.robust:
            return Estimates(block.present, beta, covariance)
        size = np.where(block.present, block.n * block.dosage_variance, 1)[..., None, None]
        typical = shifted(self.scales[:, None]) / size
        return Estimates(block.present, beta, covariance, np.where(np.isnan(typical), covariance, typical))

    def _score_shape(self, block: Aligned, test: str) -> Shape:
        """Of several columns, the heaviest-tailed decides. `joint` is at least as skewed as the main term."""
        columns = [] if test == "marginal" else self.columns
        moments = [
            max((record.shapes[name] for name in columns), key=lambda shape: shape[1], default=[1, 1])
            for record in self.records
        ]
        skewness, kurtosis = np.transpose(moments)[..., None]
        return stats.score_shape(
            np.where(block.present, block.frequency, 0.5),
            np.where(block.present, block.n, 1),
            np.array([[(record.n_cases or 0) / record.n] for record in self.records]),
            Shape(np.maximum(abs(skewness), 1) if test == "joint" else skewness, kurtosis),
        )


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
