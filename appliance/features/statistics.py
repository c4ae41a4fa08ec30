"""The summaries that the feature families share. Variances divide by n."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Features: TypeAlias = dict[str, float]
Floats: TypeAlias = NDArray[np.float64]

EIGHT = ("sum", "mean", "std", "median", "max", "min", "kurtosis", "skewness")
SPREAD = ("mean", "std", "min_over_max", "disorder")


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def _moment(values: Floats, order: int) -> float:
    """Standardised. It has no meaning for values that are all equal, give or take rounding."""
    deviations = values - values.mean()
    spread = np.sqrt(deviations @ deviations / len(values))
    if spread <= 1e-9 * np.abs(values).max():
        return np.nan
    squares = (deviations / spread) ** 2
    return float(squares @ (squares if order == 4 else deviations / spread) / len(values))


def _mode(values: Floats) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])


_STATISTICS: Mapping[str, Callable[[Floats], Any]] = {
    "sum": np.sum,
    "mean": np.mean,
    "std": np.std,
    "variance": np.var,
    "median": np.median,
    "max": np.max,
    "min": np.min,
    "range": np.ptp,
    "mode": _mode,
    "skewness": lambda values: _moment(values, 3),
    "kurtosis": lambda values: _moment(values, 4),
    "min_over_max": lambda values: ratio(values.min(), values.max()),
    "disorder": lambda values: ratio(values.std(), values.std() + values.mean()),
}


def summarise(name: str, values: ArrayLike, statistics: Sequence[str] = EIGHT) -> Features:
    """Of no values, every statistic is zero, as in the papers."""
    array = np.asarray(values, np.float64).ravel()
    return {
        f"{name}_{each}": float(_STATISTICS[each](array)) if len(array) else 0.0
        for each in statistics
    }


def prefixed(prefix: str, features: Mapping[str, float]) -> Features:
    return {f"{prefix}{name}": value for name, value in features.items()}


def over_tiles(
    names: Sequence[str], tiles: Sequence[Features], statistics: Sequence[str]
) -> Features:
    """Each feature's statistics over the tiles that have it; NaN where none has."""
    table = np.array([[tile[name] for name in names] for tile in tiles], float).reshape(
        -1, len(names)
    )
    known = np.isfinite(table)
    with np.errstate(all="ignore"):
        count = known.sum(axis=0)
        mean = np.where(known, table, 0).sum(axis=0) / count
        deviations = np.where(known, table - mean, 0)
        variance, third, fourth = ((deviations**order).sum(axis=0) / count for order in (2, 3, 4))
        varying = np.where(variance > 1e-18 * mean**2, variance, np.nan)
        columns = {
            "mean": mean,
            "median": np.ma.median(np.ma.masked_invalid(table), axis=0).filled(np.nan)
            if tiles
            else mean,
            "variance": variance,
            "skewness": third / varying**1.5,
            "kurtosis": fourth / varying**2,
        }
    return {
        f"{name}.{each}": float(columns[each][n])
        for n, name in enumerate(names)
        for each in statistics
    }
