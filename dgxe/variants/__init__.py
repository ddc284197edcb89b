"""Single-variant analyses."""

from dgxe.variants.fit import effects_by_stratum, fit_variant
from dgxe.variants.scan import scan_variants

__all__ = ["effects_by_stratum", "fit_variant", "scan_variants"]
