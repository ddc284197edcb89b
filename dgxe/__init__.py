"""Gene-by-environment interaction scans for biobanks."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `dgxe --help` does not wait for Dask and Numba.
_HOMES = {
    "Design": "design",
    "DgxeError": "errors",
    "make_design": "design",
    "open_genotypes": "io.genotypes",
    "scan_variants": "variants",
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
