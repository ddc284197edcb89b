"""Who is analysed, and with which traits, exposures and covariates."""

from dgxe.design.build import make_design
from dgxe.design.cohort import Cohort
from dgxe.design.matching import Design
from dgxe.design.terms import Exposure, Trait

__all__ = ["Cohort", "Design", "Exposure", "Trait", "make_design"]
