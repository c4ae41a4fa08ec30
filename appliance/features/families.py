"""Each family of features on one tile, and the choice of a slide's tiles."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from appliance.domain.feature_options import Family, FeatureOptions
from appliance.domain.geometry import Mask
from appliance.features.clusters import cluster_graph, run_lengths
from appliance.features.dentil import dentil
from appliance.features.orientation import orientation
from appliance.features.spatil import spatil
from appliance.features.statistics import Features
from appliance.features.tessellation import global_graphs
from appliance.features.tile import Tile

SLIDE_STATISTICS = ("mean", "median", "skewness", "kurtosis")
TYPICAL_SHARE = 0.2
FEWEST_TILES = 5
"""A fifth of a biopsy's tiles would be one or two, of which no statistic means much."""


def tile_features(tile: Tile, family: Family, options: FeatureOptions) -> Features:
    if family == Family.DENTIL:
        return dentil(tile, options.grouping_um)
    if family == Family.SPATIL:
        return spatil(tile, options.spatil_um)
    rows = {
        Family.GRAPH_ALL: np.ones(len(tile.xy), bool),
        Family.GRAPH_LYMPHOCYTES: tile.is_lymphocyte,
        Family.GRAPH_OTHERS: ~tile.is_lymphocyte,
    }
    return graph_and_shape(tile, rows[family], options)


def graph_and_shape(tile: Tile, rows: Mask, options: FeatureOptions) -> Features:
    """240 features of some nuclei, or the 101 that need no outline."""
    xy = tile.xy[rows]
    features = (
        global_graphs(xy, tile.side)
        | cluster_graph(xy, options.cluster_um)
        | run_lengths(xy, options.run_um)
    )
    if shapes := tile.shapes:
        features |= shapes.summary(rows)
        features |= orientation(xy, shapes.orientation_degrees[rows], options.orientation_um)
    return features


def typical_tiles(described: Sequence[Features]) -> list[int]:
    """The fifth that lie where tiles are densest in the plane of two principal components."""
    wanted = max(math.ceil(TYPICAL_SHARE * len(described)), FEWEST_TILES)
    if wanted >= len(described):
        return list(range(len(described)))
    table = np.nan_to_num([list(features.values()) for features in described])
    spread = table.std(axis=0)
    scaled = (table - table.mean(axis=0)) / np.where(spread > 0, spread, 1)
    # The left singular vectors are whitened already, so Scott's rule needs one bandwidth.
    plane = np.linalg.svd(scaled, full_matrices=False)[0][:, :2] * np.sqrt(len(table))
    bandwidth = len(table) ** (-1 / 6)
    density = np.exp(-cdist(plane, plane, "sqeuclidean") / (2 * bandwidth**2)).sum(axis=1)
    return sorted(np.argsort(-density, kind="stable")[:wanted].tolist())
