"""Step 2 of a two-step test: each variant's share of alpha, given how it fared in the screen.

The shares add up to at most 1. So testing each variant at alpha times its share holds the
family-wise error rate, provided that the screen is independent of the test.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

Method = Literal["blended", "subset", "weighted", "expectation"]

SCREEN_ALPHA = 0.05
FIRST_BIN = 5
N_BINS = 40
# What `blended` spends on the screen. The rest is spread evenly, as in a plain scan.
_SCREEN_SHARE = 0.1


@dataclass(frozen=True)
class StepOne:
    """What the thresholds need to know of the whole screen."""

    n_tested: int
    n_passed: int  # with a screen p below the screen's alpha
    bin_tests: np.ndarray  # at k: the (effective) number of tests in expectation bin k

    @classmethod
    def of(cls, screen_neg_log10_p: np.ndarray, screen_alpha: float = SCREEN_ALPHA) -> Self:
        """Counts among these tested variants, with each as a test of its own."""
        n_tested = len(screen_neg_log10_p)
        bins = expectation_bin(screen_neg_log10_p, n_tested).astype(int)
        n_passed = int(np.count_nonzero(screen_neg_log10_p > -np.log10(screen_alpha)))
        return cls(n_tested, n_passed, np.bincount(bins, minlength=N_BINS))

    def shares(
        self, method: Method, rank: np.ndarray, screen_neg_log10_p: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The bin and the share of alpha of variants with these ranks (from 1) and screen p-values."""
        if method == "subset":  # Bonferroni in bin 1, which passed the screen, and nothing for bin 2
            passed = rank <= self.n_passed
            return 2 - passed, passed / max(self.n_passed, 1)
        if method == "expectation":  # Kawaguchi et al. 2023
            bins = expectation_bin(screen_neg_log10_p, self.n_tested).astype(int)
            return bins, 0.5**bins / self.bin_tests[bins]
        # Ionita-Laza et al. 2007. The last bin counts its empty places, so that no later rank gets more.
        bins = rank_bin(rank).astype(int)
        weighted = 0.5**bins / (FIRST_BIN * 2.0 ** (bins - 1))
        if method == "weighted":
            return bins, weighted
        return bins, (1 - _SCREEN_SHARE) / max(self.n_tested, 1) + _SCREEN_SHARE * weighted


def last_rank(bins: np.ndarray | int) -> np.ndarray:
    """Where each bin ends. Bins have 5, 10, 20, ... places."""
    return FIRST_BIN * (np.exp2(bins) - 1)


def rank_bin(rank: np.ndarray) -> np.ndarray:
    return np.maximum(np.ceil(np.log2(rank / FIRST_BIN + 1)), 1)


def expectation_bin(screen_neg_log10_p: np.ndarray, n_tested: int) -> np.ndarray:
    """The bin of the rank that a screen p-value is expected to have among null variants."""
    return rank_bin(n_tested * 10.0**-screen_neg_log10_p)
