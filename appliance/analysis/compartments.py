"""Tissue classes from a site's own compartment pack of format 1, which reads coarser pixels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from appliance.analysis.tiling import TilePool, plan_batches, stacked
from appliance.domain.geometry import Box, Mask
from appliance.domain.maps import MAP_UM
from appliance.inference.network import Network
from appliance.slides.slide import Slide, paste

CPU_TILE_PX = 640
"""A tile of this network then takes about the memory that one of the cell network does."""


def classify_tissue(
    slide: Slide, tissue: Mask, network: Network, pool: TilePool
) -> NDArray[np.uint8]:
    contract = network.pack.manifest.input
    view, per_map_pixel = slide.view(contract.um_per_px), round(MAP_UM / contract.um_per_px)
    halo = contract.halo_px // per_map_pixel
    classes = np.zeros(tissue.shape, np.uint8)

    def classify(tiles: Sequence[Box]) -> None:
        rgb = stacked([view.read(tile.grown(contract.halo_px)) for tile in tiles])
        chances = network.run({"rgb": rgb})["chances"]
        for tile, own in zip(tiles, chances[:, halo:-halo, halo:-halo], strict=True):
            likeliest = own.argmax(axis=2).astype(np.uint8)
            paste(classes, Box.of(classes), likeliest, tile.reduced(per_map_pixel))

    list(pool.map("Finding tumour", classify, plan_batches(tissue, network, CPU_TILE_PX)))
    return classes * tissue
