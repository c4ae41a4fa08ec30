"""Find every nucleus in the tissue, once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from appliance.analysis.tiling import Crew, plan_batches, read_batch
from appliance.domain.cells import RADIUS_STEP_UM, CellKind, Cells
from appliance.domain.geometry import Box, Mask, Rgb
from appliance.domain.maps import values_at
from appliance.inference.network import Network
from appliance.slides.slide import Slide

SEAM_PX = 4.0
"""Two tiles can place one nucleus a little apart, each beyond its own edge. So both keep what lies
this near their seam, and of two reports this close the weaker goes."""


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

    def detect(tiles: Sequence[Box]) -> list[tuple[Cells, Mask]]:
        rgb = read_batch(view, tiles, halo)
        found = network.run({"rgb": rgb, "threshold": np.array(manifest.thresholds["centre"], "f")})
        kinds = decide_kinds(found["kind"], manifest.thresholds["lymphocyte"])
        radii_um = (found["radii"] * (um / RADIUS_STEP_UM)).round().clip(1, 255) * RADIUS_STEP_UM
        parts = []
        for index, tile in enumerate(tiles):
            inspect(tile, rgb[index, halo:-halo, halo:-halo])
            xy = found["xy"] + np.array(tile.grown(halo)[:2], np.float32)
            inside = np.minimum(xy - tile[:2], tile[2:] - xy).min(axis=1)
            keep = (found["image"] == index) & (inside > -SEAM_PX)
            keep &= ((xy >= 0) & (xy * um < size_um)).all(axis=1) & values_at(tissue, xy * um)
            cells = Cells(xy * um, kinds, found["score"], radii_um, spacing)
            parts.append((cells[keep], inside[keep] < 2 * SEAM_PX))
        return parts

    batches = crew.map("Finding cells", detect, plan_batches(tissue, network))
    parts = [part for batch in batches for part in batch]
    interiors = [cells[~near_seam] for cells, near_seam in parts]
    seams = [cells[near_seam] for cells, near_seam in parts]
    del parts
    tile_of = np.repeat(np.arange(len(seams)), [len(cells) for cells in seams])
    return Cells.join([*interiors, _single(Cells.join(seams, spacing), tile_of, um)], spacing)


def decide_kinds(chances: NDArray[Any], lymphocyte_threshold: float) -> NDArray[np.uint8]:
    """A lymphocyte where that is likely enough, and otherwise the likelier of the rest."""
    lymphocyte, epithelial, other = chances.T
    rest = np.where(epithelial > other, CellKind.EPITHELIAL.code, CellKind.OTHER.code)
    kinds = np.where(lymphocyte >= lymphocyte_threshold, CellKind.LYMPHOCYTE.code, rest)
    return kinds.astype(np.uint8)


def _single(cells: Cells, tile_of: NDArray[np.intp], um: float) -> Cells:
    points = shapely.points(cells.xy_um)
    one, another = shapely.STRtree(points).query(points, "dwithin", distance=SEAM_PX * um)
    rank = np.argsort(np.argsort(cells.score, kind="stable"))
    doubles = one[(tile_of[one] != tile_of[another]) & (rank[one] < rank[another])]
    return cells[~np.isin(np.arange(len(cells)), doubles)]
