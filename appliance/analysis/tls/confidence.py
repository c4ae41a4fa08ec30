"""The TLS network's input, drawn from the cells, and the confidence maps that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.analysis.tiling import TilePool, pooled
from appliance.domain.cells import CellKind, Cells
from appliance.domain.geometry import Box, Mask
from appliance.domain.maps import MAP_UM, count_map, pixel_index
from appliance.inference.network import Network

GRID_UM = 16.0
GRAIN_PX = 32
"""The TLS network's coarsest stride."""
TILE_PX = 768
FEATURES, FEATURE_STRIDE = 32, 4
AREA_STEP_UM2 = 4.0
"""Nuclear area is held in bytes, in steps of this size."""


class Zone(IntEnum):
    """The output's channels. They overlap: a germinal centre lies in a TLS or in a lymph node."""

    TLS = 0
    GERMINAL_CENTRE = 1
    LYMPH_NODE = 2


@dataclass(frozen=True, eq=False)
class Confidence:
    chances: NDArray[np.uint8]
    """Height by width by zone, out of 255."""
    features: NDArray[np.float16]
    """What the network saw, on a coarser grid: the source of each TLS's embedding."""

    @cached_property
    def lymphoid(self) -> NDArray[np.uint8]:
        """Of a TLS or a node. Up close the two look alike, so their extent has the last word."""
        either = cv2.add(self.chances[..., Zone.TLS], self.chances[..., Zone.LYMPH_NODE])
        return np.asarray(either, np.uint8)

    def of(self, zone: Zone) -> NDArray[np.uint8]:
        """The map from which a zone's objects are cut."""
        return self.lymphoid if zone == Zone.TLS else self.chances[..., zone]


def cell_planes(cells: Cells, tissue: Mask, names: Sequence[str]) -> NDArray[np.uint8]:
    """The named planes: counts of a kind of cell, summed nuclear area, and quarters of tissue.

    A pack that has no plane for plasma cells learnt them as lymphocytes.
    """
    factor = round(GRID_UM / MAP_UM)
    shape = pooled(tissue, factor).shape
    planes = {kind.value: count_map(shape, cells.xy_um_of(kind), GRID_UM) for kind in CellKind}
    if CellKind.PLASMA_CELL not in names:
        planes[CellKind.LYMPHOCYTE] += planes[CellKind.PLASMA_CELL]
    index = pixel_index(shape, cells.xy_um, GRID_UM)
    area = np.bincount(index, cells.area_um2 / AREA_STEP_UM2, shape[0] * shape[1]).reshape(shape)
    planes["nuclear_area"] = area.round().clip(0, 255).astype(np.uint8)
    quarters = cv2.boxFilter(
        tissue.view(np.uint8), -1, (factor, factor), anchor=(0, 0), normalize=False
    )
    planes["tissue"] = np.asarray(quarters[::factor, ::factor], np.uint8)
    return np.dstack([planes[name] for name in names])


def predict(planes: NDArray[np.uint8], network: Network, pool: TilePool) -> Confidence:
    contract, (height, width, _) = network.pack.manifest.input, planes.shape
    bounds = Box.of(planes).reduced(GRAIN_PX).scaled(GRAIN_PX)
    padded = np.pad(planes, ((0, bounds.height - height), (0, bounds.width - width), (0, 0)))
    coarse = bounds.reduced(FEATURE_STRIDE)
    chances = np.zeros((bounds.height, bounds.width, len(Zone)), np.uint8)
    features = np.zeros((coarse.height, coarse.width, FEATURES), np.float16)

    def run(tile: Box) -> None:
        window = tile.grown(contract.halo_px).clipped(bounds)
        own, seen = _from_every_side(padded[window.slices], network)
        inner = tile.relative_to(window)
        chances[tile.slices] = own[inner.slices] * 255 + 0.5
        features[tile.reduced(FEATURE_STRIDE).slices] = seen[inner.reduced(FEATURE_STRIDE).slices]

    tiles = [tile for tile in bounds.split(TILE_PX) if padded[tile.slices].any()]
    list(pool.map("Finding TLS", run, tiles))
    return Confidence(chances[:height, :width], features)


def _from_every_side(
    planes: NDArray[np.uint8], network: Network
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The mean chances of the four quarter turns, since a slide has no up, and the features."""
    upright = network.run({"planes": planes[None]})
    chances = upright["chances"][0]
    for turns in (1, 2, 3):
        turned = network.run({"planes": np.rot90(planes, turns)[None].copy()})
        chances += np.rot90(turned["chances"][0], -turns)
    return chances / 4, upright["features"][0]
