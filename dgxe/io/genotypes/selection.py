"""Choosing variants by ID, chromosome and region, from their labels alone."""

import logging
import os
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dgxe.errors import DgxeError
from dgxe.io.contigs import canonical_contig
from dgxe.io.genotypes.rows import batches
from dgxe.io.genotypes.source import Label
from dgxe.io.lists import read_id_list

log = logging.getLogger("dgxe")

_REGION = re.compile(r"(.+):(\d[\d,_]*)(?:-(\d[\d,_]*))?")
_CHROMOSOME_RANGE = re.compile(r"(?:chr)?(\d{1,3})-(?:chr)?(\d{1,3})", re.IGNORECASE)


class Region(NamedTuple):
    chromosome: str
    start: int
    end: int


def chosen_rows(
    label: Callable[[Label, Any], np.ndarray],
    n_variants: int,
    contigs: list[str],
    extract: str | os.PathLike | Iterable[str] | None,
    chromosomes: list[str] | None,
    regions: list[str] | None,
) -> np.ndarray:
    canonical = np.array([canonical_contig(name) for name in contigs], object)
    allowed = np.ones(len(contigs), bool) if chromosomes is None else _allowed(canonical, chromosomes)
    spans = None if regions is None else [_region(text) for text in regions]
    if spans is not None:
        allowed &= np.isin(canonical, [span.chromosome for span in spans])
    ids = None if extract is None else _ids(extract)
    found, chosen = np.zeros(0 if ids is None else len(ids), bool), []
    for batch in batches(n_variants):
        contig = label("contig", batch)
        keep = np.flatnonzero(allowed[contig])
        if spans is not None and len(keep):
            keep = keep[_inside(spans, canonical, contig[keep], label("position", batch.start + keep))]
        if ids is not None and len(keep):
            places = ids.get_indexer(pd.Index(label("variant_id", batch.start + keep), dtype=object))
            found[places[places >= 0]] = True
            keep = keep[places >= 0]
        chosen.append(batch.start + keep)
    rows = np.concatenate(chosen)
    if not len(rows):
        raise DgxeError(
            "No variant is left after --extract, --chr and --region. The genotypes have chromosomes "
            f"{', '.join(contigs[:30])} and IDs such as {', '.join(label('variant_id', slice(3)))}. "
            "Check the spelling and the genome build."
        )
    log.info(f"Selected {len(rows):,} of {n_variants:,} variants.")
    if ids is not None and not found.all():
        log.warning(
            f"{(~found).sum():,} of the {len(ids):,} IDs to extract match no selected variant, "
            f"such as {ids[~found][0]}."
        )
    return rows


def as_list(values: Any) -> list[str] | None:
    if values is None:
        return None
    return [str(value).strip() for value in ([values] if np.isscalar(values) else values)]


def _allowed(canonical: np.ndarray, chromosomes: list[str]) -> np.ndarray:
    wanted = []
    for item in ",".join(chromosomes).split(","):
        span = _CHROMOSOME_RANGE.fullmatch(item.strip())
        names = [*map(canonical_contig, range(int(span[1]), int(span[2]) + 1) if span else [item])]
        if not np.isin(canonical, names).any():
            log.warning(f"The genotypes have no chromosome {item}.")
        wanted += names
    return np.isin(canonical, wanted)


def _region(text: str) -> Region:
    if match := _REGION.fullmatch(text):
        start, end = (int(re.sub("[,_]", "", number)) for number in (match[2], match[3] or match[2]))
        if start <= end:
            return Region(canonical_contig(match[1]), start, end)
    raise DgxeError(f"Cannot read the region {text!r}. Write it as chromosome:start-end, such as 1:100-200.")


def _inside(
    spans: list[Region], canonical: np.ndarray, contig: np.ndarray, position: np.ndarray
) -> np.ndarray:
    inside = np.zeros(len(position), bool)
    for code in np.unique(contig):
        here = contig == code
        starts, ends = np.array([span[1:] for span in spans if span.chromosome == canonical[code]]).T
        begun = np.searchsorted(np.sort(starts), position[here], side="right")
        inside[here] = begun > np.searchsorted(np.sort(ends), position[here])
    return inside


def _ids(extract: str | os.PathLike | Iterable[str]) -> pd.Index:
    if isinstance(extract, str | os.PathLike):
        extract = [field for line in read_id_list(extract) for field in line]
    return pd.Index([str(name) for name in np.asarray(list(extract), object)], dtype=object).unique()
