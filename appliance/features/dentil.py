"""DenTIL: 19 measures of how dense the lymphocytes of a tile are."""

import numpy as np

from appliance.features.neighbours import grouping_factor, hull
from appliance.features.statistics import Features, ratio, summarise
from appliance.features.tile import Tile

SIX = ("max", "min", "mean", "std", "median", "mode")
GRID = 5


def dentil(tile: Tile, reach: float) -> Features:
    """Without nuclear areas there are 18."""
    lymphocytes = tile.xy[tile.is_lymphocyte]
    others = tile.xy[~tile.is_lymphocyte]
    count = len(lymphocytes)
    grouping = grouping_factor(lymphocytes, reach)
    features = {"lymphocyte_density": ratio(count, tile.tissue_area)}
    if tile.nuclear_area is not None:
        features["lymphocyte_cover"] = ratio(
            tile.nuclear_area[tile.is_lymphocyte].sum(), tile.tissue_area
        )
    halfway = (grouping.min() + grouping.max()) / 2 if count else 0
    own = hull(lymphocytes)
    whole = hull(tile.xy).area if count >= 3 else 0
    squares = np.histogram2d(lymphocytes[:, 0], lymphocytes[:, 1], GRID, [(0, tile.side)] * 2)[0]
    return features | {
        "lymphocyte_share": ratio(count, len(tile.xy)),
        **summarise("grouping", grouping, SIX),
        "highly_grouped": float((grouping > halfway).sum()),
        "lymphocytes_per_hull_area": ratio(count, whole),
        "hull_share": ratio(own.area, whole),
        "hull_overlap": own.intersection(hull(others)).area,
        **summarise("grid_count", squares[squares > 0], SIX),
    }
