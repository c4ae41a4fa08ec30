"""From confidence maps to lymph nodes, TLS and their germinal centres."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from appliance.analysis.shapes import (
    closed,
    footprint,
    grown,
    local_mean,
    outlines,
    touching,
    window,
    without_holes,
    without_specks,
)
from appliance.analysis.tiling import TilePool
from appliance.analysis.tls.confidence import (
    FEATURE_STRIDE,
    GRID_UM,
    Confidence,
    Zone,
    cell_planes,
    predict,
)
from appliance.analysis.tls.contour import NEIGHBOURHOOD_SIGMA_UM, refine
from appliance.domain.cells import CellKind, Cells
from appliance.domain.geometry import Mask
from appliance.domain.maps import MAP_UM, Maps, count_map
from appliance.domain.regions import Aggregate
from appliance.domain.thresholds import Thresholds
from appliance.inference.network import Network

CORE_UM = 80.0
"""The side of a square as large as the smallest TLS of the published criteria."""
SMALLEST_NODE_UM2 = 1.5e6
"""Over six times the largest TLS that Barmpoutis (2021) measured."""
NODE_WINDOW_UM, CLEFT_UM = 1500.0, 100.0
"""A chain of TLS along a tumour's border may be as large as a node, but fills no such square."""
NODE_GAP_UM = 400.0
"""Sinuses and pigment break a node's map up; parts this close are one node."""
NODE_FRINGE_UM = 100.0
"""Follicles sit right under the capsule, where the node's own map fades."""
BEAN_SOLIDITY = 0.65
"""A node's pale medulla dents its map. A cuff around a tumour fills less of its hull than this."""


@dataclass(frozen=True, eq=False)
class Lymphocytes:
    """Those in usable tissue, counted per map pixel."""

    counts: NDArray[np.uint8]
    usable: Mask

    @classmethod
    def of(cls, cells: Cells, maps: Maps) -> "Lymphocytes":
        xy_um = cells.xy_um_of(CellKind.LYMPHOCYTE)
        return cls(count_map(maps.usable.shape, xy_um) * maps.usable, maps.usable)

    def within(self, aggregate: Aggregate) -> tuple[int, float]:
        """Their number, and their density per µm² outside the germinal centres."""
        box, inside = footprint(aggregate.outline_um, self.counts.shape)
        y, x = (np.mgrid[box.slices] + 0.5) * MAP_UM
        mantle = inside & self.usable[box.slices]
        for centre in aggregate.germinal_centres_um:
            mantle &= ~shapely.contains_xy(centre, x, y)
        counts, area_um2 = self.counts[box.slices], np.count_nonzero(mantle) * MAP_UM**2
        return int(counts[inside].sum()), int(counts[mantle].sum()) / max(area_um2, 1)

    def meets_criteria(self, aggregate: Aggregate, thresholds: Thresholds) -> bool:
        count, per_um2 = self.within(aggregate)
        return (
            count >= thresholds.min_tls_lymphocytes
            and aggregate.outline_um.area >= thresholds.min_tls_um2
            and per_um2 >= thresholds.min_tls_per_um2
        )


def find_tls(
    cells: Cells, maps: Maps, network: Network, thresholds: Thresholds, pool: TilePool
) -> tuple[list[Aggregate], list[shapely.Polygon]]:
    """The TLS, largest first, and the lymph nodes."""
    cut_offs, lymphocytes = network.pack.manifest.thresholds, Lymphocytes.of(cells, maps)
    planes = cell_planes(cells, maps.tissue, network.pack.manifest.input.planes)
    confidence = predict(planes, network, pool)
    nodes = find_nodes(confidence, cut_offs)
    return find_aggregates(confidence, cut_offs, nodes, lymphocytes, thresholds), nodes


def find_nodes(confidence: Confidence, cut_offs: Mapping[str, float]) -> list[shapely.Polygon]:
    """What the network calls a node, and any lymphoid mass too large and broad to be a TLS."""
    least = 255 * cut_offs["lymph_node"]
    lymphoid = without_specks(confidence.lymphoid >= least, SMALLEST_NODE_UM2 / 50, GRID_UM)
    if np.count_nonzero(lymphoid) * GRID_UM**2 < SMALLEST_NODE_UM2 / 2:
        return []
    mostly_lymphoid = local_mean(lymphoid, NODE_WINDOW_UM, GRID_UM) > 0.5
    broad = touching(closed(lymphoid, CLEFT_UM / 2, GRID_UM), mostly_lymphoid)
    called = lymphoid & (confidence.chances[..., Zone.LYMPH_NODE] >= least)
    cores = without_specks(broad | called, SMALLEST_NODE_UM2, GRID_UM)
    if not cores.any():
        return []
    parts = lymphoid & grown(cores, NODE_GAP_UM, GRID_UM)
    nodes = touching(closed(parts | cores, NODE_GAP_UM / 2, GRID_UM), cores)
    shapes = outlines(grown(nodes, NODE_FRINGE_UM, GRID_UM), GRID_UM)
    return list(shapely.get_parts(shapely.union_all([_with_medulla(node) for node in shapes])))


def _with_medulla(node: shapely.Polygon) -> shapely.Geometry:
    solid, hull = _solid(node), node.convex_hull
    return hull if solid.area >= BEAN_SOLIDITY * hull.area else solid


def find_aggregates(
    confidence: Confidence,
    cut_offs: Mapping[str, float],
    nodes: Sequence[shapely.Polygon],
    lymphocytes: Lymphocytes,
    thresholds: Thresholds,
) -> list[Aggregate]:
    """`cut_offs` are the pack's, searched on validation data; `thresholds` hold the criteria."""
    centres = candidates(confidence, Zone.GERMINAL_CENTRE, cut_offs)
    near_node = shapely.union_all(nodes)
    refined = [
        _refined(candidate, centres, lymphocytes)
        for candidate in candidates(confidence, Zone.TLS, cut_offs)
        if candidate.intersection(near_node).area < 0.2 * candidate.area
    ]
    # Two candidates may grow into each other, and are then one TLS.
    merged = map(_solid, shapely.get_parts(shapely.union_all(refined)))
    aggregates = [_aggregate(outline, centres, confidence) for outline in merged if outline.area]
    passed = [each for each in aggregates if lymphocytes.meets_criteria(each, thresholds)]
    return sorted(passed, key=lambda each: -each.outline_um.area)


def candidates(
    confidence: Confidence, zone: Zone, cut_offs: Mapping[str, float]
) -> list[shapely.Polygon]:
    """Where the zone is likely, around a core in which it is as sure as the pack may ask."""
    name, chances = zone.name.lower(), confidence.of(zone)
    likely = without_specks(chances >= 255 * cut_offs[name], cut_offs[f"{name}_um2"], GRID_UM)
    if sure := cut_offs.get(f"{name}_core"):
        likely = touching(likely, local_mean(chances, CORE_UM, GRID_UM) >= 255 * sure)
    return [_solid(shape) for shape in outlines(likely, GRID_UM)]


def _refined(
    candidate: shapely.Polygon, centres: Sequence[shapely.Polygon], lymphocytes: Lymphocytes
) -> shapely.Polygon:
    """Its germinal centres stay inside it, although they are poor in small lymphocytes."""
    room = candidate.envelope.buffer(2 * NEIGHBOURHOOD_SIGMA_UM, join_style="mitre")
    box, _ = footprint(room, lymphocytes.counts.shape)
    start, kept = (window(shapes, box) for shapes in ([candidate], _inside(centres, candidate)))
    inside = refine(start, lymphocytes.counts[box.slices]) | kept
    parts = outlines(without_holes(inside, 2000), origin=(box.left, box.top))
    return max(parts, key=lambda part: part.area, default=shapely.Polygon())


def _inside(centres: Sequence[shapely.Polygon], outline: shapely.Polygon) -> list[shapely.Polygon]:
    return [centre for centre in centres if centre.intersection(outline).area >= centre.area / 2]


def _aggregate(
    outline: shapely.Polygon, centres: Sequence[shapely.Polygon], confidence: Confidence
) -> Aggregate:
    box, inside = footprint(outline, confidence.chances.shape, GRID_UM)
    chance = confidence.lymphoid[box.slices][inside].sum() / max(inside.sum(), 1)
    y, x = np.nonzero(inside)
    seen = confidence.features[(y + box.top) // FEATURE_STRIDE, (x + box.left) // FEATURE_STRIDE]
    embedding = seen.sum(axis=0, dtype=float) / max(len(seen), 1)
    own_centres = tuple(_inside(centres, outline))
    return Aggregate(
        outline, own_centres, round(chance / 255, 3), tuple(embedding.round(3).tolist())
    )


def _solid(shape: shapely.Polygon) -> shapely.Polygon:
    return shapely.Polygon(shape.exterior)
