"""Simulated cohorts, and studies of size and power that run the product's own kernels."""

from dgxe.simulate.cohort import Planted, demo_cohort
from dgxe.simulate.genotypes import linked_genotypes

__all__ = ["Planted", "demo_cohort", "linked_genotypes"]
