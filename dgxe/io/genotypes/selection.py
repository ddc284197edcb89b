"""Choosing variants by ID, chromosome and region, from their labels alone."""

import logging
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from dgxe.errors import DgxeError
from dgxe.io.contigs import canonical_contig
from dgxe.io.genotypes.rows import label_batches
from dgxe.io.genotypes.source import Label
from dgxe.io.lists import read_id_list

log = logging.getLogger("dgxe")

Extract = str | os.PathLike | Iterable[str] | None
Chromosomes = str | int | Iterable[str | int] | None
Regions = str | Iterable[str] | None
Span = tuple[int, int]

_REGION = re.compile(r"(.+):(\d[\d,_]*)(?:-(\d[\d,_]*))?")
_CHROMOSOME_RANGE = re.compile(r"(?:chr)?(\d{1,3})-(?:chr)?(\d{1,3})", re.IGNORECASE)
_WHOLE = (-(2**40), 2**40)


@dataclass(frozen=True)
class Places:
    """Chromosomes and regions as the user wrote them. A variant must meet both; None allows all."""

    chromosomes: list[str] | None = None
    regions: list[str] | None = None

    @classmethod
    def of(cls, chromosomes: Chromosomes, regions: Regions) -> Self:
        return cls(_as_list(chromosomes), _as_list(regions))

    def __bool__(self) -> bool:
        return self.chromosomes is not None or self.regions is not None

    def spans(self, contig: str) -> list[Span]:
        """Ascending, disjoint and closed."""
        name = canonical_contig(contig)
        if self.chromosomes is not None and not any(name in names for names in self.named.values()):
            return []
        return [_WHOLE] if self.regions is None else self._merged_regions.get(name, [])

    @cached_property
    def named(self) -> dict[str, set[str]]:
        """The chromosomes that each item, such as chrX or 1-22, stands for."""
        named = {}
        for item in (item.strip() for listed in self.chromosomes or () for item in listed.split(",")):
            ends = _CHROMOSOME_RANGE.fullmatch(item)
            named[item] = {*map(canonical_contig, range(int(ends[1]), int(ends[2]) + 1) if ends else [item])}
        return named

    @cached_property
    def _merged_regions(self) -> dict[str, list[Span]]:
        merged: dict[str, list[Span]] = {}
        for name, start, end in sorted(map(_region, self.regions or ())):
            spans = merged.setdefault(name, [])
            if spans and start <= spans[-1][1]:
                start, end = spans[-1][0], max(end, spans.pop()[1])
            spans.append((start, end))
        return merged


def chosen_rows(
    label: Callable[[Label, Any], np.ndarray],
    n_variants: int,
    contigs: list[str],
    extract: Extract,
    places: Places,
) -> np.ndarray:
    present = set(map(canonical_contig, contigs))
    for item in (item for item, names in places.named.items() if not names & present):
        log.warning(f"The genotypes have no chromosome {item}.")
    spans = [places.spans(name) for name in contigs]
    allowed = np.array([*map(bool, spans)])
    ids = None if extract is None else _ids(extract)
    found, chosen = np.zeros(0 if ids is None else len(ids), bool), []
    for batch in label_batches(n_variants):
        contig = label("contig", batch)
        keep = np.flatnonzero(allowed[contig])
        if places.regions is not None and len(keep):
            keep = keep[_inside(spans, contig[keep], label("position", batch.start + keep))]
        if ids is not None and len(keep):
            listed_at = ids.get_indexer(pd.Index(label("variant_id", batch.start + keep), dtype=object))
            found[listed_at[listed_at >= 0]] = True
            keep = keep[listed_at >= 0]
        chosen.append(batch.start + keep)
    rows = np.concatenate(chosen)
    if not len(rows):
        raise DgxeError(
            "No variant is left after --extract, --chr and --region. The genotypes have chromosomes "
            f"{', '.join(contigs[:30])} and IDs such as {', '.join(label('variant_id', slice(3)))}. "
            "Check the spelling and the genome build."
        )
    log.info(f"Selected {len(rows):,} variants.")
    if ids is not None and not found.all():
        log.warning(
            f"{(~found).sum():,} of the {len(ids):,} IDs to extract match no selected variant, "
            f"such as {ids[~found][0]}."
        )
    return rows


def _as_list(values: Any) -> list[str] | None:
    if values is None:
        return None
    return [str(value).strip() for value in ([values] if np.isscalar(values) else values)]


def _region(text: str) -> tuple[str, int, int]:
    if match := _REGION.fullmatch(text):
        start, end = (int(re.sub("[,_]", "", number)) for number in (match[2], match[3] or match[2]))
        if start <= end:
            return canonical_contig(match[1]), start, min(end, _WHOLE[1])
    raise DgxeError(f"Cannot read the region {text!r}. Write it as chromosome:start-end, such as 1:100-200.")


def _inside(spans: list[list[Span]], contig: np.ndarray, position: np.ndarray) -> np.ndarray:
    inside = np.zeros(len(position), bool)
    for code in np.unique(contig):
        here, (starts, ends) = contig == code, np.array(spans[code]).T
        inside[here] = starts.searchsorted(position[here], "right") > ends.searchsorted(position[here])
    return inside


def _ids(extract: str | os.PathLike | Iterable[str]) -> pd.Index:
    if isinstance(extract, str | os.PathLike):
        extract = [field for line in read_id_list(extract) for field in line]
    return pd.Index([str(name) for name in extract], dtype=object).unique()
