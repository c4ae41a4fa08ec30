"""The texture of cell-density maps: 13 of Haralick's measures in 4 directions."""

import numpy as np
from numpy.typing import NDArray

from appliance.features.cooccurrence import haralick
from appliance.features.statistics import Features, Floats

PATCH_UM = 1000.0
SQUARE_UM = 50.0
LEVELS = 64
"""A square with more nuclei than this, over 25,000 per mm², counts as the highest level."""
DIRECTIONS = {"across": (0, 1), "diagonal": (1, 1), "down": (1, 0), "antidiagonal": (1, -1)}


def density_map(xy_um: Floats) -> NDArray[np.intp]:
    """Nuclei per square of one patch."""
    counts = np.histogram2d(
        xy_um[:, 1], xy_um[:, 0], round(PATCH_UM / SQUARE_UM), [(0, PATCH_UM)] * 2
    )[0]
    return np.minimum(counts, LEVELS - 1).astype(np.intp)


def texture(levels: NDArray[np.intp]) -> Features:
    """Entropies are in bits."""
    height, width = levels.shape
    tables = np.zeros((len(DIRECTIONS), levels.max() + 1, levels.max() + 1))
    for table, (down, right) in zip(tables, DIRECTIONS.values(), strict=True):
        first = levels[: height - down, max(-right, 0) : width - max(right, 0)]
        second = levels[down:, max(right, 0) : width - max(-right, 0)]
        np.add.at(table, (first, second), 0.5 / first.size)
    measures = haralick(tables + tables.transpose(0, 2, 1), log_base=2)
    del measures["difference_mean"]
    return {
        f"{name}_{direction}": float(values[index])
        for name, values in measures.items()
        for index, direction in enumerate(DIRECTIONS)
    }
