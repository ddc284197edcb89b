"""Numbers that stand for "missing": PLINK's -9, UK Biobank's -1, -3 and -7, and their like."""

import logging
from collections.abc import Sequence

import numpy as np

from dgxe.design.columns import Code
from dgxe.errors import DgxeError
from dgxe.io.tables import Table

log = logging.getLogger("dgxe")

_PLINK = -9.0
_CODES = (-9999.0, -999.0, -818.0, -121.0, -99.0, _PLINK, -7.0, -3.0, -1.0)
_MAX_CODES_IN_COLUMN = 5
_GAP_IN_SD = 2.0
_HEAP = 10


def missing_numbers(
    values: np.ndarray, declared: Sequence[Code] | None, table: Table, name: str
) -> list[float]:
    """The numbers that mean missing in this column.

    A plain -9 does, as in PLINK. The other codes can be real values, so they must be declared.
    """
    codes = [code for code in declared or () if not isinstance(code, str)]
    if declared is not None and not declared:
        return codes
    values = np.where(np.isin(values, codes), np.nan, values) if codes else values
    plain = _plain_codes(values)
    if _PLINK in plain:
        log.warning("%s: -9 is read as missing, as in PLINK (%d rows)", name, (values == _PLINK).sum())
        plain.remove(_PLINK)
        codes.append(_PLINK)
    elif (values == _PLINK).any() and declared is None:
        if _heaped(values, _PLINK):
            plain.append(_PLINK)
        else:
            log.warning("%s: -9 lies among its other values, so it is kept as a value", name)
    listed = ",".join(f"{code:g}" for code in reversed(plain))
    if plain and declared is None:
        row = int(np.isin(values, plain).argmax())
        raise DgxeError(
            f"{table.name}, {table.place(row)}: column {name!r} holds {listed}, "
            f"which look like codes for missing answers. Say that they are with --missing-codes "
            f"{name}={listed}, or that they are values with --missing-codes {name}=none"
        )
    if plain:
        log.warning(
            "%s: %s may also be codes, but are not declared, so they are kept as values", name, listed
        )
    return codes


def _plain_codes(values: np.ndarray) -> list[float]:
    """The usual codes that stand apart from the column's other values."""
    coded = np.isin(values, _CODES)
    if not coded.any():
        return []
    found, others = np.unique(values[coded]), values[~coded & ~np.isnan(values)]
    distinct = np.union1d(found, others)
    negative = distinct[distinct < 0]
    if distinct.tolist() in ([-1, 0], [-1, 1]):  # two groups
        return []
    # Codes are a few whole numbers, whereas a scale such as -3..3 runs unbroken into zero.
    scale = len(negative) > 1 and np.isin(np.arange(-len(negative), 1), distinct).all()
    if len(negative) <= _MAX_CODES_IN_COLUMN and (negative == np.round(negative)).all() and not scale:
        return found.tolist()
    return found[found < others.min() - _GAP_IN_SD * others.std()].tolist() if len(others) else found.tolist()


def _heaped(values: np.ndarray, code: float) -> bool:
    """Whether a value is far commoner than its neighbours."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    at = np.searchsorted(distinct, code)
    neighbours = np.r_[counts[max(at - 5, 0) : at], counts[at + 1 : at + 6], 1]
    return bool(counts[at] >= _HEAP * neighbours.max())
