"""The workbench's plots."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from appliance.cohort.statistics import Survival
from appliance.domain.geometry import Mask
from appliance.features.statistics import Floats

BLUE = "#0072b2"
ORANGE = "#d55e00"


def kaplan_meier(survival: Survival, high: Mask, names: tuple[str, str]) -> Figure:
    """With censored patients as ticks, and the numbers at risk under the axis."""
    figure = Figure((6, 3.8))
    axes = figure.subplots()
    for rows, name, colour in zip((~high, high), names, (BLUE, ORANGE), strict=True):
        group = survival[rows]
        times, alive = group.curve()
        axes.step(times, alive, where="post", color=colour, label=f"{name} (n = {rows.sum()})")
        censored = group.years[~group.died]
        axes.plot(
            censored,
            alive[np.searchsorted(times, censored, "right") - 1],
            "|",
            color=colour,
            alpha=0.5,
        )
    axes.set(
        xlabel="Years, and below them the patients at risk",
        ylabel="Share alive",
        ylim=(0, 1.03),
        xlim=(0, survival.years.max()),
    )
    ticks = [tick for tick in axes.get_xticks() if tick <= survival.years.max()]
    at_risk = [
        [str((survival.years[rows] >= tick).sum()) for rows in (~high, high)] for tick in ticks
    ]
    axes.set_xticks(
        ticks,
        [f"{tick:g}\n{' | '.join(n)}" for tick, n in zip(ticks, at_risk, strict=True)],
        size=8,
    )
    axes.legend(frameon=False)
    return figure


def roc(positive: Mask, score: Floats) -> Figure:
    figure = Figure((3.8, 3.8))
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(*roc_curve(positive, score)[:2], color=BLUE)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
    return figure


def auc_map(aucs: Mapping[tuple[str, str], float]) -> Figure:
    table = pd.Series(aucs).unstack()
    figure = Figure((1.5 + 0.9 * table.shape[1], 1 + 0.5 * table.shape[0]))
    axes = figure.subplots()
    axes.imshow(table, cmap="RdBu", vmin=0, vmax=1, aspect="auto")
    axes.set_xticks(range(table.shape[1]), table.columns, rotation=30, ha="right")
    axes.set_yticks(range(table.shape[0]), table.index)
    for (row, column), value in np.ndenumerate(table.to_numpy()):
        colour = "white" if abs(value - 0.5) > 0.3 else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
    return figure
