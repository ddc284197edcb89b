"""Small tables of results that may be larger than memory."""

from dgxe.summary.tables import summarize, top_hits

__all__ = ["summarize", "top_hits"]
