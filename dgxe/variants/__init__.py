"""Single-variant analyses."""

from dgxe.variants.scan import scan_variants

__all__ = ["scan_variants"]
