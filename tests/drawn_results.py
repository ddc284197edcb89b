"""Results for testing tables and figures: some made up, and a small real study."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import xarray as xr

import dgxe
from tests.cohorts import as_dataset, draw_calls, draw_phenotypes, shuffled

# Names that are markup to Matplotlib or to a browser.
TRAIT, EXPOSURE, GENE, VARIANT = r"$\no$<b>y</b>", "_$a^$ & <i>e", r"<img src=x>$\g$", "$_$<u>rs0"


def made_up(neg_log10_p, chromosome="1", position=None, frequency=0.3, screen=0.0):
    """`neg_log10_p` is (variants[, traits]) and is the interaction's. The marginal test has half of it."""
    strength = np.asarray(neg_log10_p, float).reshape(len(neg_log10_p), -1)
    n, by_trait = len(strength), ("variants", "traits")

    def table(values):
        return np.broadcast_to(np.reshape(values, (-1, 1)), strength.shape)

    return xr.Dataset(
        {
            "chromosome": ("variants", np.broadcast_to(np.asarray(chromosome, object), n)),
            "base_pair_location": ("variants", 1000 * np.arange(1, n + 1) if position is None else position),
            "variant_id": ("variants", np.array([f"rs{row}" for row in range(n)], object)),
            "effect_allele": ("variants", np.full(n, "A", object)),
            "other_allele": ("variants", np.full(n, "G", object)),
            "effect_allele_frequency": (by_trait, table(frequency)),
            "status": (by_trait, np.where(np.isnan(strength), "low_mac", "ok").astype(object)),
            "neg_log10_p": ((*by_trait, "tests"), np.stack([strength / 2, strength], axis=-1)),
            "screen_neg_log10_p": ((*by_trait, "screens"), table(screen)[..., None]),
        },
        {
            "traits": [f"y{i}" for i in range(strength.shape[1])],
            "tests": ["marginal", "interaction"],
            "screens": ["marginal"],
        },
    )


def null(rng, *shape):
    return -np.log10(rng.random(shape))


@cache
def small_study():
    """Two traits, of which TRAIT has an interaction at VARIANT, in GENE."""
    rng = np.random.default_rng(5)
    calls = draw_calls(rng, 60, 1500, frequencies=(0.2, 0.8))
    calls[59] = 0
    table = draw_phenotypes(rng, calls).rename(columns={"bmi": TRAIT, "activity": EXPOSURE})
    table["IID"] = "person-" + table["IID"]
    table.loc[:6, "age"] = np.nan
    table["diet"] = rng.choice(["$a$", "_b", "<c>"], len(table))
    genotypes = as_dataset(calls, np.repeat([0, 1], 30)).assign(
        sample_id=("samples", table["IID"].to_numpy(object))
    )
    genotypes["variant_id"] = ("variants", [VARIANT, *genotypes["variant_id"].values[1:]])
    ranges = {
        "chromosome": ["1", "1", "2", "9"],
        "start": [1, 9000, 31000, 1],
        "end": [4000, 14000, 36000, 99],
    }
    gene_table = pd.DataFrame({"gene_id": [GENE, "B", "C", "elsewhere"], **ranges, "variant_ids": None})

    def design(exposure=EXPOSURE, traits=(TRAIT, "disease"), **options):
        return dgxe.make_design(
            shuffled(table), traits=traits, exposure=exposure, covariates=["age", "sex"], **options
        )

    compute = {"threads": 1, "progress": False}
    return SimpleNamespace(
        table=table,
        genotypes=genotypes,
        gene_table=gene_table,
        design=design,
        variants=dgxe.scan_variants(genotypes, design(), **compute),
        genes=dgxe.scan_genes(genotypes, design(), gene_table, **compute),
        gene_fit=dgxe.fit_gene(genotypes, design(), gene_table, GENE, trait=TRAIT),
        variant_fit=dgxe.fit_variant(genotypes, design(), VARIANT, trait=TRAIT),
    )
