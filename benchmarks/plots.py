"""Time the figures and the report on a store of 20 million variants: `python -m benchmarks.plots`."""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np

import dgxe
from benchmarks.__main__ import measure

_JOBS = ("manhattan", "qq", "two_step_bins", "report")
_TESTS = ["marginal", "interaction", "joint"]
_VARIABLES = ("status", "effect_allele_frequency", "neg_log10_p", "screen_neg_log10_p")
_TASK_ROWS, _HIT_SPACING, _SPACING = 65_536, 20_011, 140


def null_block(rows: slice, n_variants: int) -> dict[str, np.ndarray]:
    """Uniform p-values on 22 chromosomes, with a hit in every 20,011 variants."""
    rng, row = np.random.default_rng(rows.start), np.arange(rows.start, rows.stop)
    strength = -np.log10(rng.random((len(row), 1, len(_TESTS))))
    strength[row % _HIT_SPACING == 0] += 8
    chromosome, position = np.divmod(row, -(-n_variants // 22))
    return {
        "chromosome": (chromosome + 1).astype(str).astype(object),
        "base_pair_location": _SPACING * position + 1,
        "variant_id": np.array([f"rs{number}" for number in row], object),
        "effect_allele": np.full(len(row), "A", object),
        "other_allele": np.full(len(row), "G", object),
        "status": np.full((len(row), 1), "ok", object),
        "effect_allele_frequency": np.exp(rng.uniform(np.log(1e-3), np.log(0.5), (len(row), 1))),
        "neg_log10_p": strength,
        "screen_neg_log10_p": strength[:, :, :1],
    }


def write_store(store: Path, n_variants: int) -> None:
    """Through the scan's own writer, so that it has a scan's chunks."""
    from dgxe.engine import Compute, Layout, Output, scan_rows
    from dgxe.schema import VARIANT_LABELS, VARIANT_VARIABLES

    variables = {name: VARIANT_VARIABLES[name] for name in (*VARIANT_LABELS, *_VARIABLES)}
    coords = {"traits": ["y"], "tests": _TESTS, "screens": ["marginal"]}
    layout = Layout("variants", n_variants, variables, coords, {"kind": "variants", "fingerprint": "plots"})
    compute = Compute(threads=1, progress=False)
    scan_rows(null_block, lambda rows: (rows, n_variants), layout, _TASK_ROWS, Output(store), compute, None)


def draw(job: str, store: Path) -> None:
    """Print the process's CPU seconds, and the number of points that are drawn above p = 1e-8."""
    results, out, hits = dgxe.open_results(store), store.with_name(job), "-"
    if job in ("two_step_bins", "report"):
        results = dgxe.two_step(results)
    if job == "report":
        dgxe.write_report(out.with_suffix(".html"), variants=results, overwrite=True)
    else:
        ax = getattr(dgxe.plot, job)(results)
        ax.figure.savefig(out.with_suffix(".png"), dpi=300)
        hits = sum(np.sum(line.get_ydata() >= 8) for line in ax.lines if line.get_linestyle() == "None")
    print(sum(resource.getrusage(resource.RUSAGE_SELF)[:2]), hits)


def time_jobs(jobs: list[str], n_variants: int, folder: Path) -> None:
    command = sys.executable, "-m", "benchmarks.plots", "--variants", n_variants, "--folder", folder, "--step"
    measure(*command, "write")
    print(f"{n_variants:,} variants, {-(-n_variants // _HIT_SPACING):,} planted hits.")
    print("The bin plot and the report include two_step.\n")
    print("| Whole process | s | CPU s | Peak GB | Hits drawn |\n" + "|---" * 5 + "|")
    for job in jobs:
        run = measure(*command, job)
        cpu, hits = run.output.split()[-2:]
        print(f"| {job} | {run.seconds:.1f} | {float(cpu):.1f} | {run.gigabytes:.2f} | {hits} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.plots", description=__doc__)
    parser.add_argument("--variants", type=int, default=20_000_000)
    parser.add_argument("--folder", type=Path, help="keep the store and the figures here")
    parser.add_argument("--jobs", nargs="+", choices=_JOBS, default=_JOBS)
    parser.add_argument("--step", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step == "write":
        write_store(options.folder / f"{options.variants}.zarr", options.variants)
    elif options.step:
        draw(options.step, options.folder / f"{options.variants}.zarr")
    else:
        with tempfile.TemporaryDirectory() as temporary:
            time_jobs(options.jobs, options.variants, options.folder or Path(temporary))


if __name__ == "__main__":
    main()
