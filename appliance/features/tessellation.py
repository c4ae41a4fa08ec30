"""51 measures of a point pattern: Voronoi cells, Delaunay triangles, spanning tree, neighbours."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import Delaunay, KDTree, QhullError

from appliance.features.statistics import SPREAD, Features, Floats, ratio, summarise

NEAREST = (3, 5, 7)
RADII_UM = (2.5, 5.0, 7.5, 10.0, 12.5)
THREE = ("mean", "std", "disorder")


@dataclass(frozen=True, eq=False)
class _Mesh:
    xy: Floats
    triangles: NDArray[np.int32]
    on_hull: NDArray[np.int32]

    @classmethod
    def of(cls, xy: Floats) -> "_Mesh":
        """Points on a line, or fewer than three, have no triangles."""
        try:
            delaunay = Delaunay(xy)
        except (QhullError, ValueError):
            return cls(xy, np.empty((0, 3), np.int32), np.empty(0, np.int32))
        return cls(xy, delaunay.simplices, delaunay.convex_hull.ravel())


def global_graphs(xy: Floats, side: float) -> Features:
    """Voronoi cells that leave the tile, a square of `side`, are dropped."""
    mesh = _Mesh.of(xy)
    corners = xy[mesh.triangles]
    sides = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)
    areas = np.abs(_cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])) / 2
    return {
        **_voronoi(mesh, side),
        **summarise("delaunay_side", sides, SPREAD),
        **summarise("delaunay_area", areas, SPREAD),
        **summarise("tree_edge", _spanning_tree(mesh, sides), SPREAD),
        **_neighbourhoods(xy),
    }


def _voronoi(mesh: _Mesh, side: float) -> Features:
    """A point's cell has for corners the circumcentres of the triangles that meet at it."""
    xy = mesh.xy
    owner = mesh.triangles.ravel()
    corners = _circumcentres(xy[mesh.triangles]).repeat(3, axis=0)
    dropped = np.zeros(len(xy), bool)
    dropped[mesh.on_hull] = True
    dropped[owner[~((corners >= 0) & (corners <= side)).all(axis=1)]] = True
    owner, corners = owner[~dropped[owner]], corners[~dropped[owner]]
    offsets = corners - xy[owner]
    order = np.argsort(owner * 8.0 + np.arctan2(offsets[:, 1], offsets[:, 0]))
    owner = owner[order]
    offsets = offsets[order]

    _, first, cell, sizes = np.unique(
        owner, return_index=True, return_inverse=True, return_counts=True
    )
    place = np.asarray(np.arange(len(owner)) - first[cell], np.intp)
    following = offsets[first[cell] + (place + 1) % sizes[cell]]
    areas = np.bincount(cell, _cross(offsets, following)) / 2
    perimeters = np.bincount(cell, np.hypot(*(following - offsets).T))
    later = sizes[cell] - 1 - place
    one = np.arange(len(owner)).repeat(later)
    steps = np.arange(len(one)) - (later.cumsum() - later).repeat(later)
    other = np.asarray(one + 1 + steps, np.intp)
    chords = np.hypot(*(offsets[one] - offsets[other]).T)
    return {
        **summarise("voronoi_area", areas, SPREAD),
        **summarise("voronoi_perimeter", perimeters, SPREAD),
        # Points on one circle give the same corner twice, which is no chord.
        **summarise("voronoi_chord", chords[chords > 1e-9 * side], SPREAD),
        "voronoi_total_area": float(areas.sum()),
        "points": len(xy),
        "points_per_voronoi_area": ratio(len(xy), areas.sum()),
    }


def _circumcentres(corners: Floats) -> Floats:
    b, c = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    across = (b**2).sum(axis=1)[:, None] * c - (c**2).sum(axis=1)[:, None] * b
    with np.errstate(all="ignore"):
        return corners[:, 0] + across[:, ::-1] * (1, -1) / (2 * _cross(b, c))[:, None]


def _spanning_tree(mesh: _Mesh, sides: Floats) -> Floats:
    """It lies within the triangulation; without one, it joins the points along their line."""
    if not len(mesh.triangles):
        return np.hypot(*np.diff(np.unique(mesh.xy, axis=0), axis=0).T)
    ends = mesh.triangles.ravel(), np.roll(mesh.triangles, 1, axis=1).ravel()
    return minimum_spanning_tree(csr_array((sides.ravel(), ends), (len(mesh.xy),) * 2)).data


def _neighbourhoods(xy: Floats) -> Features:
    tree = KDTree(xy)
    features = Features()
    distances = np.reshape(tree.query(xy, max(NEAREST) + 1)[0], (len(xy), max(NEAREST) + 1))
    for k in NEAREST:
        features |= summarise(
            f"nearest_{k}", distances[:, : k + 1].sum(axis=1) if len(xy) > k else [], THREE
        )
    pairs = tree.query_pairs(max(RADII_UM), output_type="ndarray")
    lengths = np.hypot(*(xy[pairs[:, 0]] - xy[pairs[:, 1]]).T)
    for radius in RADII_UM:
        counts = np.bincount(pairs[lengths <= radius].ravel(), minlength=len(xy))
        features |= summarise(f"within_{round(radius * 1000)}nm", counts, THREE)
    return features


def _cross(a: Floats, b: Floats) -> Floats:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]
