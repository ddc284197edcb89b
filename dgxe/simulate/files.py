"""Simulated people and variants, written as the files that a study starts from."""

import os
from collections.abc import Iterable

import numpy as np
import pandas as pd

from dgxe.io.outputs import check_file, write_file
from dgxe.stats.blocks import Block

Folder = str | os.PathLike[str]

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


def claim_cohort(folder: Folder, overwrite: bool, *others: str) -> None:
    """Refuse before any work if the cohort's files, or these others, would replace something."""
    for name in ("cohort.bed", "cohort.bim", "cohort.fam", "pheno.tsv", *others):
        check_file(os.path.join(folder, name), overwrite)


def write_cohort(
    folder: Folder, blocks: Iterable[Block], variants: pd.DataFrame, people: pd.DataFrame
) -> None:
    """Write the claimed files. The index of `people` is each person's column in the blocks."""
    with write_file(os.path.join(folder, "cohort.bed"), overwrite=True) as bed:
        bed.write(_BED_MAGIC)
        for block in blocks:
            bed.write(block.values.tobytes())
    ids = people["IID"].sort_index()
    fam = pd.DataFrame({"FID": ids, "IID": ids, "father": 0, "mother": 0, "sex": 0, "phenotype": -9})
    write_table(folder, "cohort.bim", variants)
    write_table(folder, "cohort.fam", fam)
    write_table(folder, "pheno.tsv", people, header=True)


def write_table(folder: Folder, name: str, table: pd.DataFrame, header: bool = False) -> None:
    with write_file(os.path.join(folder, name), overwrite=True) as file:
        table.to_csv(file, sep="\t", header=header, index=False, na_rep="NA")
