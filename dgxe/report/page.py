"""Putting the page together."""

import os
from collections.abc import Iterable

import pandas as pd
import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined

from dgxe import __version__
from dgxe.errors import DgxeError
from dgxe.genes import GeneFit
from dgxe.io.outputs import check_file, write_file
from dgxe.report import cohorts, methods, notes, tables
from dgxe.report.closeups import closeup
from dgxe.report.findings import MOST_TRAITS_DRAWN, Findings, gather, leading_test
from dgxe.summary.reading import Results
from dgxe.twostep import clump


def write_report(
    out: str | os.PathLike,
    *,
    variants: xr.Dataset | None = None,
    genes: xr.Dataset | None = None,
    loci: pd.DataFrame | None = None,
    gene_fits: Iterable[GeneFit] = (),
    variant_fits: Iterable[xr.Dataset] = (),
    overwrite: bool = False,
) -> None:
    """Write one HTML file that holds no per-person value and loads nothing from the network.

    Parameters
    ----------
    variants, genes
        Results of either scan or both. Decisions of `two_step` or `adjust_pvalues` are used if present;
        otherwise a variant needs p <= 5e-8, and a gene Bonferroni's 0.05.
    loci
        From `clump`. Without it, hits are gathered into loci by distance alone.
    gene_fits, variant_fits
        From `fit_gene` and `fit_variant`, for the hits that get figures of their own.
    """
    check_file(out, overwrite)
    scans = _scans({"variants": variants, "genes": genes})
    closeups = [*map(closeup, variant_fits), *map(closeup, gene_fits)]
    if loci is not None and not (
        isinstance(loci, pd.DataFrame) and "n_hits" in loci and variants is not None
    ):
        raise DgxeError(
            "loci must be the table that clump made, given with the variants that it was made from."
        )
    if loci is None and variants is not None:
        loci = clump(variants, test=leading_test(scans[0]), r2=0)

    findings = [found for scan in scans for found in gather(scan, loci if scan.kind == "variants" else None)]
    by_trait: dict[str, list[Findings]] = {}
    for found in findings:
        by_trait.setdefault(found.family.trait, []).append(found)
    for fit in closeups:
        by_trait.setdefault(fit.trait, [])

    paragraph = methods.paragraph(scans, loci)
    environment = Environment(
        loader=PackageLoader("dgxe.report", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    page = environment.get_template("report.html").render(
        title=cohorts.title(scans, list(by_trait)),
        overview=tables.overview([found.overview() for trait in by_trait.values() for found in trait]),
        cautions=notes.cautions(scans, findings),
        people=cohorts.people(scans),
        models=cohorts.models(scans),
        by_trait=by_trait,
        closeups=closeups,
        methods=paragraph,
        references=methods.references(paragraph),
        scans=scans,
        reasons=notes.REASONS,
        most_traits_drawn=MOST_TRAITS_DRAWN,
        version=__version__,
    )
    with write_file(out, overwrite) as file:
        file.write(page.encode(errors="backslashreplace"))


def _scans(given: dict[str, xr.Dataset | None]) -> list[Results]:
    scans = {kind: Results(dataset) for kind, dataset in given.items() if dataset is not None}
    if not scans:
        raise DgxeError("A report needs results. Give variants=, genes= or both.")
    for kind, scan in scans.items():
        if scan.kind != kind:
            raise DgxeError(
                f"The results given as {kind}= are those of {scan.kind}. Give them as {scan.kind}=."
            )
    return list(scans.values())
