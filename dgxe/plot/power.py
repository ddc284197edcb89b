"""Power and error rates from the simulation studies."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dgxe.errors import DgxeError
from dgxe.plot import style

_SIZE = (6.0, 3.4)
# What the studies vary, with its name on an axis. The first that varies in a table goes on the x axis.
_SETTINGS = {
    "effect": "Effect size",
    "n_samples": "People",
    "r2_gxe": "Variance explained by the interaction",
    "r2_g": "Variance explained by the variant",
    "r2_e": "Variance explained by the exposure",
    "maf": "Minor allele frequency",
    "exposed": "Share exposed",
    "n_variants": "Variants tested",
    "variance": "Error variance",
}
_ANALYSES = ("screen", "method", "model", "test", "inference")
_MEASURES = {"power": "Power", "fwer": "Family-wise error rate"}
_MOST_LINES = len(style.COLOURS) * len(style.DASHES)


def power_curves(
    study: pd.DataFrame,
    x: str | None = None,
    *,
    by: str | Sequence[str] | None = None,
    measure: str = "power",
    ax: Axes | None = None,
) -> Axes:
    """`measure` ("power" or "fwer") with 95% Monte Carlo intervals, from rows of `power_study` or `gene_study`.

    `x` is by default the scenario if scenarios have different names, or else a setting that varies. There is a
    line for each combination of the columns `by`: by default, of all else that varies. Select rows first to
    draw fewer, as in `study.query("screen in ('none', 'marginal')")`.
    """
    if not isinstance(study, pd.DataFrame) or measure not in study or study[measure].isna().all():
        raise DgxeError(
            f"There is no {measure} to draw. Give rows of a simulation study's table that has it."
        )
    varying = [
        name
        for name in ("scenario", *_SETTINGS, *_ANALYSES)
        if name in study and study[name].nunique(dropna=False) > 1
    ]
    x = x or next(iter(varying), study.columns[0])
    by = [by] if isinstance(by, str) else by
    if unknown := [name for name in (x, *(by or ())) if name not in study]:
        raise DgxeError(f"The study has no column {unknown[0]!r}. It has {', '.join(study.columns)}.")
    # A setting that follows from x, as a scenario's do, tells no lines apart.
    by = (
        [name for name in varying if (study.groupby(x)[name].nunique(dropna=False) > 1).any()]
        if by is None
        else list(by)
    )
    lines = list(study.groupby(by, sort=False, dropna=False)) if by else [((), study)]
    if study.duplicated([x, *by]).any():
        raise DgxeError(
            f"Several rows share one point of a line. Select fewer, or name in `by` what else differs."
        )
    if len(lines) > _MOST_LINES:
        raise DgxeError(
            f"That is {len(lines)} lines, by {', '.join(by)}. Select rows for {_MOST_LINES} or fewer."
        )

    ax, entries = style.prepare(ax, _SIZE), []
    places = _places(ax, study[x])
    for number, (key, rows) in enumerate(lines):
        rows = rows.iloc[np.argsort(rows[x].map(places).to_numpy())]
        dash = style.DASHES[(number + number // len(style.COLOURS)) % len(style.DASHES)]
        margin = 1.96 * rows[f"{measure}_se"].to_numpy() if f"{measure}_se" in rows else np.zeros(len(rows))
        look = style.series(number) | {"linestyle": dash}
        handle = style.intervals(ax, rows[x].map(places).to_numpy(), rows[measure].to_numpy(), margin, **look)
        entries.append((handle, ", ".join(style.short(value) for value in key)))
    if measure == "power":
        ax.set_ylim(-0.02, 1.02)
    elif "alpha" in study:
        entries.append((ax.axhline(study["alpha"].iloc[0], color=style.INK, linewidth=0.6), "nominal level"))
        ax.set_ylim(bottom=0)
    style.name_axes(ax, x=_SETTINGS.get(x, x.capitalize()), y=_MEASURES.get(measure, measure))
    if by:
        style.legend(ax, entries, ", ".join(by), loc="upper left", bbox_to_anchor=(1, 1), handlelength=3)
    return ax


def _places(ax: Axes, values: pd.Series) -> dict:
    """Where each value goes on the x axis, which is labelled to suit."""
    distinct = values.unique()
    if not pd.api.types.is_numeric_dtype(values):
        ax.set_xticks(range(len(distinct)), [style.short(value, 16) for value in distinct], **style.LITERAL)
        return {value: place for place, value in enumerate(distinct)}
    if values.min() > 0 and values.max() / values.min() >= 8:
        ax.set_xscale("log")
        ax.minorticks_off()
    if len(distinct) <= 8:
        ax.set_xticks(distinct, [f"{value:,.7g}" for value in distinct])
    return {value: value for value in distinct}
