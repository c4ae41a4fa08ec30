"""Cell graphs, hulls and the grouping factor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from appliance.features.statistics import Floats


@dataclass(frozen=True, eq=False)
class CellGraph:
    """Cells joined where they are at most a radius apart."""

    size: int
    pairs: NDArray[np.intp]
    lengths: Floats

    @classmethod
    def of(cls, xy: Floats, radius: float) -> "CellGraph":
        pairs = KDTree(xy).query_pairs(radius, output_type="ndarray")
        return cls(len(xy), pairs, np.hypot(*(xy[pairs[:, 0]] - xy[pairs[:, 1]]).T))

    @cached_property
    def adjacency(self) -> csr_array:
        """Each edge both ways."""
        ends = np.concatenate([self.pairs, self.pairs[:, ::-1]]).T
        return csr_array((np.tile(self.lengths, 2), (ends[0], ends[1])), (self.size, self.size))

    @cached_property
    def component(self) -> NDArray[np.int32]:
        return connected_components(self.adjacency, directed=False)[1]

    @cached_property
    def component_sizes(self) -> NDArray[np.intp]:
        return np.bincount(self.component)


def hull(xy: Floats) -> shapely.Geometry:
    """Without area for fewer than three points."""
    return shapely.convex_hull(shapely.linestrings(xy)) if len(xy) >= 3 else shapely.Polygon()


def grouping_factor(xy: Floats, reach: float) -> Floats:
    """For each point, the sum of 1 / distance over the others within reach."""
    graph = CellGraph.of(xy, reach)
    closeness = 1 / np.where(graph.lengths > 0, graph.lengths, 1)
    return np.bincount(graph.pairs.ravel(), closeness.repeat(2), len(xy)).astype(np.float64)
