"""`meta_analyse`."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, get_args

import xarray as xr

from dgxe.engine import Compute, Output
from dgxe.io.results import open_results, save_results, stamped
from dgxe.meta.genes import combine_genes
from dgxe.meta.studies import Study, StudyInput, common_record, open_studies
from dgxe.meta.variants import combine_variants
from dgxe.scanning import check_choice

Method = Literal["robust", "inverse-variance"]


def meta_analyse(
    studies: Sequence[StudyInput],
    *,
    method: Method | None = None,
    traits: str | Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    out: str | PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> xr.Dataset:
    """Combine variant scans, or gene scans, of cohorts that share no people.

    Parameters
    ----------
    studies
        Results, or their paths. Their traits, exposures, transforms and baselines must agree.
    method
        "inverse-variance" is the textbook's fixed-effect model. "robust" keeps its size for skewed traits,
        rare diseases and main effects that differ between studies, and is the default if any scan used
        `robust` inference. Genes use Fisher's method.
    traits
        The traits to combine. By default all, which every study must then have.
    rename
        Old and new names, for traits, exposures and levels that the studies spell differently.
    out, overwrite, threads, scheduler, progress
        As in `scan_variants`.

    Returns
    -------
    Results like a scan's, for every variant or gene that any study has, and `n_studies`. `main` is the
    effect at the mean exposure of all studies' people. Variants gain the tests `heterogeneity`,
    `heterogeneity_marginal`, `heterogeneity_interaction` and `within` (the interaction from the studies'
    slopes alone). "robust" makes that the `interaction` test too; "inverse-variance" also learns from how
    the main effect follows the studies' mean exposures.
    """
    opened = open_studies(studies, traits, rename or {})
    any_robust = any(study.results.attrs["options"]["inference"] == "robust" for study in opened)
    method = method or ("robust" if any_robust else "inverse-variance")
    check_choice("method", method, get_args(Method))
    if opened[0].kind == "variants":
        attrs, compute = _attributes(opened, method), Compute(threads, scheduler, progress)
        results = combine_variants(opened, method == "robust", attrs, Output(out, overwrite), compute)
    else:
        results = combine_genes(opened).assign_attrs(stamped(_attributes(opened, "fisher")))
        if out is not None:
            save_results(results, out, overwrite)
            results = open_results(out)
    kind = opened[0].kind
    logging.getLogger("dgxe").info(f"Combined {len(opened)} studies of {results.sizes[kind]:,} {kind}.")
    return results


def _attributes(studies: list[Study], method: str) -> dict[str, Any]:
    first = studies[0]
    options = [study.results.attrs["options"] for study in studies]
    records = {trait: common_record([study.traits[trait] for study in studies]) for trait in first.traits}
    return {
        "kind": first.kind,
        # Edited results keep their scan's fingerprint, so it cannot show that stored output is current.
        "fingerprint": None,
        "source": None,
        "options": {
            name: value for name, value in options[0].items() if all(o.get(name) == value for o in options)
        },
        "design": {
            "traits": list(records),
            "binary": [record.n_cases is not None for record in records.values()],
        }
        | {
            name: first.design[name]
            for name in ("exposures", "interaction_covariates", "trait_transform", "exposure_transform")
        },
        "cohorts": [
            {
                "traits": [trait],
                "n": record.n,
                "origins": {name: record.origins[name] for name in first.design["exposures"]},
                "codings": {} if record.n_cases is None else {trait: {"n_cases": record.n_cases}},
            }
            for trait, record in records.items()
        ],
        "meta": {
            "method": method,
            "studies": [
                {"name": study.name}
                | {
                    name: study.results.attrs[name]
                    for name in ("fingerprint", "options", "design", "cohorts")
                }
                for study in studies
            ],
        },
    }
