"""Scores of the lymphocytes and plasma cells that infiltrate the tumour."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from appliance.analysis.shapes import local_mean
from appliance.analysis.tumour import Tumour
from appliance.domain.geometry import UM2_PER_MM2, Mask
from appliance.domain.maps import MAP_UM, area_mm2, per_square
from appliance.domain.measurements import Absent, Phenotype
from appliance.domain.regions import Region, RegionKind
from appliance.domain.thresholds import Thresholds

TIL_UM2 = np.pi * 5.0**2
"""A cell 10 µm wide. Packed solid, that is 0.0127 per µm², the published mean within a TLS."""
CROWDING_UM = 40.0
HEAT_WINDOW_UM = 100.0
HOTTEST_PER_MM2 = 8000
"""The same on every slide, so that a colour always means one density."""
HOT_SPOT_UM = 400.0
TILE_UM = 1000.0
LEAST_TUMOUR_IN_TILE_MM2 = 0.05


def density(
    counts: NDArray[np.uint8], where: Mask, what: str, thresholds: Thresholds
) -> float | Absent:
    """Per mm²; `what` names the tissue in the reason for an absent value."""
    area = area_mm2(where)
    if area < thresholds.min_compartment_mm2 or not area:
        return Absent(f"The slide has too little {what}.")
    return int(counts[where].sum()) / area


def stromal_percentage(counts: NDArray[np.uint8], stroma: Mask) -> float:
    """Crowded cells overlap in a section, so no place counts as more than full."""
    occupied = local_mean(counts * stroma, CROWDING_UM)[stroma] * (TIL_UM2 / MAP_UM**2)
    return 100 * float(np.minimum(occupied / local_mean(stroma, CROWDING_UM)[stroma], 1).mean())


def heat_map(counts: NDArray[np.uint8], usable: Mask) -> NDArray[np.uint8]:
    """The density of lymphocytes around each pixel, from none at 0 to the hottest at 255."""
    cell_share, tissue_share = (
        local_mean(local_mean(plane, HEAT_WINDOW_UM / 2), HEAT_WINDOW_UM)
        for plane in (counts, usable)
    )
    scale = 255 * UM2_PER_MM2 / MAP_UM**2 / HOTTEST_PER_MM2
    heat = cv2.divide(cell_share, np.maximum(tissue_share, 1e-3), scale=scale, dtype=cv2.CV_8U)
    return np.asarray(heat, np.uint8)


@dataclass(frozen=True)
class HotSpot:
    x_um: float
    y_um: float
    per_mm2: float


def hot_spots(counts: NDArray[np.uint8], where: Mask, most: int = 5) -> list[HotSpot]:
    """The densest squares that do not overlap, and that lie at least half in `where`."""
    step = 4
    cells, share = (local_mean(p, HOT_SPOT_UM)[::step, ::step] for p in (counts * where, where))
    per_pixel = np.where(share >= 0.5, cells / np.maximum(share, 0.5), 0)
    reach, spots = round(HOT_SPOT_UM / MAP_UM / step), list[HotSpot]()
    per_pixel[: reach // 2] = per_pixel[-reach // 2 :] = 0  # There the mean is of a mirror image.
    per_pixel[:, : reach // 2] = per_pixel[:, -reach // 2 :] = 0
    while len(spots) < most and (peak := float(per_pixel.max())) > 0:
        y, x = divmod(int(per_pixel.argmax()), per_pixel.shape[1])
        spots.append(HotSpot(x * step * MAP_UM, y * step * MAP_UM, peak * UM2_PER_MM2 / MAP_UM**2))
        per_pixel[max(y - reach, 0) : y + reach, max(x - reach, 0) : x + reach] = 0
    return spots


@dataclass(frozen=True)
class PhenotypeMap:
    tiles: tuple[Region, ...]

    @classmethod
    def of(
        cls, counts: NDArray[np.uint8], tumour: Tumour, thresholds: Thresholds
    ) -> "PhenotypeMap":
        areas = [
            per_square(mask, TILE_UM) * MAP_UM**2 / UM2_PER_MM2
            for mask in (tumour.epithelium, tumour.stroma)
        ]
        inflamed, excluded = (
            (area >= thresholds.min_compartment_mm2)
            & (per_square(counts * mask, TILE_UM) >= cut_off * area)
            for area, mask, cut_off in zip(
                areas,
                (tumour.epithelium, tumour.stroma),
                (thresholds.inflamed_per_mm2, thresholds.excluded_per_mm2),
                strict=True,
            )
        )
        tiles = []
        for row, column in np.argwhere(areas[0] + areas[1] >= LEAST_TUMOUR_IN_TILE_MM2).tolist():
            kind = RegionKind.EXCLUDED if excluded[row, column] else RegionKind.DESERT
            square = shapely.box(*np.multiply((column, row, column + 1, row + 1), TILE_UM))
            tiles.append(Region(RegionKind.INFLAMED if inflamed[row, column] else kind, square))
        return cls(tuple(tiles))

    def share(self, *kinds: RegionKind) -> float:
        return sum(tile.kind in kinds for tile in self.tiles) / len(self.tiles)

    def phenotype(self, thresholds: Thresholds) -> Phenotype:
        if self.share(RegionKind.INFLAMED) >= thresholds.phenotype_tile_share:
            return Phenotype.INFLAMED
        if self.share(RegionKind.INFLAMED, RegionKind.EXCLUDED) >= thresholds.phenotype_tile_share:
            return Phenotype.EXCLUDED
        return Phenotype.DESERT
