"""The meta-analysis of gene scans."""

import numpy as np
import pandas as pd
import xarray as xr

from dgxe.errors import DgxeError
from dgxe.meta.studies import GENE_LABELS, Study
from dgxe.meta.variants import shared_tests
from dgxe.stats.meta_analysis import fisher
from dgxe.stats.pvalues import chi2_neg_log10_p


def combine_genes(studies: list[Study]) -> xr.Dataset:
    """Genes are matched by ID. Each study has its own components, so only p-values can be combined."""
    tables = [pd.DataFrame({name: study.results[name].values for name in GENE_LABELS}) for study in studies]
    everything = pd.concat(tables, keys=range(len(studies)))
    genes = everything.drop_duplicates("gene_id")
    shared = everything["gene_id"].duplicated(keep=False)
    for k, (study, table) in enumerate(zip(studies, tables, strict=True)):
        if len(repeated := table["gene_id"][table["gene_id"].duplicated()]):
            raise DgxeError(f"{study.name} has the gene {repeated.iloc[0]} twice. Keep one of its rows.")
        if not shared[k].any():
            raise DgxeError(f"{study.name} shares no gene ID with the others. Scan all with one gene file.")
    places = [pd.Index(genes["gene_id"]).get_indexer(table["gene_id"]) for table in tables]
    tests = shared_tests(studies)

    def stacked(name: str, absent: object) -> np.ndarray:
        arrays = [study.results[name].transpose("genes", "traits", ...) for study in studies]
        arrays = [array.sel(tests=tests) if "tests" in array.dims else array for array in arrays]
        values = np.full((len(studies), len(genes), *arrays[0].shape[1:]), absent)
        for target, place, array in zip(values, places, arrays, strict=True):
            target[place] = array.values
        return values

    statuses = stacked("status", None)
    present = statuses == "ok"
    first = statuses[genes.index.get_level_values(0), np.arange(len(genes))]
    statistic, df = fisher(stacked("neg_log10_p", np.nan))
    by_trait = {
        "status": np.where(present.any(axis=0), "ok", first),
        "n": stacked("n", 0).sum(axis=0, where=present),
        "n_studies": present.sum(axis=0),
        "n_variants": stacked("n_variants", 0).max(axis=0),
        "n_components": stacked("n_components", 0).max(axis=0),
    }
    by_test = {"neg_log10_p": chi2_neg_log10_p(statistic, df), "statistic": statistic, "df": df}
    return xr.Dataset(
        {name: ("genes", genes[name].to_numpy()) for name in GENE_LABELS}
        | {name: (("genes", "traits"), values) for name, values in by_trait.items()}
        | {name: (("genes", "traits", "tests"), values) for name, values in by_test.items()},
        {"traits": np.array(list(studies[0].traits), object), "tests": np.array(tests, object)},
    )
