"""From a cohort and the scan's options to the kernel that tests it, and the labels of its results."""

from dataclasses import dataclass

import numpy as np

from dgxe.design import Cohort
from dgxe.errors import DgxeError
from dgxe.scanning import fit_null_models
from dgxe.schema import Adjust, Inference
from dgxe.stats.screens import ScreenOptions
from dgxe.stats.splines import RankCurvature
from dgxe.stats.variant_kernel import Terms, TraitFit, VariantKernel
from dgxe.stats.variant_qc import Filters


@dataclass(frozen=True)
class VariantModel:
    inference: Inference
    adjust: Adjust
    nonlinear: bool
    screens: ScreenOptions
    filters: Filters

    def kernel(self, cohort: Cohort, n_samples: int, chromosome: str | None) -> VariantKernel:
        terms = self.terms(cohort)
        nulls = [fit_null_models(cohort, cohort.null_matrix(self.adjust), chromosome)]
        if self.nonlinear:  # a null model of their own, so that asking for the spline tests changes no other
            nulls.append(
                fit_null_models(cohort, cohort.null_matrix(self.adjust, terms.curvature), chromosome)
            )
        traits = [TraitFit(*models) for models in zip(*nulls, strict=True)]
        return VariantKernel(
            cohort.columns, n_samples, traits, terms, self.inference, self.screens, self.filters
        )

    def terms(self, cohort: Cohort) -> Terms:
        def side_by_side(matrices: list[np.ndarray]) -> np.ndarray:
            return np.hstack([np.empty((len(cohort.columns), 0)), *matrices])

        continuous = [e.values for e in cohort.exposures if self.nonlinear and not e.discrete]
        if self.nonlinear and not continuous:
            raise DgxeError("The nonlinear test needs a numeric exposure with more than two values.")
        return Terms(
            exposures=side_by_side([exposure.columns for exposure in cohort.exposures]),
            names=interaction_terms(cohort),
            adjusted=side_by_side([covariate.columns for covariate in cohort.interaction_covariates]),
            curvature=side_by_side([RankCurvature(values)(values) for values in continuous]),
            groups=tuple(
                exposure.values == level
                for exposure in cohort.exposures
                if exposure.discrete
                for level in np.unique(exposure.values)
            ),
        )

    def labels(self, cohorts: list[Cohort]) -> dict[str, list[str]]:
        """The tests, terms and screens in the results."""
        interactions = list(dict.fromkeys(name for cohort in cohorts for name in interaction_terms(cohort)))
        screens = list(self.screens.names)
        tests = ["marginal", *["interaction", "joint"] * bool(interactions), *screens]
        terms = ["marginal", *["main"] * bool(interactions), *interactions, *["quail"] * ("quail" in screens)]
        return {
            "tests": tests + ["nonlinear", "spline"] * self.nonlinear,
            "terms": terms,
            "other_terms": terms,
            "screens": ["marginal", *screens],
        }


def interaction_terms(cohort: Cohort) -> tuple[str, ...]:
    names = [name for exposure in cohort.exposures for name in exposure.column_names]
    return ("interaction",) if len(names) == 1 else tuple(f"interaction:{name}" for name in names)
