"""The two passes over a gene's genotypes: their covariance, and the components' scores.

A missing call takes its variant's mean. `analysed` is a boolean mask of a block's samples.
"""

import numpy as np
from numba import njit

from dgxe.stats.blocks import Block
from dgxe.stats.linear_algebra import tiles
from dgxe.stats.simd import copy_words, count_bits

_TILE_PEOPLE = 2048
_TILE_WORDS = 256
_LOW_BITS = np.uint64(0x5555555555555555)


def cross_products(
    left: Block, left_means: np.ndarray, right: Block, right_means: np.ndarray, analysed: np.ndarray
) -> np.ndarray:
    """(left, right) sums of products of centred dosages. Passing one block twice halves the work."""
    if left.packed and right.packed:
        planes = _bit_planes(left, analysed)
        right_planes = planes if right is left else _bit_planes(right, analysed)
        n = int(np.count_nonzero(analysed))
        return _count_products(*planes, left_means - 1, *right_planes, right_means - 1, n, right is left)
    products = np.zeros((len(left), len(right)))
    for tile in tiles(left.n_samples, _TILE_PEOPLE):
        x = left.centred(left_means, tile, np.float32)
        x *= analysed[tile]
        products += x @ (x if right is left else right.centred(right_means, tile, np.float32)).T
    return products


def add_scores(block: Block, means: np.ndarray, loadings: np.ndarray, scores: np.ndarray) -> None:
    """Add loadings @ centred dosages to float32 (components, samples) scores."""
    loadings = loadings.astype(np.float32, order="C")
    for tile in tiles(block.n_samples, _TILE_PEOPLE):
        _add_loaded(loadings, block.centred(means, tile, np.float32), scores, tile.start)


@njit(nogil=True, cache=True, fastmath={"contract"})
def _add_loaded(loadings: np.ndarray, centred: np.ndarray, scores: np.ndarray, start: int) -> None:
    for component in range(len(loadings)):
        out = scores[component, start:]
        for variant in range(len(centred)):
            loading, x = loadings[component, variant], centred[variant]
            if loading != 0:
                for person in range(len(x)):
                    out[person] += loading * x[person]


def _bit_planes(block: Block, analysed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bits = np.zeros((-(-block.n_samples // 64) * 64, 2), bool)
    bits[: block.n_samples, 0] = analysed
    return _split_codes(block.values, np.packbits(bits, bitorder="little").view(np.uint64))


@njit(nogil=True, cache=True)
def _split_codes(packed: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One bit a person for each variant: (homozygous, has no copy, missing); and its missing calls."""
    planes = np.empty((len(packed), 3, len(mask) // 2), np.uint64)
    n_missing = np.zeros(len(packed), np.int64)
    words = np.zeros(len(mask), np.uint64)
    one = np.uint64(1)
    for variant in range(len(packed)):
        copy_words(packed, variant, 0, words)
        count = 0
        for at in range(len(mask) // 2):
            # The people of two words share one, in an order that is the same for every variant.
            first, second = words[2 * at], words[2 * at + 1]
            low = first & _LOW_BITS | (second & _LOW_BITS) << one
            high = first >> one & _LOW_BITS | second & ~_LOW_BITS
            people = mask[2 * at] | mask[2 * at + 1] << one
            planes[variant, 0, at] = ~(low ^ high) & people
            planes[variant, 1, at] = low & high & people
            planes[variant, 2, at] = low & ~high & people
            count += count_bits(low & ~high & people)
        n_missing[variant] = count
    return planes, n_missing


@njit(nogil=True, cache=True)
def _count_products(
    left: np.ndarray,
    left_missing: np.ndarray,
    left_means: np.ndarray,
    right: np.ndarray,
    right_missing: np.ndarray,
    right_means: np.ndarray,
    n: int,
    symmetric: bool,
) -> np.ndarray:
    """Exact, by counting bits. Let x be the dosage minus 1 (0 if missing), u its mean, m 1 if missing.

    The imputed value is x + u m, so the centred product of variants i and j sums to
    x_i'x_j + u_j x_i'm_j + u_i m_i'x_j + u_i u_j (m_i'm_j - n).
    """
    products = np.zeros((len(left), len(right)))
    for start in range(0, left.shape[2], _TILE_WORDS):
        stop = start + _TILE_WORDS
        for i in range(len(left)):
            hom_i, none_i, missing_i = left[i, 0, start:stop], left[i, 1, start:stop], left[i, 2, start:stop]
            for j in range(i + 1 if symmetric else len(right)):
                hom_j, none_j = right[j, 0, start:stop], right[j, 1, start:stop]
                xx = xm = mx = mm = 0
                for w in range(len(hom_i)):
                    both = hom_i[w] & hom_j[w]
                    xx += count_bits(both) - 2 * count_bits(both & (none_i[w] ^ none_j[w]))
                if left_missing[i] or right_missing[j]:
                    missing_j = right[j, 2, start:stop]
                    for w in range(len(hom_i)):
                        xm += count_bits(hom_i[w] & missing_j[w]) - 2 * count_bits(none_i[w] & missing_j[w])
                        mx += count_bits(hom_j[w] & missing_i[w]) - 2 * count_bits(none_j[w] & missing_i[w])
                        mm += count_bits(missing_i[w] & missing_j[w])
                u_i, u_j = left_means[i], right_means[j]
                products[i, j] += xx + u_j * xm + u_i * mx + u_i * u_j * (mm - (0 if start else n))
                if symmetric:
                    products[j, i] = products[i, j]
    return products
