"""A small phenotype table, and ways to look at what a design makes of it."""

import numpy as np
import pandas as pd

from dgxe.design import make_design
from dgxe.io.genotypes import Samples

MODEL = {"traits": "bmi", "exposure": "activity", "covariates": ["age", "centre"]}


def people(n=200, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "IID": [f"{i:03}" for i in range(n)],
            "bmi": rng.normal(27, 4, n).round(2),
            "activity": rng.gamma(4, 2, n).round(4),
            "age": rng.integers(40, 70, n),
            "centre": rng.choice(["Leeds", "Oxford", "Zürich"], n),
            "pc1": rng.normal(0, 5, n).round(4),
            "smoker": (rng.random(n) < 0.3).astype(int),
        }
    )


def samples(ids, family_ids=None):
    return Samples(np.array(ids, object), None if family_ids is None else np.array(family_ids, object))


def cohort_of(table, ids=None, **options):
    """The one cohort of a table, matched to `ids`, which are by default its own or those of `people`."""
    if ids is None:
        ids = table["IID"] if isinstance(table, pd.DataFrame) else people()["IID"]
    (cohort,) = make_design(table, **MODEL | options).match(samples(ids))
    return cohort


def saved(table, folder, name="pheno.tsv", **options):
    table.to_csv(folder / name, **{"sep": "\t", "index": False, "na_rep": "NA"} | options)
    return folder / name


def residuals(matrix, values):
    return values - matrix @ np.linalg.lstsq(matrix, values, rcond=None)[0]


def assert_same_span(first, second):
    assert first.shape == second.shape
    probe = np.random.default_rng(0).standard_normal(len(first))
    np.testing.assert_allclose(residuals(first, probe), residuals(second, probe), atol=1e-6)
