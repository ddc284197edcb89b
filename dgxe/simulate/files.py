"""Simulated people and variants, written as the files that a study starts from."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from dgxe.stats.blocks import Block

_BED_MAGIC = b"\x6c\x1b\x01"


def sample_ids(n_samples: int) -> list[str]:
    return [f"P{number:06d}" for number in range(1, n_samples + 1)]


def variant_table(rng: np.random.Generator, n_variants: int, n_chromosomes: int) -> pd.DataFrame:
    """The columns of a .bim, for variants about 5 kb apart on equally long chromosomes."""
    chromosome = 1 + np.arange(n_variants) * n_chromosomes // n_variants
    gaps = pd.Series(rng.integers(500, 9_500, n_variants))
    allele = rng.integers(4, size=n_variants)
    return pd.DataFrame(
        {
            "chromosome": chromosome,
            "variant_id": [f"snp{number}" for number in range(1, n_variants + 1)],
            "centimorgans": 0,
            "position": gaps.groupby(chromosome).cumsum(),
            "effect_allele": np.array(list("ACGT"))[allele],
            "other_allele": np.array(list("GTAC"))[allele],
        }
    )


def write_cohort(folder: Path, blocks: Iterable[Block], variants: pd.DataFrame, people: pd.DataFrame) -> None:
    """cohort.{bed,bim,fam} and pheno.tsv. The index of `people` is each person's column in the blocks."""
    with open(folder / "cohort.bed", "wb") as bed:
        bed.write(_BED_MAGIC)
        for block in blocks:
            bed.write(block.values.tobytes())
    variants.to_csv(folder / "cohort.bim", sep="\t", header=False, index=False)
    ids = people["IID"].sort_index()
    fam = pd.DataFrame({"FID": ids, "IID": ids, "father": 0, "mother": 0, "sex": 0, "phenotype": -9})
    fam.to_csv(folder / "cohort.fam", sep="\t", header=False, index=False)
    people.to_csv(folder / "pheno.tsv", sep="\t", index=False, na_rep="NA")
