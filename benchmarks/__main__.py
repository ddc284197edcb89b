"""Time each feature through the command line and the Python API, beside PLINK 2 and, if given, GEM."""

import argparse
import os
import secrets
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.features import COVARIATES, FEATURES, Feature

SIZES = {2_000: 10_000, 100_000: 100_000, 500_000: 20_000}
# PLINK 2 and GEM have threads of their own, and are slower if each of those starts more.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


class Run(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


def measure(*command: object, **variables: str) -> Run:
    """The whole process's wall time and peak resident memory."""
    environment = os.environ | variables | {"PYTHONPATH": str(Path(__file__).resolve().parents[1])}
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{log.read()}")
        return Run(seconds, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6), log.read())


def step(*arguments: object) -> list[float]:
    output = measure(sys.executable, "-m", "benchmarks.steps", *arguments).output
    return [float(word) for word in output.splitlines()[-1].split()] if output else []


@cache
def plink2_seconds(source: Path, trait: str, threads: int) -> float:
    files = {
        ".bed": ["--bfile", source.with_suffix("")],
        ".bgen": ["--bgen", source, "ref-first", "--sample", source.with_suffix(".sample")],
        ".bcf": ["--bcf", source, "--double-id"],
    }[source.suffix]
    return measure(
        *("plink2", *files),
        *("--pheno", "pheno.tsv", "--pheno-name", trait, "--1"),
        *("--covar", "pheno.tsv", "--covar-name", "e", *COVARIATES),
        *("--glm", "interaction", "--parameters", "1-15", "--threads", threads, "--out", "plink2"),
        **ONE_BLAS_THREAD,
    ).seconds


@cache
def gem_seconds(gem: Path, source: Path, trait: str, threads: int) -> float:
    stem = source.with_suffix("")
    files = ["--bfile", stem] if source.suffix == ".bed" else ["--bgen", source, "--sample", f"{stem}.sample"]
    return measure(
        *(gem, *files, "--pheno-file", "pheno.tsv", "--delim", "\\t", "--sampleid-name", "IID"),
        *("--pheno-name", trait, "--exposure-names", "e", "--covar-names", *COVARIATES),
        *("--robust", 1, "--maf", 0, "--threads", threads, "--out", "gem.out"),
        **ONE_BLAS_THREAD,
    ).seconds


def time_feature(name: str, feature: Feature, options: argparse.Namespace, blas_rate: float) -> list[str]:
    """The cells of one row. Timings are the best of the repeats, so that none includes compiling."""
    command = sys.executable, "-m", "dgxe", *feature.arguments(options.threads)
    api, operations = step("time_call", name, options.threads)
    if feature.command == "plots":
        return ["", f"{api:.1f}", "", "", "", "", ""]
    run = min(measure(*command) for _ in range(options.repeats))
    share = f"{operations / run.seconds / blas_rate:.0%}" if operations else ""
    cells = [f"{run.seconds:.1f}", f"{api:.1f}", f"{run.gigabytes:.2f}", share]
    if feature.reference is None:
        return [*cells, "", "", ""]
    job = Path(feature.reference).resolve(), feature.traits[0], options.threads
    plink2 = plink2_seconds(*job)
    with_gem = options.gem and feature.command == "scan" and job[0].suffix != ".bcf"
    gem = f"{gem_seconds(options.gem, *job) / run.seconds:.1f}" if with_gem else ""
    return [*cells, f"{plink2:.1f}", f"{plink2 / run.seconds:.1f}", gem]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--samples", type=int, nargs="+", default=list(SIZES))
    parser.add_argument("--variants", type=int, help=f"by default {SIZES}")
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES), metavar="NAME")
    parser.add_argument("--gem", type=lambda path: Path(path).resolve(), help="a GEM executable")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=2, help="of each dgxe command; the fastest counts")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9))
    options = parser.parse_args()

    (blas_rate,) = step("blas_rate", options.threads)
    help_seconds = min(measure(sys.executable, "-m", "dgxe", "--help").seconds for _ in range(3))
    print(f"Seed {options.seed}, {options.threads} threads, float32 BLAS at {blas_rate / 1e9:.0f} GFLOP/s.")
    print(f"`dgxe --help` takes {help_seconds:.2f} s.")
    needed = {FEATURES[name].source for name in options.features}
    names = [name for name, feature in FEATURES.items() if name in options.features or feature.out in needed]
    for n_samples in options.samples:
        n_variants = options.variants or SIZES.get(n_samples, 10_000)
        print(f"\n{n_samples:,} samples x {n_variants:,} variants\n")
        print("| Feature | CLI, s | API, s | Peak GB | Of BLAS rate | PLINK 2, s | x PLINK 2 | x GEM |")
        print("|---" * 8 + "|")
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            for name in names:
                kind = Path(FEATURES[name].source).parent
                if not kind.exists():
                    step("write_input", kind, n_samples, n_variants, options.seed)
                print(
                    "|",
                    " | ".join([name, *time_feature(name, FEATURES[name], options, blas_rate)]),
                    "|",
                    flush=True,
                )
            os.chdir(tempfile.gettempdir())


if __name__ == "__main__":
    main()
