"""What kind of tissue each map pixel shows, as far as the pixels alone can tell."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from appliance.analysis.shapes import local_mean, opened, without_specks
from appliance.analysis.tiling import Crew, plan_batches, read_batch
from appliance.analysis.tissue import Survey
from appliance.domain.cells import CellKind, Cells
from appliance.domain.geometry import Box, Mask
from appliance.domain.maps import MAP_UM, Compartment, count_map
from appliance.inference.network import Network
from appliance.slides.slide import Slide, paste

CPU_TILE_PX = 640
"""A tile of this network then takes about the memory that one of the cell network does."""
NEIGHBOURHOOD_UM = 120.0
FEWEST_NUCLEI_PER_MM2 = 500
"""Tumour epithelium has several thousand. With fewer than this it is debris, keratin or mucus."""
LYMPHOID_PER_MM2 = 8000
LYMPHOID_SHARE = 0.8
"""Denser and purer than any intra-epithelial infiltrate: this is lymphoid tissue."""


def classify_tissue(
    slide: Slide, survey: Survey, cells: Cells, network: Network, crew: Crew
) -> NDArray[np.uint8]:
    contract = network.pack.manifest.input
    view, per_map_pixel = slide.view(contract.um_per_px), round(MAP_UM / contract.um_per_px)
    halo = contract.halo_px // per_map_pixel
    classes = np.zeros(survey.tissue.shape, np.uint8)

    def classify(tiles: Sequence[Box]) -> None:
        chances = network.run({"rgb": read_batch(view, tiles, contract.halo_px)})["chances"]
        for tile, own in zip(tiles, chances[:, halo:-halo, halo:-halo], strict=True):
            likeliest = own.argmax(axis=2).astype(np.uint8)
            paste(classes, Box.of(classes), likeliest, tile.reduced(per_map_pixel))

    list(crew.map("Finding tumour", classify, plan_batches(survey.tissue, network, CPU_TILE_PX)))
    classes *= survey.tissue
    _overrule_by_cells(classes, survey, cells)
    return classes


def _overrule_by_cells(classes: NDArray[np.uint8], survey: Survey, cells: Cells) -> None:
    """The network sees no single nucleus, so the cell table has the last word."""
    lymphoid, few_nuclei, no_nuclei = _cellularity(survey.tissue, cells)
    epithelium = classes == Compartment.EPITHELIUM
    crush = _crush(survey, classes, few_nuclei)
    classes[epithelium & lymphoid] = Compartment.STROMA
    classes[crush | epithelium & no_nuclei] = Compartment.NECROSIS


def _cellularity(tissue: Mask, cells: Cells) -> tuple[Mask, Mask, Mask]:
    """Where the tissue is lymphoid, where it has few nuclei, and where next to none."""
    tissue_mm2 = local_mean(tissue, NEIGHBOURHOOD_UM) * (MAP_UM**2 / 1e6)
    nuclei, lymphocytes = (
        local_mean(count_map(tissue.shape, xy_um), NEIGHBOURHOOD_UM)
        for xy_um in (cells.xy_um, cells.xy_um_of(CellKind.LYMPHOCYTE))
    )
    return (
        (lymphocytes > LYMPHOID_PER_MM2 * tissue_mm2) & (lymphocytes > LYMPHOID_SHARE * nuclei),
        nuclei < 0.3 * LYMPHOID_PER_MM2 * tissue_mm2,
        nuclei < FEWEST_NUCLEI_PER_MM2 * tissue_mm2,
    )


def _crush(survey: Survey, classes: NDArray[np.uint8], few_nuclei: Mask) -> Mask:
    """Stroma with more haematoxylin than the tumour has, yet few nuclei: they are smeared."""
    epithelium, red = classes == Compartment.EPITHELIUM, survey.absorbance[..., 0]
    if not epithelium.any():
        return epithelium
    smeared = survey.tissue & ~epithelium & few_nuclei & (red > np.percentile(red[epithelium], 75))
    return without_specks(opened(smeared, 16), 2500)
