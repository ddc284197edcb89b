"""Genes from GTF and GFF3 annotations."""

import re
from collections import Counter
from collections.abc import Iterator
from urllib.parse import unquote

from dgxe.errors import DgxeError
from dgxe.io.gene_ranges import Gene, checked_range, position
from dgxe.io.text import Lines, split_fields

# GTF's `key "value";` and GFF3's `key=value;`. A spreadsheet doubles the quotes.
_ATTRIBUTE = re.compile(r'(\w+)(?:=([^;]*)| +"+([^"]*)"+| +([^\s;"]+))')
_SYMBOL_KEYS = ("gene_name", "Name", "gene")
_ACCESSION_KEYS = ("gene_id", "ID")
_TYPE_KEYS = ("gene_type", "gene_biotype", "biotype")

_Typed = tuple[Gene, str | None]


def is_annotation(line: str) -> bool:
    fields = _fields(line)
    return len(fields) == 9 and position(fields[2]) is None and None not in map(position, fields[3:5])


def read_annotation(lines: Lines, name: str, types: list[str]) -> list[Gene]:
    """The genes of these types, or all. A GTF without gene lines gives the span of each gene's features."""
    genes: list[_Typed] = []
    spans: dict[tuple[str, str], _Typed] = {}
    chromosomes = {}
    for place, fields in _features(lines, name, genes):
        attributes = {key: unquote(a or b or c).strip('" ') for key, a, b, c in _ATTRIBUTE.findall(fields[8])}
        if fields[2] == "region":  # RefSeq names contigs by accession, and says here which chromosome each is
            if attributes.get("genome") in ("chromosome", "mitochondrion"):
                chromosomes[fields[0]] = attributes.get("chromosome", attributes.get("Name", fields[0]))
        elif _is_gene(fields[2]):
            genes.append(_gene(fields, attributes, place))
        elif "gene_id" in attributes:
            gene, kind = _gene(fields, attributes, place)
            earlier = spans.get(key := (gene.chromosome, attributes["gene_id"]), (gene, kind))[0]
            spans[key] = (
                gene._replace(start=min(gene.start, earlier.start), end=max(gene.end, earlier.end)),
                kind,
            )
    typed = genes or list(spans.values())
    _check_types(types, Counter(kind for _, kind in typed if kind), name)
    return [
        gene._replace(chromosome=chromosomes.get(gene.chromosome, gene.chromosome))
        for gene, kind in typed
        if not types or kind in types
    ]


def _fields(line: str) -> list[str]:
    if line.startswith('"'):
        return split_fields(line, "\t")[:9]
    return line.split("\t", 8) if "\t" in line else line.split(maxsplit=8)


def _is_gene(feature: str) -> bool:
    return f"_{feature.strip().lower()}".endswith(("_gene", "pseudogene"))


def _features(lines: Lines, name: str, genes: list[_Typed]) -> Iterator[tuple[str, list[str]]]:
    """Once there are `genes`, the exons and transcripts that fill most of a file are passed over."""
    started = False
    for number, line in lines:
        if line.startswith(">"):  # GFF3 may end in sequences
            return
        if not (started := started or any(position(field) is not None for field in _fields(line)[3:5])):
            continue  # a title or a header
        if len(fields := _fields(line)) < 9:
            raise DgxeError(
                f"{name}, line {number} has {len(fields)} of the 9 tab-separated fields of GTF and GFF3. "
                "Check that the file is whole"
            )
        if not genes or _is_gene(fields[2]) or fields[2] == "region":
            yield f"{name}, line {number}", [field.strip() for field in fields]


def _gene(fields: list[str], attributes: dict[str, str], place: str) -> _Typed:
    symbol, accession, kind = (
        next((attributes[key] for key in keys if attributes.get(key)), None)
        for keys in (_SYMBOL_KEYS, _ACCESSION_KEYS, _TYPE_KEYS)
    )
    if not (symbol := symbol or accession):
        raise DgxeError(f"{place}: the gene has no name. Give it a gene_id, gene_name, ID or Name attribute")
    return Gene(fields[0], *checked_range(fields[3], fields[4], place), None, symbol, accession), kind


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
