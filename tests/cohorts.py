"""Small cohorts for tests."""

import numpy as np
import pandas as pd
import xarray as xr

COVARIATES = ["age", "sex", "pc1"]


def draw_calls(rng, n_variants, n_samples, missing=0.02, frequencies=(0.03, 0.97)):
    """int8 (variants, samples), -1 where missing."""
    calls = rng.binomial(2, rng.uniform(*frequencies, (n_variants, 1)), (n_variants, n_samples)).astype(
        np.int8
    )
    calls[rng.random(calls.shape) < missing] = -1
    return calls


def as_dosages(calls):
    return np.where(calls < 0, np.nan, calls.astype(float))


def as_dataset(calls, contig=None):
    """An sgkit-style Dataset of calls, or of dosages if they are floats. Variants are 1 kb apart."""
    n_variants, n_samples = calls.shape
    contig = np.zeros(n_variants, int) if contig is None else contig
    dataset = xr.Dataset(
        {
            "sample_id": ("samples", [f"s{i}" for i in range(n_samples)]),
            "contig_id": ("contigs", [str(i + 1) for i in range(contig.max() + 1)]),
            "variant_id": ("variants", [f"rs{i}" for i in range(n_variants)]),
            "variant_contig": ("variants", contig),
            "variant_position": ("variants", 1000 * np.arange(1, n_variants + 1)),
            "variant_allele": (("variants", "alleles"), [["A", "G"]] * n_variants),
        }
    )
    if calls.dtype.kind == "f":
        return dataset.assign(call_dosage=(("variants", "samples"), calls))
    alleles = np.where(calls[..., None] < 0, -1, np.stack([calls > 1, calls > 0], axis=-1)).astype(np.int8)
    return dataset.assign(call_genotype=(("variants", "samples", "ploidy"), alleles))


def draw_phenotypes(rng, calls):
    """Rows in sample order. Variant 0 interacts with `activity` and `smoker`, variant 1 has a main effect."""
    n = calls.shape[1]
    table = pd.DataFrame(
        {
            "IID": [f"s{i}" for i in range(n)],
            "age": rng.uniform(40, 70, n),
            "sex": rng.integers(0, 2, n),
            "pc1": rng.standard_normal(n),
            "activity": rng.gamma(4, 2, n),
            "smoker": (rng.random(n) < 0.3).astype(int),
        }
    )
    first, second = np.maximum(calls[:2], 0)
    mean = (
        0.02 * table.age
        + 0.3 * table.pc1
        + 0.5 * second
        + first * (0.1 * table.activity + 0.6 * table.smoker)
    )
    table["bmi"] = 25 + mean + rng.exponential(size=n) * (1 + 0.5 * table.smoker)
    table["disease"] = (mean - mean.mean() + rng.logistic(size=n) > 1.2).astype(int)
    return table


def shuffled(table, seed=0):
    return table.sample(frac=1, random_state=seed).reset_index(drop=True)
