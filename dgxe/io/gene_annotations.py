"""Genes from GTF and GFF3 annotations."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from dgxe.errors import DgxeError
from dgxe.io.gene_ranges import Gene, checked_range, position
from dgxe.io.text import Lines, split_fields

log = logging.getLogger("dgxe")

# GTF's `key "value";` and GFF3's `key=value;`. A spreadsheet doubles the quotes.
_ATTRIBUTE = re.compile(r'(\w+)(?:=([^;]*)|\s+"+([^"]*)"+|\s+([^\s;"]+))')
_GENE_ID = re.compile(r'\bgene_id[=\s]+"*([^";]+)')
_PARENT = re.compile(r'Parent=(?:gene:)?([^";,]+)')
_SYMBOL_KEYS = ("gene_name", "Name", "gene")
_ACCESSION_KEYS = ("gene_id", "ID")
_TYPE_KEYS = ("gene_type", "gene_biotype", "biotype")


class _Found(NamedTuple):
    line: int
    gene: Gene
    kind: str | None


def is_annotation(line: str) -> bool:
    fields = _fields(line)
    return len(fields) == 9 and position(fields[2]) is None and None not in map(position, fields[3:5])


def read_annotation(lines: Lines, name: str, types: list[str]) -> list[Gene]:
    """The genes of these types, or all. A gene with no line of its own spans its transcripts and exons."""
    genes: list[_Found] = []
    spans: dict[tuple[str, str], _Found] = {}
    declared, chromosomes = set(), {}
    for number, fields in _features(lines, name):
        feature = fields[2].strip().lower()
        if feature == "region":  # RefSeq names contigs by accession, and says here which chromosome each is
            attributes = _attributes(fields)
            if attributes.get("genome") in ("chromosome", "mitochondrion"):
                chromosomes[fields[0]] = attributes.get("chromosome", attributes.get("Name", fields[0]))
        elif f"_{feature}".endswith(("_gene", "pseudogene")):
            genes.append(_gene(fields, attributes := _attributes(fields), name, number))
            declared |= {attributes.get(key, "").removeprefix("gene:") for key in _ACCESSION_KEYS}
        elif (owner := _owner(feature, fields[8])) and owner not in declared:
            attributes = _attributes(fields) | {"gene_id": owner}
            if "Parent" in attributes:
                attributes.pop("Name", None)  # the transcript's
            _widen(spans, (fields[0], owner), _gene(fields, attributes, name, number))
    orphans = [found for (_, owner), found in spans.items() if owner not in declared]
    if genes and orphans:
        log.warning(
            f"{name}: {len(orphans):,} genes have no gene line, so each spans its other features. "
            f"The first is {orphans[0].gene.symbol}, on line {orphans[0].line}"
        )
    _check_types(types, Counter(found.kind for found in genes + orphans if found.kind), name)
    return [
        gene._replace(chromosome=chromosomes.get(gene.chromosome, gene.chromosome))
        for _, gene, kind in sorted(genes + orphans)
        if not types or kind in types
    ]


def _fields(line: str) -> list[str]:
    if line.startswith('"'):
        return split_fields(line, "\t")[:9]
    return line.split("\t", 8) if "\t" in line else line.split(maxsplit=8)


def _features(lines: Lines, name: str) -> Iterator[tuple[int, list[str]]]:
    started = False
    for number, line in lines:
        if line.startswith(">"):  # GFF3 may end in sequences
            return
        fields = _fields(line)
        if not (started := started or any(position(field.strip()) is not None for field in fields[3:5])):
            continue  # a title or a header
        if len(fields) < 9:
            raise DgxeError(
                f"{name}, line {number} has {len(fields)} of the 9 tab-separated fields of GTF and GFF3. "
                "Check that the file is whole"
            )
        yield number, fields


def _attributes(fields: list[str]) -> dict[str, str]:
    return {key: unquote(a or b or c).strip('" ') for key, a, b, c in _ATTRIBUTE.findall(fields[8])}


def _owner(feature: str, attributes: str) -> str | None:
    """A feature's gene. Exons fill most of a file, so their other attributes are not parsed."""
    if "Parent=" in attributes:
        found = _PARENT.search(attributes) if feature in ("mrna", "transcript") else None
    else:
        found = _GENE_ID.search(attributes)
    return unquote(found[1]).strip() if found else None


def _gene(fields: list[str], attributes: dict[str, str], name: str, line: int) -> _Found:
    place = f"{name}, line {line}"
    symbol, accession, kind = (
        next((attributes[key] for key in keys if attributes.get(key)), None)
        for keys in (_SYMBOL_KEYS, _ACCESSION_KEYS, _TYPE_KEYS)
    )
    if not (symbol := symbol or accession):
        raise DgxeError(f"{place}: the gene has no name. Give it a gene_id, gene_name, ID or Name attribute")
    start, end = checked_range(fields[3].strip(), fields[4].strip(), place)
    return _Found(line, Gene(fields[0], start, end, None, symbol, accession), kind)


def _widen(spans: dict[tuple[str, str], _Found], key: tuple[str, str], feature: _Found) -> None:
    first = spans.get(key, feature)
    start, end = min(first.gene.start, feature.gene.start), max(first.gene.end, feature.gene.end)
    spans[key] = first._replace(gene=first.gene._replace(start=start, end=end))


def _check_types(types: list[str], present: Counter[str], name: str) -> None:
    for kind in types:
        if kind not in present:
            commonest = ", ".join(known for known, _ in present.most_common(8))
            remedy = (
                f"Choose from its types, such as {commonest}"
                if present
                else "It gives no types; ask for none"
            )
            raise DgxeError(f"{name} has no gene of type {kind!r}. {remedy}")
