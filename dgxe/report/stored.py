"""Finding what a report shows in a study's folder, or in results stores."""

import io
import os
from collections.abc import Sequence
from typing import Any

import pandas as pd
import xarray as xr

from dgxe.errors import DgxeError
from dgxe.io.results import open_results
from dgxe.io.storage import Folder
from dgxe.schema import VARIANT_LABELS
from dgxe.summary.reading import Results
from dgxe.twostep import two_step

_KINDS = ("variants", "genes")


def open_study(paths: Sequence[str | os.PathLike], **testing: Any) -> dict[str, Any]:
    """Keywords for `write_report`, from a folder that `run_study` wrote or from up to two stores.

    Variants get `two_step`'s decisions, with the options `testing`. Without any, a folder's own decisions and
    loci are repeated, and a store that holds decisions keeps them.
    """
    folder, study = Folder.at(paths[0]), dict[str, Any]()
    recorded: dict[str, Any] = {}
    if len(paths) == 1 and (kinds := [kind for kind in _KINDS if f"{kind}.zarr" in folder.names()]):
        run = folder.read_json("study.json") or {}
        kinds = [kind for kind in kinds if kind in run.get("scans", kinds)]  # not what an earlier run left
        paths = [f"{os.fspath(paths[0]).rstrip('/')}/{kind}.zarr" for kind in kinds]
        recorded = {} if testing else run
    for results in map(open_results, paths):
        kind = Results(results).kind
        if study.setdefault(kind, results) is not results:
            raise DgxeError(
                f"Two of the stores hold {kind}. Give one of variants, one of genes, or one of each."
            )
    if testing and "variants" not in study:
        raise DgxeError("The options of two-step testing need the results of a variant scan.")
    if "variants" in study and (testing or _undecided(study["variants"])):
        study["variants"] = two_step(study["variants"], **recorded.get("two_step", testing))
    if recorded and (table := folder.read("loci.tsv")):
        study["loci"] = _read_loci(table)
        study["loci"].attrs = recorded["clump"]
    return study


def _undecided(results: xr.Dataset) -> bool:
    return (
        "significant" not in results and "screen_neg_log10_p" in results and "interaction" in results["tests"]
    )


def _read_loci(table: bytes) -> pd.DataFrame:
    names = {"trait", "nearest_gene", *VARIANT_LABELS} - {"base_pair_location"}
    loci = pd.read_csv(io.BytesIO(table), sep="\t", dtype=dict.fromkeys(names, str), keep_default_na=False)
    if "gene_distance" in loci:
        loci["gene_distance"] = pd.to_numeric(loci["gene_distance"], errors="coerce")
        loci["nearest_gene"] = loci["nearest_gene"].where(loci["gene_distance"].notna())
    # Export quotes a name that a spreadsheet would evaluate.
    return loci.replace(r"^'(?=\s*[=@+-])", "", regex=True)
