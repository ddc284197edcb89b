"""Gene-by-environment interaction scans for biobanks."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `dgxe --help` does not wait for Dask and Numba.
_HOMES = {
    "Design": "design",
    "DgxeError": "errors",
    "adjust_pvalues": "correction",
    "clump": "twostep",
    "effects_by_stratum": "variants",
    "export_results": "io.export",
    "fit_gene": "genes",
    "fit_variant": "variants",
    "import_genotypes": "importing",
    "inspect": "inspection",
    "make_design": "design",
    "meta_analyse": "meta",
    "open_genotypes": "io.genotypes",
    "open_results": "io.results",
    "read_genes": "io.gene_sets",
    "run_demo": "study",
    "run_study": "study",
    "save_results": "io.results",
    "scan_genes": "genes",
    "scan_variants": "variants",
    "summarize": "summary",
    "top_hits": "summary",
    "two_step": "twostep",
    "write_report": "report",
}
_SUBPACKAGES = ("plot", "simulate")
__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"dgxe.{name}")
    if name in _HOMES:
        return getattr(import_module(f"dgxe.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'dgxe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
