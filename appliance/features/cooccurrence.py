"""Haralick's measures of co-occurrence tables, many tables at once."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr

from appliance.features.statistics import Floats


@dataclass(frozen=True, eq=False)
class Moments:
    """Of the distribution of some function of the row and the column."""

    mean: Floats
    variance: Floats
    entropy: Floats


def haralick(tables: Floats, log_base: float = np.e) -> dict[str, Floats]:
    """Each table, along the first axis, sums to 1. There is one measure beyond Haralick's 13."""
    i, j = np.meshgrid(*[np.arange(tables.shape[1])] * 2, indexing="ij")
    flat = tables.reshape(len(tables), i.size)
    bit = np.log(log_base)

    def moments(of: np.ndarray) -> Moments:
        values = np.arange(of.max() + 1)
        gather = csr_array((np.ones(of.size), (np.arange(of.size), of.ravel())))
        chances = np.asarray(flat @ gather, np.float64)
        mean = chances @ values
        return Moments(
            mean, (chances @ values**2 - mean**2).clip(0), entr(chances).sum(axis=1) / bit
        )

    row = moments(i)
    column = moments(j)
    total = moments(i + j)
    difference = moments(abs(i - j))
    entropy = entr(flat).sum(axis=1) / bit
    spread = np.sqrt(row.variance * column.variance)
    covariance = flat @ (i * j).ravel() - row.mean * column.mean
    information = (row.entropy + column.entropy - entropy).clip(0)
    larger = np.maximum(row.entropy, column.entropy)
    return {
        "energy": (flat**2).sum(axis=1),
        "contrast": difference.variance + difference.mean**2,
        "correlation": np.divide(covariance, spread, out=np.ones(len(flat)), where=spread > 1e-6),
        "variance": row.variance,
        "inverse_difference": flat @ (1 / (1 + (i - j) ** 2)).ravel(),
        "sum_mean": total.mean,
        "sum_variance": total.variance,
        "sum_entropy": total.entropy,
        "entropy": entropy,
        "difference_variance": difference.variance,
        "difference_entropy": difference.entropy,
        "information_1": np.divide(
            -information, larger, out=np.zeros(len(flat)), where=larger > 1e-9
        ),
        "information_2": np.sqrt(1 - np.exp(-2 * information)),
        "difference_mean": difference.mean,
    }
