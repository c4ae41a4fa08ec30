"""SpaTIL: 350 measures of how clusters of two kinds of cell lie among each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from appliance.features.neighbours import CellGraph, grouping_factor, hull
from appliance.features.statistics import Features, Floats, prefixed, ratio, summarise
from appliance.features.tessellation import global_graphs
from appliance.features.tile import Tile

GROUPS = ("lymphocyte", "other")
NEIGHBOURS = 5
GROUPING_REACH_UM = 500.0


@dataclass(frozen=True, eq=False)
class _Clusters:
    hulls: NDArray[Any]
    cells: NDArray[np.intp]
    centres: Floats

    @classmethod
    def of(cls, xy: Floats, radius: float) -> "_Clusters":
        """Connected groups of three or more cells that do not lie on one line."""
        graph = CellGraph.of(xy, radius)
        members = np.flatnonzero(graph.component_sizes[graph.component] >= 3)
        members = members[np.argsort(graph.component[members], kind="stable")]
        _, cluster, cells = np.unique(
            graph.component[members], return_inverse=True, return_counts=True
        )
        lines = (
            shapely.linestrings(xy[members], indices=cluster)
            if len(members)
            else np.empty(0, object)
        )
        hulls = shapely.convex_hull(lines)
        solid = shapely.area(hulls) > 1e-9
        return cls(hulls[solid], cells[solid], _corner_means(hulls[solid]))

    @property
    def areas(self) -> Floats:
        return shapely.area(self.hulls)


def spatil(tile: Tile, radius: float) -> Features:
    first, second = (
        _Clusters.of(tile.xy[group], radius) for group in (tile.is_lymphocyte, ~tile.is_lymphocyte)
    )
    features = (
        _overlaps(first, second) | _neighbourhoods(first, second) | _group_hulls(first, second)
    )
    for name, clusters in zip(GROUPS, (first, second), strict=True):
        centres = clusters.centres
        own = {
            "clusters": len(centres),
            **summarise("cluster_area", clusters.areas),
            **summarise("cluster_density", clusters.cells / clusters.areas),
            **summarise("cluster_grouping", grouping_factor(centres, GROUPING_REACH_UM)),
            **global_graphs(centres if len(centres) >= 3 else centres[:0], tile.side),
        }
        features |= prefixed(f"{name}_", own)
    return features


def _corner_means(hulls: NDArray[Any]) -> Floats:
    corners, owner = shapely.get_coordinates(hulls, return_index=True)
    distinct = np.diff(owner, append=-1) == 0  # A ring ends on its first corner again.
    corners = corners[distinct]
    owner = owner[distinct]
    return np.column_stack([np.bincount(owner, axis) / np.bincount(owner) for axis in corners.T])


def _nearest(centres: Floats, among: Floats, k: int) -> NDArray[np.intp]:
    k = min(k, len(among))
    found = KDTree(among).query(centres, k)[1] if k else np.empty(0)
    return np.asarray(found, np.intp).reshape(len(centres), k)


def _overlaps(first: _Clusters, second: _Clusters) -> Features:
    nearest = _nearest(first.centres, second.centres, NEIGHBOURS)
    one = np.arange(len(nearest)).repeat(nearest.shape[1])
    other = nearest.ravel()
    meet = shapely.intersects(first.hulls[one], second.hulls[other])
    one = one[meet]
    other = other[meet]
    shared = shapely.area(shapely.intersection(first.hulls[one], second.hulls[other]))
    shared, own, theirs = (a[shared > 0] for a in (shared, first.areas[one], second.areas[other]))
    return {
        **summarise("overlap_area", shared),
        **summarise("overlap_of_lymphocyte", shared / own),
        **summarise("overlap_of_other", shared / theirs),
        **summarise("overlap_of_both", 2 * shared / (own + theirs)),
    }


def _neighbourhoods(first: _Clusters, second: _Clusters) -> Features:
    centres = np.concatenate([first.centres, second.centres])
    is_first = np.arange(len(centres)) < len(first.centres)
    nearest_are_first = is_first[_nearest(centres, centres, NEIGHBOURS + 1)[:, 1:]]
    features: Features = {}
    for k in range(1, NEIGHBOURS + 1):
        for around, rows in zip(GROUPS, (is_first, ~is_first), strict=True):
            near = nearest_are_first[rows, :k]
            for kind, hits in zip(GROUPS, (near, ~near), strict=True):
                shares = hits.mean(axis=1) if hits.size else []
                features |= summarise(f"{kind}_share_of_{k}_around_{around}", shares)
    return features


def _group_hulls(first: _Clusters, second: _Clusters) -> Features:
    enough = min(len(first.centres), len(second.centres)) >= 3
    one, other = (hull(each.centres) if enough else shapely.Polygon() for each in (first, second))
    shared = one.intersection(other).area
    return {
        "group_overlap_area": shared,
        "group_overlap_of_lymphocyte": ratio(shared, one.area),
        "group_overlap_of_other": ratio(shared, other.area),
        "group_overlap_of_both": ratio(2 * shared, one.area + other.area),
        "lymphocyte_clusters_inside_other": int(
            shapely.intersects_xy(other, *first.centres.T).sum()
        ),
        "other_clusters_inside_lymphocyte": int(
            shapely.intersects_xy(one, *second.centres.T).sum()
        ),
    }
