"""Find every nucleus in the tissue, once."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from appliance.analysis.tiling import Crew, plan_batches, read_batch
from appliance.domain.cells import RADIUS_STEP_UM, RAYS, CellKind, Cells
from appliance.domain.geometry import Box, Mask, Rgb
from appliance.domain.maps import values_at
from appliance.inference.network import Network
from appliance.slides.slide import Slide

CPU_TILE_PX = 1024
SEAM_PX = 4.0
"""Two tiles can place one nucleus a little apart, each beyond its own edge. So both keep what lies
this near their seam, and of two reports this close the weaker goes."""
_ROW = np.dtype(
    [("xy_um", "f4", 2), ("score", "f4"), ("kind", "u1"), ("steps", "u1", RAYS), ("seam_of", "u4")]
)
"""A nucleus while millions are gathered. `seam_of` is its tile's number if it is near the edge."""


def find_cells(
    slide: Slide,
    tissue: Mask,
    network: Network,
    crew: Crew,
    inspect: Callable[[Box, Rgb], None] = lambda tile, rgb: None,
) -> Cells:
    """`inspect` sees each tile as it is decoded, on any thread, so none is decoded again."""
    manifest = network.pack.manifest
    um, halo = manifest.input.um_per_px, manifest.input.halo_px
    view, spacing = slide.view(um), slide.info.spacing
    size_um = spacing.to_um((slide.info.width_px, slide.info.height_px))
    batches = plan_batches(tissue, network, CPU_TILE_PX)
    number_of = {tile: number for number, tile in enumerate(chain(*batches), start=1)}

    def detect(tiles: Sequence[Box]) -> NDArray[np.void]:
        rgb = read_batch(view, tiles, halo)
        for index, tile in enumerate(tiles):
            inspect(tile, rgb[index, halo:-halo, halo:-halo])
        found = network.run({"rgb": rgb, "threshold": np.array(manifest.thresholds["centre"], "f")})
        own = np.array(tiles, np.float32)[found["image"]]
        xy = found["xy"] + (own[:, :2] - halo)
        inside = np.minimum(xy - own[:, :2], own[:, 2:] - xy).min(axis=1)
        rows = np.empty(len(xy), _ROW)
        rows["xy_um"], rows["score"] = xy * um, found["score"]
        rows["kind"] = decide_kinds(found["kind"], manifest.thresholds["lymphocyte"])
        rows["steps"] = (found["radii"] * (um / RADIUS_STEP_UM)).round().clip(1, 255)
        numbers = np.array([number_of[tile] for tile in tiles])[found["image"]]
        rows["seam_of"] = np.where(inside < 2 * SEAM_PX, numbers, 0)
        on_slide = ((xy >= 0) & (xy * um < size_um)).all(axis=1)
        return rows[(inside > -SEAM_PX) & on_slide & values_at(tissue, xy * um)]

    rows = _gathered(crew.map("Finding cells", detect, batches))
    rows = np.delete(rows, _doubles(rows, SEAM_PX * um))
    xy_um, kinds, score = (rows[name].copy() for name in ("xy_um", "kind", "score"))
    return Cells(xy_um, kinds, score, rows["steps"] * np.float32(RADIUS_STEP_UM), spacing)


def decide_kinds(chances: NDArray[Any], lymphocyte_threshold: float) -> NDArray[np.uint8]:
    """A lymphocyte where that is likely enough, and otherwise the likelier of the rest."""
    lymphocyte, epithelial, other = chances.T
    rest = np.where(epithelial > other, CellKind.EPITHELIAL.code, CellKind.OTHER.code)
    kinds = np.where(lymphocyte >= lymphocyte_threshold, CellKind.LYMPHOCYTE.code, rest)
    return kinds.astype(np.uint8)


def _gathered(parts: Iterable[NDArray[np.void]]) -> NDArray[np.void]:
    """Into one block as they come. Kept apart, they would fragment the heap."""
    block = bytearray()
    for part in parts:
        block += part.tobytes()
    return np.frombuffer(block, _ROW)


def _doubles(rows: NDArray[np.void], within_um: float) -> NDArray[np.intp]:
    """Which rows repeat a stronger one from another tile."""
    seam = np.flatnonzero(rows["seam_of"])
    points, tile_of = shapely.points(rows["xy_um"][seam]), rows["seam_of"][seam]
    one, another = shapely.STRtree(points).query(points, "dwithin", distance=within_um)
    rank = np.argsort(np.argsort(rows["score"][seam], kind="stable"))
    return np.asarray(seam[one[(tile_of[one] != tile_of[another]) & (rank[one] < rank[another])]])
