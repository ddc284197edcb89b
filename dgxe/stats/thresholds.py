"""Step 2 of a two-step test: each variant's share of alpha, given how it fared in the screen.

The shares add up to at most 1. So testing each variant at alpha times its share holds the
family-wise error rate, provided that the screen is independent of the test.
"""

from typing import Literal

import numpy as np

Method = Literal["blended", "subset", "weighted", "expectation"]

FIRST_BIN = 5
# What `blended` spends on the screen. The rest is spread evenly, as in a plain scan.
SCREEN_SHARE = 0.1


def rank_bin(rank: np.ndarray) -> np.ndarray:
    """Bin k holds the ranks up to 5 (2^k - 1), so bins have 5, 10, 20, ... places."""
    return np.maximum(np.ceil(np.log2(rank / FIRST_BIN + 1)), 1)


def expectation_bin(screen_neg_log10_p: np.ndarray, n_tested: int) -> np.ndarray:
    """The bin of the rank that a screen p-value is expected to have among null variants."""
    return rank_bin(n_tested * 10.0**-screen_neg_log10_p)


def bin_share(bins: np.ndarray, n_tests: np.ndarray) -> np.ndarray:
    """Bin k shares 1 / 2^k equally among its tests."""
    return 0.5**bins / n_tests


def weighted_share(rank: np.ndarray) -> np.ndarray:
    """Ionita-Laza et al. 2007. The last bin counts its empty places, so that no later rank gets more."""
    bins = rank_bin(rank)
    return bin_share(bins, FIRST_BIN * 2 ** (bins - 1))


def blended_share(rank: np.ndarray, n_tested: int) -> np.ndarray:
    return (1 - SCREEN_SHARE) / n_tested + SCREEN_SHARE * weighted_share(rank)


def subset_share(rank: np.ndarray, n_passed: int | np.ndarray) -> np.ndarray:
    """Bonferroni among the variants that passed the screen, and nothing for the rest."""
    return (rank <= n_passed) / np.maximum(n_passed, 1)
