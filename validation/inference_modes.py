"""The three kinds of inference on one null scan: `python -m validation.inference_modes [SEED]`.

100,000 variants with MAF 0.01 to 0.5; 20,000 people, 10% of them exposed; exponential errors whose variance
the exposure doubles.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import dgxe
from benchmarks.cohort import write_cohort
from validation.cases import CASES

N_SAMPLES, N_VARIANTS = 20_000, 100_000


def main(seed: int = 0) -> None:
    rng, case = np.random.default_rng(seed), CASES["10% exposed"]
    with tempfile.TemporaryDirectory() as folder:
        bed = write_cohort(Path(folder), N_SAMPLES, N_VARIANTS, seed + 1)
        table = pd.read_table(bed.with_name("pheno.tsv")).assign(e=case.draw_exposure(rng, N_SAMPLES))
        table["y"] = case.draw_trait(rng, table["e"].to_numpy(), *np.zeros((2, N_SAMPLES)))
        design = dgxe.make_design(table, traits="y", exposure="e", covariates=["c1", "c2"])
        print("| `--inference` | λ | p < 1e-3 | p < 1e-4 | p < 5e-8 |\n|---|---|---|---|---|")
        for inference in ("classic", "sandwich", "robust"):
            results = dgxe.adjust_pvalues(dgxe.scan_variants(bed, design, inference=inference))
            test = results.sel(traits="y", tests="interaction")
            counts = " | ".join(f"{int((test.neg_log10_p > -np.log10(p)).sum())}" for p in (1e-3, 1e-4, 5e-8))
            print(f"| `{inference}` | {test.genomic_inflation.item():.2f} | {counts} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
