"""What the variant and gene scans share: their inputs, null models and record of provenance."""

import hashlib
import json
import logging
from collections.abc import Collection
from typing import Any, get_args

import numpy as np
import xarray as xr

from dgxe import __version__
from dgxe.design import Cohort, Design
from dgxe.engine import Compute
from dgxe.errors import DgxeError
from dgxe.io.genotypes import Genotypes, Samples
from dgxe.schema import FORMAT_VERSION, Adjust, Inference
from dgxe.stats.linear_algebra import orthonormal_basis
from dgxe.stats.null_model import NullModel, Separation, fit_linear, fit_logistic

log = logging.getLogger("dgxe")


def check_choice(option: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise DgxeError(f"{option} is {value!r}; choose from {', '.join(choices)}.")


def check_model(design: Design, inference: Inference, adjust: Adjust) -> None:
    if not isinstance(design, Design):
        raise DgxeError(f"The design is a {type(design).__name__}; make one with dgxe.make_design.")
    check_choice("inference", inference, get_args(Inference))
    check_choice("adjust", adjust, get_args(Adjust))


def match_parts(genotypes: Genotypes, design: Design) -> list[list[Cohort]]:
    """The cohorts of each part of the genotypes. Parts with the same samples share one list."""
    distinct: dict[int, Samples] = {id(part.samples): part.samples for part in genotypes.parts}
    matched = {key: design.match(samples) for key, samples in distinct.items()}
    return [matched[id(part.samples)] for part in genotypes.parts]


def fit_null_models(
    cohort: Cohort, null: tuple[np.ndarray, list[str]], chromosome: str | None
) -> list[NullModel]:
    """One null model for each trait, on the matrix and names that `Cohort.null_matrix` gave."""
    matrix, names = null
    basis = orthonormal_basis(matrix)
    models = []
    for trait in cohort.traits:
        offset = cohort.offset(trait, chromosome)
        try:
            models.append((fit_logistic if trait.binary else fit_linear)(basis, trait.values, offset))
        except DgxeError as error:
            along = error.log_odds if isinstance(error, Separation) else trait.values
            culprit = (
                names[1 + np.abs(np.linalg.lstsq(matrix, along)[0][1:]).argmax()] if names[1:] else names[0]
            )
            raise DgxeError(
                f"Trait {trait.name!r} cannot be analysed: {error}, chiefly through {culprit!r}. "
                "Leave that column out of the model."
            ) from None
    return models


def provenance(
    kind: str,
    genotypes: Genotypes,
    design: Design,
    cohorts: list[tuple[Cohort, list[str]]],
    options: dict[str, Any],
    *other_inputs: str,
) -> dict[str, Any]:
    """A result's attributes. Each cohort comes with its null columns' names; `other_inputs` are digests."""
    inputs = json.dumps(
        [kind, genotypes.fingerprint(), design.fingerprint(), options, other_inputs], sort_keys=True
    )
    return {
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "dgxe_version": __version__,
        "fingerprint": hashlib.sha256(inputs.encode()).hexdigest(),
        "source": genotypes.source,
        "options": options,
        "design": design.describe(),
        "cohorts": [
            cohort.account()
            | {
                "traits": [trait.name for trait in cohort.traits],
                "null_columns": null_columns,
                "shapes": _shapes(cohort),
            }
            for cohort, null_columns in cohorts
        ],
    }


def _shapes(cohort: Cohort) -> dict[str, list[float]]:
    """Skewness and kurtosis of each exposure column, which a meta-analysis needs."""
    shapes = {}
    for exposure in cohort.exposures:
        for name, column in zip(exposure.column_names, exposure.columns.T, strict=True):
            z = (column - column.mean()) / column.std()
            shapes[name] = [float(np.mean(z * z * z)), float(np.mean(np.square(z * z)))]
    return shapes


def report_plan(
    attrs: dict[str, Any], n_rows: int, n_tasks: int, task_bytes: float, compute: Compute
) -> xr.Dataset:
    """What a dry run says and returns: a Dataset with the scan's attributes and no results."""
    for cohort in attrs["cohorts"]:
        columns = cohort["null_columns"]
        log.info(f"Null model of {', '.join(cohort['traits'])}, {len(columns)} columns: {', '.join(columns)}")
    plan = {
        "n_rows": n_rows,
        "n_tasks": n_tasks,
        "n_threads": compute.n_threads(),
        "bytes_per_task": int(task_bytes),
    }
    log.info(
        f"Dry run: {n_rows:,} {attrs['kind']} in {n_tasks:,} tasks on {plan['n_threads']} threads, "
        f"with about {task_bytes / 1e6:,.0f} MB for a task and its null model. Nothing was written."
    )
    return xr.Dataset(attrs=attrs | {"plan": plan})
