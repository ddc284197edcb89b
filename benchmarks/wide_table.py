"""Time and peak memory of reading a phenotype table and matching it to the genotyped samples.

python benchmarks/wide_table.py FOLDER                              # 500,000 x 2,000, 4 GB of text
python benchmarks/wide_table.py FOLDER --rows 100000 --columns 15
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

USED = ["trait", "exposure", *(f"covariate{k}" for k in range(12))]
SEPARATORS = {"tab": "\t", "comma": ",", "space": " "}


def write_table(path: Path, rows: int, columns: int, separator: str) -> None:
    """The columns that are used lie on both sides of short, mostly missing ones, as in a biobank extract."""
    rng = np.random.default_rng(0)
    n_unused = columns - 1 - len(USED)
    unused = [rng.choice(["NA", "NA", "1", "2001", "27.351"], n_unused).tolist() for _ in range(100)]
    unused = [[separator.join(cells)] if n_unused else [] for cells in unused]
    with path.open("w") as file:
        print("IID", *USED[:7], *(f"field{k}" for k in range(n_unused)), *USED[7:], sep=separator, file=file)
        for person in rng.permutation(rows):
            values = [f"{value:.6g}" for value in rng.standard_normal(len(USED)).tolist()]
            file.write(separator.join([f"p{person}", *values[:7], *unused[person % 100], *values[7:]]) + "\n")


def measure(path: Path, rows: int) -> None:
    from dgxe.design import make_design
    from dgxe.io.genotypes import Samples

    samples = Samples(np.array([f"p{person}" for person in range(rows)], object), None)
    start = time.process_time()
    design = make_design(path, traits=USED[0], exposure=USED[1], covariates=USED[2:])
    read = time.process_time()
    (cohort,) = design.match(samples)
    matched = time.process_time()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(
        f"{path.stat().st_size / 1e6:,.0f} MB, {len(cohort.columns):,} people: read in {read - start:.2f} "
        f"and matched in {matched - read:.2f} CPU-seconds; peak memory {peak:,.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the table is written, and kept for another run")
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--columns", type=int, default=2_000)
    parser.add_argument("--separator", choices=SEPARATORS, default="tab")
    options = parser.parse_args()
    path = options.folder / f"{options.rows}x{options.columns}-{options.separator}.txt"
    if path.exists():
        measure(path, options.rows)
    else:  # a fresh process then measures, so that writing does not count towards its memory
        options.folder.mkdir(parents=True, exist_ok=True)
        write_table(path.with_suffix(".part"), options.rows, options.columns, SEPARATORS[options.separator])
        path.with_suffix(".part").rename(path)
        subprocess.run([sys.executable, *sys.argv], check=True)


if __name__ == "__main__":
    main()
