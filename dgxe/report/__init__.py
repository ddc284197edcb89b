"""A study's results as one self-contained web page."""

from dgxe.report.page import write_report
from dgxe.report.stored import open_study

__all__ = ["open_study", "write_report"]
