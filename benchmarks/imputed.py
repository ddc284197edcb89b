"""A BGEN 1.2 file as imputation gives it: 8 bits, zlib, no missing calls, and some that are uncertain."""

import struct
import zlib
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.cohort import draw_maf

_DISTINCT = 1000  # compressing is slow, so this many variants recur
_UNCERTAIN = 0.3  # of the people, as a share of the variant's heterozygosity: a tenth at a typical common one


def write_bgen(stem: Path, n_samples: int, n_variants: int, seed: int, rare: bool) -> None:
    rng = np.random.default_rng(seed)
    maf = draw_maf(rng, min(_DISTINCT, n_variants), rare)
    genotypes = cycle(_genotype_block(rng, n_samples, frequency) for frequency in maf)
    with open(f"{stem}.bgen", "wb") as file:
        file.write(struct.pack("<4I4sI", 20, 20, n_variants, n_samples, b"bgen", 2 << 2 | 1))
        for number in range(n_variants):
            name = f"rs{number}".encode()
            file.write(b"".join(struct.pack("<H", len(text)) + text for text in (name, name, b"1")))
            file.write(struct.pack("<IHIcIc", 1000 * (number + 1), 2, 1, b"G", 1, b"A") + next(genotypes))
    people = "".join(f"s{i} s{i} 0\n" for i in range(n_samples))
    Path(f"{stem}.sample").write_text(f"ID_1 ID_2 missing\n0 0 0\n{people}")


def _genotype_block(rng: np.random.Generator, n_samples: int, maf: float) -> bytes:
    """An uncertain call shares its probability with a neighbouring genotype, most often a little of it."""
    calls = (rng.random((2, n_samples), np.float32) < maf).sum(axis=0)
    chances = (255 * np.eye(3, dtype=np.uint8))[calls]
    uncertain = np.flatnonzero(rng.random(n_samples, np.float32) < _UNCERTAIN * 2 * maf * (1 - maf))
    doubt = np.ceil(127 * rng.random(len(uncertain)) ** 3).astype(np.uint8)
    neighbour = np.where(calls[uncertain] == 1, 2 * (rng.random(len(uncertain)) < maf), 1)
    chances[uncertain, calls[uncertain]] -= doubt
    chances[uncertain, neighbour] += doubt
    data = struct.pack("<IHBB", n_samples, 2, 2, 2) + b"\2" * n_samples + b"\0\10" + chances[:, :2].tobytes()
    packed = zlib.compress(data)
    return struct.pack("<2I", 4 + len(packed), len(data)) + packed
