"""Scores of the lymphocytes that infiltrate the tumour."""

from dataclasses import dataclass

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

LYMPHOCYTE_UM2 = np.pi * 5.0**2
"""A cell 10 µm wide. Packed solid, that is 0.0127 per µm², the published mean within a TLS."""
CROWDING_UM = 40.0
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
    occupied = local_mean(counts * stroma, CROWDING_UM)[stroma] * (LYMPHOCYTE_UM2 / MAP_UM**2)
    return 100 * float(np.minimum(occupied / local_mean(stroma, CROWDING_UM)[stroma], 1).mean())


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
