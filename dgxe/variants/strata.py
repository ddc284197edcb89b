"""People grouped by an exposure, and the models of a variant's effect along it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from dgxe.design import Cohort, Exposure
from dgxe.errors import DgxeError
from dgxe.scanning import fit_null_models
from dgxe.schema import Adjust, Inference
from dgxe.stats.blocks import Block
from dgxe.stats.variant_effects import Effects, fit_effects
from dgxe.stats.variant_qc import count_alleles

MOST_STRATA = 50


@dataclass(frozen=True)
class Strata:
    """`numbers` holds each person's place in `labels`."""

    labels: list[str]
    numbers: np.ndarray

    @classmethod
    def of(cls, exposure: Exposure, strata: int | Sequence[float]) -> "Strata":
        """A discrete exposure's levels; else `strata` quantile groups, or the groups between these cuts."""
        n_groups = None if np.ndim(strata) else np.asarray(strata).item()
        if n_groups is not None and n_groups not in range(2, MOST_STRATA + 1):
            raise DgxeError(
                f"strata is {strata}. Give a number from 2 to {MOST_STRATA}, or a list of cut points."
            )
        levels, numbers = np.unique(exposure.values, return_inverse=True)
        if exposure.discrete or len(levels) <= (n_groups or 0):
            return cls(list(exposure.levels or (f"{level:g}" for level in levels)), numbers)
        if n_groups:
            cuts = np.quantile(exposure.values, np.arange(1, n_groups) / n_groups)
            cuts = np.unique(np.minimum(cuts, levels[-2]))  # a tie at the top still leaves two groups
        else:
            cuts = np.unique(np.asarray(strata, float))
        # Ties stay together, so a group may be empty; it goes with the cut above it.
        used, numbers = np.unique(np.searchsorted(cuts, exposure.values), return_inverse=True)
        if not 2 <= len(used) <= MOST_STRATA:
            raise DgxeError(
                f"The cut points sort {exposure.name!r} into {len(used)} strata, not 2 to {MOST_STRATA}. "
                "Give values within its range, after any transform."
            )
        return cls(_ranges(cuts[used[:-1]]), numbers)

    @property
    def indicators(self) -> np.ndarray:
        return np.eye(len(self.labels))[self.numbers]


def _ranges(cuts: np.ndarray) -> list[str]:
    """With the fewest digits, from three, that tell the cuts apart."""
    for digits in range(3, 18):
        texts = [np.format_float_positional(cut, digits, fractional=False, trim="-") for cut in cuts]
        if len(set(texts)) == len(texts):
            break
    return [f"up to {texts[0]}", *(f"{low} to {high}" for low, high in pairwise(texts)), f"over {texts[-1]}"]


class EffectModel:
    """A variant's effect on a cohort's one trait, as a combination of `functions` (n, k) of one exposure.

    The other exposures and the interaction covariates keep their interactions, and stand at their means.
    """

    def __init__(
        self,
        cohort: Cohort,
        exposure: Exposure,
        functions: np.ndarray,
        strata: Strata,
        chromosome: str | None,
        inference: Inference,
        adjust: Adjust,
    ) -> None:
        others = [e.columns for e in (*cohort.exposures, *cohort.interaction_covariates) if e is not exposure]
        self._terms = np.hstack([functions, *(columns - columns.mean(axis=0) for columns in others)])
        self._strata, self._inference = strata, inference
        (self.null,) = fit_null_models(cohort, cohort.null_matrix(adjust, functions[:, 1:]), chromosome)

    def fit(self, variant: Block) -> Effects:
        """`variant` holds one row, and just the cohort's people."""
        (dosage,) = variant.centred(count_alleles(variant, np.ones(variant.n_samples, bool)).mean)
        return fit_effects(self.null, dosage, self._terms, self._strata.numbers, self._inference)


def stratum_effects(
    model: EffectModel, strata: Strata, variant: Block, confidence: float
) -> dict[str, np.ndarray]:
    """For a model of the strata's indicators. Where the calls do not vary there is no estimate."""
    counts = [count_alleles(variant, strata.numbers == number) for number in range(len(strata.labels))]
    beta, se = model.fit(variant).at(np.eye(len(counts)))
    mac = np.concatenate([count.mac for count in counts])
    beta[mac == 0] = se[mac == 0] = np.nan  # missing calls, at the mean, would pass for variation
    n = np.concatenate([count.n_called for count in counts]).astype(int)
    return {"n": n, "mac": mac} | with_band(beta, se, confidence)


def with_band(beta: np.ndarray, se: np.ndarray, confidence: float) -> dict[str, np.ndarray]:
    margin = ndtri(0.5 + confidence / 2) * se
    return {"beta": beta, "se": se, "lower": beta - margin, "upper": beta + margin}
