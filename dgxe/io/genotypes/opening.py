"""From paths, URLs and Datasets to genotypes."""

import glob
import logging
import os
import re
from collections.abc import Sequence
from typing import Any, Literal

import xarray as xr

from dgxe.errors import DgxeError
from dgxe.io.genotypes.files import File
from dgxe.io.genotypes.genotypes import Genotypes
from dgxe.io.genotypes.selection import Chromosomes, Extract, Places, Regions
from dgxe.io.genotypes.source import Source
from dgxe.io.genotypes.store import Store
from dgxe.io.storage import Folder, locate, with_retries
from dgxe.io.text import FilePath

GenotypeInput = xr.Dataset | Genotypes | dict | FilePath | Sequence[xr.Dataset | FilePath]
Field = Literal["GT", "DS"]
AlleleOrder = Literal["ref-first", "ref-last"]

log = logging.getLogger("dgxe")

_VCF_SUFFIXES = (".vcf", ".vcf.gz", ".vcf.bgz", ".bcf")
_SUFFIXES = (".bed", ".pgen", ".bgen", *_VCF_SUFFIXES)


def open_genotypes(
    source: GenotypeInput,
    *,
    sample: FilePath | Sequence[FilePath] | None = None,
    bgen_alleles: AlleleOrder = "ref-first",
    field: Field | None = None,
    extract: Extract = None,
    chromosomes: Chromosomes = None,
    regions: Regions = None,
) -> xr.Dataset:
    """Open genotypes as a lazy sgkit Dataset, which may be subset, reordered or edited before a scan.

    source: a Zarr store, a .bed, .pgen, .bgen, VCF or BCF file, or a list or pattern of paths or URLs.
    sample: the .sample file of the BGEN files, or one for each. By default it lies beside the .bgen.
    bgen_alleles: with "ref-first" a BGEN's second allele is the effect allele, and with "ref-last" its first.
    field: "GT" for hard calls or "DS" for dosages. By default, dosages wherever there are any.
    extract, chromosomes, regions: only these variants, as in a scan. An indexed VCF is then read in part.
    """
    from dgxe.io.genotypes.as_dataset import as_dataset

    selection: dict[str, Any] = {"extract": extract, "chromosomes": chromosomes, "regions": regions}
    if not isinstance(source, dict | Genotypes) and all(value is None for value in selection.values()):
        found = _find_all(source)
        if len(found) == 1 and not isinstance(found[0], File):
            _sample_files(found, sample)
            return _lazy_dataset(found[0], field)
    return as_dataset(
        as_genotypes(source, sample=sample, bgen_alleles=bgen_alleles, field=field, **selection)
    )


def as_genotypes(
    source: GenotypeInput,
    *,
    sample: FilePath | Sequence[FilePath] | None = None,
    bgen_alleles: AlleleOrder = "ref-first",
    field: Field | None = None,
    extract: Extract = None,
    chromosomes: Chromosomes = None,
    regions: Regions = None,
) -> Genotypes:
    """What the analyses read, from a Dataset or from anything that `open_genotypes` takes."""
    places = Places.of(chromosomes, regions)
    if isinstance(source, dict):  # a `Genotypes.source`, which opens with at least its selection
        earlier = source.get("selection", {})
        needed = places or Places.of(earlier.get("chromosomes"), earlier.get("regions"))
        found = _find_all(source["paths"])
        source = _open_all(found, source["sample"], source["bgen_alleles"], source["field"], needed)
    elif not isinstance(source, Genotypes):
        source = _open_all(_find_all(source), sample, bgen_alleles, field, places)
    return source.select(extract=extract, chromosomes=places.chromosomes, regions=places.regions)


def _lazy_dataset(source: Store | xr.Dataset, field: Field | None) -> xr.Dataset:
    from dgxe.io.genotypes.dataset import check_variables, unwanted_variables
    from dgxe.io.genotypes.view_array import ViewArray

    if isinstance(source, xr.Dataset):
        return source.drop_vars(unwanted_variables(source.variables, field))
    variables, attrs = source.open()
    check_variables(variables, str(source.folder))
    dataset = xr.Dataset(attrs=attrs)
    for name, (stored, view) in variables.items():
        per_variant = "variants" in stored.dims and name != "variants"
        data = ViewArray.over(view) if per_variant else view.read()
        dataset[name] = xr.Variable(stored.dims, data, stored.attrs)
    return _lazy_dataset(dataset, field)


def _open_all(
    found: list[File | Store | xr.Dataset],
    sample: FilePath | Sequence[FilePath] | None,
    bgen_alleles: AlleleOrder,
    field: Field | None,
    needed: Places,
) -> Genotypes:
    if bgen_alleles not in ("ref-first", "ref-last") or field not in (None, "GT", "DS"):
        raise DgxeError('bgen_alleles must be "ref-first" or "ref-last", and field "GT" or "DS".')
    samples = _sample_files(found, sample)
    sources = [
        _open(item, own, bgen_alleles, field, needed) for item, own in zip(found, samples, strict=True)
    ]
    origin: dict[str, Any] | None = {
        "paths": [*map(str, _paths(found))],
        "sample": [str(file) for file in samples if file is not None],
        "bgen_alleles": bgen_alleles,
        "field": field,
    }
    if any(isinstance(item, xr.Dataset) for item in found):
        origin = getattr(sources[0], "origin", None) if len(sources) == 1 else None
    genotypes = Genotypes(sources, origin).without_withdrawn()
    if n_withdrawn := max(part.samples.n_withdrawn for part in genotypes.parts):
        log.info(f"Left out {n_withdrawn:,} genotyped samples with negative IDs (withdrawn).")
    return genotypes


def _paths(found: list[File | Store | xr.Dataset]) -> list[File | Folder]:
    stored = (item for item in found if not isinstance(item, xr.Dataset))
    return [item.folder if isinstance(item, Store) else item for item in stored]


def _open(
    item: File | Store | xr.Dataset,
    sample: File | None,
    alleles: AlleleOrder,
    field: Field | None,
    needed: Places,
) -> Source:
    """Each format's libraries are imported only when it is met."""
    if not isinstance(item, File):
        from dgxe.io.genotypes.dataset import dataset_source, store_source

        return store_source(item, field) if isinstance(item, Store) else dataset_source(item, field)
    if item.url.endswith(".bed"):
        from dgxe.io.genotypes.bed import Bed

        return Bed(item)
    if item.url.endswith(".pgen"):
        from dgxe.io.genotypes.pgen import Pgen

        return Pgen(item, hard_calls=field == "GT")
    if item.url.endswith(".bgen"):
        from dgxe.io.genotypes.bgen import Bgen

        return Bgen(item, sample, ref_last=alleles == "ref-last", hard_calls=field == "GT")
    from dgxe.io.genotypes.vcf_regions import open_vcf

    return open_vcf(item, field, needed)


def _sample_files(found: list, sample: FilePath | Sequence[FilePath] | None) -> list[File | None]:
    is_bgen = [isinstance(item, File) and item.url.endswith(".bgen") for item in found]
    files = [File.at(path) for path in ([sample] if isinstance(sample, str | os.PathLike) else sample or [])]
    if files and (not any(is_bgen) or len(files) not in (1, sum(is_bgen))):
        raise DgxeError(
            f"There are {len(files)} .sample files for {sum(is_bgen)} BGEN files. "
            "Give one for all of them, or one for each in the same order."
        )
    for file in files:
        if not file.exists():
            raise DgxeError(f"{file} does not exist. Check the path of the .sample file.")
    remaining = iter(files * sum(is_bgen))
    return [next(remaining, None) if bgen else None for bgen in is_bgen]


def _find_all(
    source: xr.Dataset | FilePath | Sequence[xr.Dataset | FilePath],
) -> list[File | Store | xr.Dataset]:
    items = [source] if isinstance(source, xr.Dataset | str | os.PathLike) else list(source)
    if not items or not all(isinstance(item, xr.Dataset | str | os.PathLike) for item in items):
        raise DgxeError("Genotypes are an sgkit Dataset, the path of a store or file, or a list of those.")
    found = [one for item in items for one in ([item] if isinstance(item, xr.Dataset) else _find(item))]
    paths = _paths(found)
    if repeated := [path for at, path in enumerate(paths) if path in paths[:at]]:
        raise DgxeError(f"{repeated[0]} is given twice, which would test its variants twice. Give it once.")
    return found


def _find(path: FilePath) -> list[File | Store]:
    """A file, a store, a PLINK prefix, or a pattern, whose matches come in the order chr2, chr10."""
    file = File.at(path)
    if file.url.endswith(_SUFFIXES) and file.exists():
        return [file]
    fs, inner = locate(file.url)
    if glob.has_magic(inner) and not with_retries(fs.exists, inner):
        matches = sorted(with_retries(fs.glob, inner), key=_natural_order)
        if found := [
            one for match in matches for one in _find(match if file.local else fs.unstrip_protocol(match))
        ]:
            return found
    elif (store := Store(Folder.at(file.url))).exists():
        return [store]
    completed = [File(file.url + suffix) for suffix in _SUFFIXES]
    if len(completed := [candidate for candidate in completed if candidate.exists()]) == 1:
        return [*completed]
    if completed:
        raise DgxeError(f"{file} could be {' or '.join(map(str, completed))}. Give the whole name.")
    if file.exists():
        raise DgxeError(
            f"{file} is not a genotype file. Give a Zarr store, or a {', '.join(_SUFFIXES)} file."
        )
    if with_retries(fs.exists, inner):
        raise DgxeError(f"{file} is not a Zarr store, or is incomplete. Run its import again to finish it.")
    raise DgxeError(f"{file} does not exist. Check the path of the genotypes.")


def _natural_order(path: str) -> list[str | int]:
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path)]
