"""A whole study in one call: both scans, two-step testing, tables and the report."""

import json
import logging
import os
from inspect import signature
from typing import Any, get_args

import pandas as pd
import xarray as xr

from dgxe.correction import adjust_pvalues
from dgxe.design import Design, make_design
from dgxe.errors import DgxeError
from dgxe.genes import GeneFit, fit_gene, scan_genes
from dgxe.io.export import export_results, export_table
from dgxe.io.gene_sets import read_genes
from dgxe.io.genotypes import GenotypeInput, Genotypes, as_genotypes
from dgxe.io.outputs import check_file, write_file
from dgxe.io.storage import redact
from dgxe.report import write_report
from dgxe.scanning import check_choice
from dgxe.schema import Screen
from dgxe.simulate import demo_cohort
from dgxe.stats.thresholds import Method
from dgxe.twostep import clump, two_step
from dgxe.variants import effects_by_stratum, fit_variant, scan_variants
from dgxe.variants.scan import checked_model

log = logging.getLogger("dgxe")

_FILES = ("variants.tsv.gz", "hits.tsv", "loci.tsv", "strata.tsv", "genes.tsv", "study.json", "report.html")
_HITS_DRAWN = 3


def run_study(
    genotypes: GenotypeInput,
    design: Design,
    out: str | os.PathLike = "study",
    *,
    genes: pd.DataFrame | None = None,
    screen: Screen = "marginal",
    method: Method = "blended",
    overwrite: bool = False,
    **options: Any,
) -> dict[str, xr.Dataset]:
    """Scan variants, and genes if given, into the folder `out`, and write tables and report.html there.

    `screen` and `method` are those of `two_step`. Other options go to whichever of `scan_variants` and
    `scan_genes` takes them. Running it again after an interruption resumes the scans.

    Returns the results under "variants" (with two-step decisions) and "genes" (Bonferroni-adjusted).
    """
    check_choice("screen", screen, get_args(Screen))
    check_choice("method", method, get_args(Method))
    if not design.describe()["exposures"]:
        raise DgxeError("A study needs an exposure (--exposure). For a scan without one, use `dgxe scan`.")
    asked = options.get("screens", ())
    options["screens"] = [screen, *([asked] if isinstance(asked, str) else asked)]
    if unknown := options.keys() - _taken_by(scan_variants, options) - _taken_by(scan_genes, options).keys():
        raise DgxeError(f"Neither scan has the option {', '.join(sorted(unknown))}.")
    variant_options = _taken_by(scan_variants, options)
    # A bad option of the variant scan is refused now, and not after the gene scan.
    defaults = scan_variants.__kwdefaults__ or {}
    checked_model(design, **_taken_by(checked_model, defaults | variant_options))

    def path(name: str) -> str:
        return f"{os.fspath(out).rstrip('/')}/{name}"

    for name in _FILES:
        check_file(path(name), overwrite)
    source = as_genotypes(genotypes, chromosomes=options.get("chromosomes"), regions=options.get("regions"))
    results = {}
    if genes is not None:  # first, as it is shorter and has more ways to refuse its input
        gene_options = _taken_by(scan_genes, options)
        results["genes"] = scan_genes(
            source, design, genes, out=path("genes.zarr"), overwrite=overwrite, **gene_options
        )
    scanned = scan_variants(source, design, out=path("variants.zarr"), overwrite=overwrite, **variant_options)
    if options.get("dry_run"):
        return results | {"variants": scanned}

    compute = {name: options[name] for name in ("threads", "scheduler", "progress") if name in options}
    variants = results["variants"] = two_step(
        scanned, screen=screen, method=method, genotypes=source, **compute
    )
    loci = clump(variants, source, genes, **compute)
    model = _taken_by(effects_by_stratum, options)
    strata = effects_by_stratum(source, design, loci, **model)
    top_loci = loci.sort_values("neg_log10_p", ascending=False).head(_HITS_DRAWN)
    variant_fits = [fit_variant(source, design, locus, **model) for _, locus in top_loci.iterrows()]
    gene_fits = []
    if genes is not None:
        results["genes"] = adjust_pvalues(results["genes"])
        selected = source.select(**_taken_by(source.select, options))
        gene_fits = _fit_top_genes(selected, design, genes, results["genes"])

    # Tables come last and the longest first, so that an interrupted run seldom leaves one in its rerun's way.
    export_results(variants, path("variants.tsv.gz"), overwrite=overwrite)
    export_results(variants, path("hits.tsv"), significant=True, overwrite=overwrite)
    export_table(loci, path("loci.tsv"), overwrite)
    export_table(strata, path("strata.tsv"), overwrite)
    if genes is not None:
        export_results(results["genes"], path("genes.tsv"), overwrite=overwrite)
    with write_file(path("study.json"), overwrite) as file:  # so that `dgxe report` repeats these decisions
        decisions = {"scans": list(results), "two_step": variants.attrs["two_step"], "clump": loci.attrs}
        file.write(json.dumps(decisions, indent=2).encode())
    write_report(
        path("report.html"),
        **results,
        loci=loci,
        gene_fits=gene_fits,
        variant_fits=variant_fits,
        overwrite=overwrite,
    )
    log.info("Open %s", redact(path("report.html")))
    return results


def run_demo(
    out: str | os.PathLike, *, seed: int = 0, overwrite: bool = False, **compute: Any
) -> dict[str, xr.Dataset]:
    """Simulate a cohort with planted effects in the folder `out`, and run a study of it there."""
    folder = os.fspath(out)
    for name in _FILES:
        check_file(f"{folder}/{name}", overwrite)
    planted = demo_cohort(folder, seed=seed, overwrite=overwrite)
    design = make_design(
        f"{folder}/pheno.tsv", traits="bmi", exposure="activity", covariates=["age", "sex", "pc1", "pc2"]
    )
    genes = read_genes(f"{folder}/genes.bed")
    results = run_study(
        f"{folder}/cohort.bed",
        design,
        folder,
        genes=genes,
        screens=["levene", "quail"],
        overwrite=overwrite,
        **compute,
    )
    variants = results["variants"].squeeze("traits")
    curved = results["genes"].squeeze("traits").sel(tests="nonlinear")
    for what, name, ids, scan in [
        ("interaction at", planted.interaction_variant, "variant_id", variants),
        ("curved interaction in", planted.curved_gene, "gene_id", curved),
    ]:
        found = scan["significant"].values[scan[ids].values == name].item()
        log.info("The planted %s %s was %s.", what, name, "found" if found else "missed")
    return results


def _fit_top_genes(
    genotypes: Genotypes, design: Design, genes: pd.DataFrame, results: xr.Dataset
) -> list[GeneFit]:
    """The strongest significant genes, whose curves the report draws."""
    omnibus = (
        results[["neg_log10_p", "significant", "gene_id"]].sel(tests="omnibus").to_dataframe().reset_index()
    )
    top = omnibus[omnibus["significant"]].nlargest(_HITS_DRAWN, "neg_log10_p")
    return [
        fit_gene(genotypes, design, genes, hit.gene_id, trait=hit.traits, **results.attrs["options"])
        for hit in top.itertuples()
    ]


def _taken_by(function: Any, options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in signature(function).parameters}
