"""The meta-analysis of variant scans, a block at a time."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from dgxe.engine import Compute, Layout, Output, Shared, scan_rows
from dgxe.meta.alignment import ABSENT, Alignment, align
from dgxe.meta.model import Aligned, TraitModel, labelled_test
from dgxe.meta.studies import Study
from dgxe.schema import VARIANT_LABELS, VARIANT_VARIABLES
from dgxe.stats.meta_analysis import fisher

_VARIABLES = {name: kind for name, kind in VARIANT_VARIABLES.items() if name != "dosage_variance"} | {
    "n_studies": (("variants", "traits"), "int32")
}
# The tests made from estimates. Any other that all studies have is combined by its p-values.
_MARGINAL_TESTS = ("marginal", "heterogeneity_marginal")
_TESTS = (
    "marginal",
    "interaction",
    "joint",
    "within",
    "heterogeneity",
    "heterogeneity_marginal",
    "heterogeneity_interaction",
)
_MOST_TASK_ROWS = 65536
_COPIES_OF_A_COVARIANCE = 12


def combine_variants(
    studies: list[Study], robust: bool, attrs: dict[str, Any], output: Output, compute: Compute
) -> xr.Dataset:
    models = [TraitModel.of(studies, trait, robust) for trait in studies[0].traits]
    terms = list(dict.fromkeys(term for model in models for term in model.terms))
    others = [test for test in shared_tests(studies) if test not in _TESTS]
    coords = {
        "traits": list(studies[0].traits),
        "tests": [*(_TESTS if "main" in terms else _MARGINAL_TESTS), *others],
        "terms": terms,
        "other_terms": terms,
        "screens": ["marginal"],
    }
    alignment = align(studies, compute)
    layout = Layout("variants", alignment.rows.shape[1], _VARIABLES, coords, attrs)
    row_bytes = 8 * len(studies) * len(terms) ** 2 * (2 * len(models) + _COPIES_OF_A_COVARIANCE)
    task_rows = int(np.clip(compute.bytes_per_thread() // row_bytes, 1, _MOST_TASK_ROWS))
    shared = Shared([study.results for study in studies]), Shared(models), Shared(layout)
    return scan_rows(
        _combine_block, lambda rows: (*shared, alignment.take(rows)), layout, task_rows, output, compute
    )


def shared_tests(studies: list[Study]) -> list[str]:
    return [
        test
        for test in studies[0].results["tests"].values
        if all(test in s.results["tests"] for s in studies)
    ]


def _combine_block(
    studies: list[xr.Dataset], models: list[TraitModel], layout: Layout, alignment: Alignment
) -> dict[str, np.ndarray]:
    coords, terms = layout.coords, layout.coords["terms"]
    others = [test for test in coords["tests"] if test not in _TESTS]
    block = _read_aligned(studies, alignment, terms)
    other_p = _stacked(studies, alignment, "neg_log10_p", tests=others)

    results = _of_first_study(studies, alignment, len(models))
    for name, (dims, _) in layout.variables.items():
        if len(dims) > 2:
            results[name] = np.full((len(results["status"]), *(len(coords[dim]) for dim in dims[1:])), np.nan)
    for trait, model in enumerate(models):
        tested = np.flatnonzero(block.present[..., trait].any(axis=0))
        own = Aligned(*(array[:, tested, trait] for array in block))
        values = model.combine(own.terms([terms.index(term) for term in model.terms]))
        for place, test in enumerate(others):
            values |= labelled_test(
                test, *fisher(np.where(own.present, other_p[:, tested, trait, place], np.nan))
            )
        for (name, *labels), value in values.items():
            dims = layout.variables[name][0][2:]
            at = [coords[dim].index(label) for dim, label in zip(dims, labels, strict=True)]
            key: tuple[Any, ...] = (tested, trait, *at)
            results[name][key] = value
        results["status"][tested, trait] = "ok"
    return results | _counts(block)


def _read_aligned(studies: list[xr.Dataset], alignment: Alignment, terms: list[str]) -> Aligned:
    """With a dimension of traits after the variants. A study whose strand is unknown has no frequency."""
    stacked = partial(_stacked, studies, alignment)
    beta, frequency = stacked("beta", terms=terms), stacked("effect_allele_frequency")
    signs = alignment.resolved(frequency[:, :, 0])[:, :, None]
    beta *= signs[..., None]
    # The marginal and main terms come from two fits, and Firth's may have failed in either.
    estimated = np.isfinite(beta[..., :2]).all(axis=-1)
    return Aligned(
        present=estimated & (signs != 0),
        beta=beta,
        covariance=stacked("covariance", terms=terms, other_terms=terms),
        n=stacked("n"),
        frequency=np.select([signs > 0, signs < 0], [frequency, 1 - frequency], np.nan),
        dosage_variance=stacked("dosage_variance"),
        joint_statistic=stacked("statistic", tests=["joint" if "main" in terms else "marginal"])[..., 0],
    )


def _counts(block: Aligned) -> dict[str, np.ndarray]:
    """Of the studies that tested each variant or, if none did, of all that have it."""
    counted = np.where(block.present.any(axis=0), block.present, np.isfinite(block.frequency))
    n = block.n.sum(axis=0, where=counted)
    frequency = (block.n * block.frequency).sum(axis=0, where=counted) / np.where(n > 0, n, np.nan)
    return {"n": n, "effect_allele_frequency": frequency, "n_studies": block.present.sum(axis=0)}


def _stacked(studies: list[xr.Dataset], alignment: Alignment, name: str, **labels: list[str]) -> np.ndarray:
    """(studies, variants, traits, ...), and NaN where a study lacks the variant."""
    values = np.full((*alignment.rows.shape, studies[0].sizes["traits"], *map(len, labels.values())), np.nan)
    for results, rows, target in zip(studies, alignment.rows, values, strict=True):
        if len(has := np.flatnonzero(rows != ABSENT)) and target.size:
            target[has] = _read(results, name, rows[has], labels)
    return values


def _of_first_study(studies: list[xr.Dataset], alignment: Alignment, n_traits: int) -> dict[str, np.ndarray]:
    first = alignment.first
    found = {name: np.empty(len(first), object) for name in VARIANT_LABELS}
    found |= {
        "base_pair_location": np.empty(len(first), int),
        "status": np.empty((len(first), n_traits), object),
    }
    for k in np.unique(first):
        for name, values in found.items():
            values[first == k] = _read(studies[k], name, alignment.rows[k, first == k], {})
    return found


def _read(results: xr.Dataset, name: str, rows: np.ndarray, labels: dict[str, list[str]]) -> np.ndarray:
    """Rows that lie close together are read as a slice, which is much the quicker."""
    variable, start, stop = (
        results.variables[name].transpose(*VARIANT_VARIABLES[name][0]),
        rows.min(),
        rows.max() + 1,
    )
    values = (
        variable[start:stop].values[rows - start] if stop - start <= 2 * len(rows) else variable[rows].values
    )
    for axis, (dim, wanted) in enumerate(labels.items(), 2):
        values = values.take(results.indexes[dim].get_indexer(wanted), axis)
    return values
