"""The results to be combined, and whether they answer the same question."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from dgxe.errors import DgxeError
from dgxe.io.results import open_results
from dgxe.io.storage import redact
from dgxe.schema import VARIANT_VARIABLES

log = logging.getLogger("dgxe")

StudyInput = xr.Dataset | str | os.PathLike
GENE_LABELS = ("gene_id", "chromosome", "start", "end")
_GENE_VALUES = ("status", "n", "n_variants", "n_components", "neg_log10_p")


@dataclass(frozen=True)
class TraitRecord:
    """How a study analysed one trait. `shapes` has each exposure column's third and fourth moments."""

    n: int
    n_cases: int | None
    origins: dict[str, float | str]
    shapes: dict[str, list[float]]

    def is_continuous(self, column: str) -> bool:
        """Only a column of two values reaches Pearson's bound, kurtosis = skewness^2 + 1."""
        skewness, kurtosis = self.shapes[column]
        return not np.isclose(kurtosis, skewness**2 + 1, rtol=1e-6)


@dataclass(frozen=True)
class Study:
    name: str
    results: xr.Dataset
    design: dict[str, Any]
    traits: dict[str, TraitRecord]

    @property
    def kind(self) -> str:
        return self.results.attrs["kind"]

    def question(self, trait: str) -> dict[str, Any]:
        """All that must agree between studies, by what it is called in a message."""
        record, design = self.traits[trait], self.design
        binary = record.n_cases is not None
        continuous = [name for name in record.shapes if record.is_continuous(name)]
        question = {
            "type": "binary" if binary else "quantitative",
            "transform": None if binary else design["trait_transform"],
            "exposures": sorted(design["exposures"]),
            "continuous exposures": sorted(continuous),
            "exposure transform": design["exposure_transform"] if continuous else None,
            "interaction covariates": sorted(design["interaction_covariates"]),
        }
        if self.kind == "variants":  # genes have no signed estimates to align
            discrete = [name for name in design["exposures"] if name not in continuous]
            question |= {f"baseline of {name}": record.origins[name] for name in discrete}
            question["exposure columns"] = sorted(record.shapes)
        return question


def open_studies(
    inputs: Sequence[StudyInput], traits: str | Sequence[str] | None, rename: Mapping[str, str]
) -> list[Study]:
    """Each study's results hold the same traits, in the same order."""
    if isinstance(inputs, StudyInput) or len(inputs) < 2:
        raise DgxeError("A meta-analysis takes the results of two or more scans. Give a list of them.")
    studies = [_open(source, number, rename) for number, source in enumerate(inputs, 1)]
    for first, second in combinations(studies, 2):
        if first.kind != second.kind:
            raise DgxeError(
                f"{first.name} holds {first.kind} and {second.name} {second.kind}. Combine them apart."
            )
        if first.results.attrs["fingerprint"] == second.results.attrs["fingerprint"]:
            raise DgxeError(f"{first.name} and {second.name} are the same scan. Give each cohort once.")
    everywhere = [name for study in studies for name in study.traits]
    chosen = list(dict.fromkeys([traits] if isinstance(traits, str) else traits or everywhere))
    for trait in chosen:
        _check_agreement(studies, trait)
    return [
        Study(s.name, s.results.sel(traits=chosen), s.design, {name: s.traits[name] for name in chosen})
        for s in studies
    ]


def common_record(records: Sequence[TraitRecord]) -> TraitRecord:
    """All studies as one. The origin of a continuous exposure is its mean over all their people."""
    first, sizes = records[0], [record.n for record in records]
    origins = first.origins | {
        name: float(np.average([float(record.origins[name]) for record in records], weights=sizes))
        for name in first.shapes
        if first.is_continuous(name)
    }
    n_cases = None if first.n_cases is None else sum(record.n_cases or 0 for record in records)
    return TraitRecord(sum(sizes), n_cases, origins, first.shapes)


def _check_agreement(studies: list[Study], trait: str) -> None:
    for study in studies:
        if trait not in study.traits:
            raise DgxeError(
                f"{study.name} has no trait {trait!r}, only {', '.join(list(study.traits)[:10])}. Choose "
                "those that all have with --pheno-name, or give one trait one name with --rename OLD=NEW."
            )
    expected = studies[0].question(trait)
    for study in studies[1:]:
        found = study.question(trait)
        if what := next((what for what in expected if found.get(what) != expected[what]), None):
            raise DgxeError(
                f"The scans of {trait} differ in their {what}: {_shown(expected[what])} in "
                f"{studies[0].name}, but {_shown(found.get(what))} in {study.name}. Scan one again to "
                "match the other; if only the names differ, use --rename OLD=NEW."
            )


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return (", ".join(value) if isinstance(value, list) else value) or "none"


def _open(source: StudyInput, number: int, rename: Mapping[str, str]) -> Study:
    if not isinstance(source, StudyInput):
        raise DgxeError(f"Study {number} is a {type(source).__name__}. Give a scan's results, or their path.")
    name = f"study {number}" if isinstance(source, xr.Dataset) else redact(os.fspath(source))
    results = source if isinstance(source, xr.Dataset) else open_results(source)
    _check_is_a_scan(results, name)
    _check_is_whole(results, name)

    def renamed(text: Any) -> Any:
        """Also inside labels such as "interaction:diet=vegan"."""
        if not isinstance(text, str) or text in rename:
            return rename.get(text, text)
        if text.startswith("interaction:"):
            return "interaction:" + renamed(text.removeprefix("interaction:"))
        return "=".join(rename.get(part, part) for part in text.split("=", 1))

    design = dict(results.attrs["design"])
    for role in ("traits", "exposures", "interaction_covariates"):
        design[role] = [renamed(column) for column in design[role]]
    records = {}
    for trait in results["traits"].values:
        cohort = _main_cohort(results, trait, name)
        records[renamed(trait)] = TraitRecord(
            cohort["n"],
            cohort["codings"].get(trait, {}).get("n_cases"),
            {renamed(column): renamed(origin) for column, origin in cohort["origins"].items()},
            {renamed(column): shape for column, shape in cohort["shapes"].items()},
        )
    if len(records) < results.sizes["traits"]:
        raise DgxeError(f"--rename gives two traits of {name} the same name. Give each its own.")
    labelled = [dim for dim in ("traits", "terms", "other_terms") if dim in results.dims]
    coords = {dim: np.array([renamed(label) for label in results[dim].values], object) for dim in labelled}
    return Study(name, results.assign_coords(coords), design, records)


def _check_is_a_scan(results: xr.Dataset, name: str) -> None:
    kind = results.attrs.get("kind")
    if "meta" in results.attrs:
        raise DgxeError(f"{name} is itself a meta-analysis. Give the scans that went into it.")
    if kind not in ("variants", "genes") or "cohorts" not in results.attrs:
        raise DgxeError(
            f"{name} does not hold the results of a scan. Give what `scan` or `scan-genes` wrote."
        )
    dims = {kind, "traits", "tests", *["terms", "other_terms"] * (kind == "variants")}
    if lost := [dim for dim in sorted(dims) if not results.sizes.get(dim)]:
        raise DgxeError(f"{name} has no {lost[0]} left. Select with a list, or after the meta-analysis.")


def _check_is_whole(results: xr.Dataset, name: str) -> None:
    needed = VARIANT_VARIABLES if "variants" in results.dims else [*GENE_LABELS, *_GENE_VALUES]
    lacks = [f"variable {variable}" for variable in needed if variable not in results]
    if "variants" in results.dims:
        for cohort in results.attrs["cohorts"]:
            labels = set(results["terms"].values) & set(results["other_terms"].values)
            lacks += [f"term {term}" for term in term_names(list(cohort["shapes"])) if term not in labels]
            needed_test = "joint" if cohort["shapes"] else "marginal"
            lacks += [f"test {needed_test}"] * (needed_test not in results["tests"])
    if lacks:
        raise DgxeError(f"{name} lacks the {lacks[0]}. Give the scan's results with all their columns.")


def term_names(columns: list[str]) -> list[str]:
    """The terms of a scan whose exposures have these columns."""
    interactions = ["interaction"] if len(columns) == 1 else [f"interaction:{name}" for name in columns]
    return ["marginal", *["main"] * bool(columns), *interactions]


def _main_cohort(results: xr.Dataset, trait: str, name: str) -> dict[str, Any]:
    """Files with different sample lists, such as chrX's, give a trait several cohorts."""
    cohorts = [cohort for cohort in results.attrs["cohorts"] if trait in cohort["traits"]]
    largest = max(cohorts, key=lambda cohort: cohort["n"])
    if any(cohort["shapes"].keys() != largest["shapes"].keys() for cohort in cohorts):
        raise DgxeError(
            f"In {name}, the genotype files hold different levels of the exposure among the people "
            f"analysed for {trait}. Scan those files apart, and combine each with its like."
        )
    if any(cohort["origins"] != largest["origins"] for cohort in cohorts):
        log.warning(
            f"In {name}, the people analysed for {trait} differ between genotype files. `main` is moved "
            "to the common origin from the mean exposure of the largest group."
        )
    return largest
