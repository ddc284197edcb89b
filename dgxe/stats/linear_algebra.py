"""Spans of tall matrices, from their small Gram matrices."""

import numpy as np

# A column is redundant when the earlier ones leave less than this share of its sum of squares.
REDUNDANT = 1e-10


def independent_columns(matrix: np.ndarray) -> np.ndarray:
    """Mask of the columns that the ones before them do not span. Centre columns with a far origin first."""
    return sweep_gram(matrix.T @ matrix)[0]


def sweep_gram(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cholesky factorisation that skips redundant columns: their mask, and R with gram = R'R.

    R is (rank, columns), and upper triangular on the kept columns.
    """
    factor = np.zeros_like(gram)
    kept = np.zeros(len(gram), dtype=bool)
    for j in range(len(gram)):
        row = gram[j, j:] - factor[:j, j] @ factor[:j, j:]
        if row[0] > REDUNDANT * gram[j, j]:
            kept[j] = True
            factor[j, j:] = row / np.sqrt(row[0])
    return kept, factor[kept]


def orthonormal_basis(matrix: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Q with the matrix's span and Q' diag(weights) Q = I, whose leading columns span the matrix's."""
    basis = matrix
    for _ in range(2):  # the second pass restores the orthogonality that a Gram matrix loses
        weighted = basis if weights is None else basis * weights[:, None]
        kept, factor = sweep_gram(weighted.T @ basis)
        basis = (basis if kept.all() else basis[:, kept]) @ np.linalg.inv(factor[:, kept])
    return basis
