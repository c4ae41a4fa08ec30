"""From the tissue classes to the tumour bed, its compartments and its invasive margin."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.analysis.shapes import (
    closed,
    components,
    grown,
    opened,
    touching,
    without_holes,
    without_specks,
)
from appliance.analysis.tiling import pooled
from appliance.domain.geometry import UM2_PER_MM2, Mask
from appliance.domain.maps import MAP_UM, Compartment, Maps, area_mm2
from appliance.domain.thresholds import Thresholds

COARSE = 4
"""The bed and its margin are hundreds of micrometres wide, so a coarser grid draws them."""
COARSE_UM = COARSE * MAP_UM

SMALLEST_NEST_UM2 = 2000
RIM_UM = 64.0
"""The stroma that hugs the outermost nests is tumour stroma too."""
ENCLOSED_UM2 = 4e6
"""A scar or a necrotic core up to this size, ringed by tumour, belongs to the bed."""
SPARSEST_BED = 0.08
"""The least share of epithelium in a bed. Sparser ones are scattered mistakes, joined up."""
STEP = 1.15
"""In reaches. With this, the stroma among nests ends within the rim of a straight front."""
SPARSEST_STROMA = 0.01
"""Stroma with a smaller share of epithelium around it is the host's."""
HOST_UM = 200.0
"""Non-tumour tissue must be this wide to be host tissue, not a ragged edge or loose stroma."""


@dataclass(frozen=True, eq=False)
class Tumour:
    """All but `bed` hold usable tissue only, and none of a TLS or a lymph node."""

    bed: Mask
    epithelium: Mask
    stroma: Mask
    necrosis: Mask
    margin: Mask
    is_divided: bool = True
    """False in a drawn bed where the network saw too little epithelium to tell the stroma."""


def derive_tumour(
    maps: Maps, lymphoid: Mask, thresholds: Thresholds, drawn: Mask | None = None
) -> Tumour | None:
    """A bed that a pathologist has drawn is taken as it is."""
    scored = maps.usable & ~lymphoid
    epithelium = scored & (maps.compartment == Compartment.EPITHELIUM)
    section = closed(pooled(maps.tissue, COARSE), HOST_UM / 2, COARSE_UM)
    if drawn is None:
        coarse_bed = _bed(without_specks(epithelium, SMALLEST_NEST_UM2), section, maps, thresholds)
        bed = _fine(coarse_bed, maps)
        entrapped = opened(maps.tissue & (maps.compartment == Compartment.NON_TUMOUR), HOST_UM / 4)
        stroma = bed & scored & ~entrapped
    else:
        coarse_bed, bed, stroma = (_share(drawn) > 0.5) & section, drawn, drawn & scored
    dead = maps.compartment == Compartment.NECROSIS
    epithelium &= bed
    stroma &= ~(epithelium | dead)
    if not (living := area_mm2(epithelium) + area_mm2(stroma)):
        return None
    margin = _margin(coarse_bed, section & (_share(dead) < 0.5), thresholds.margin_um)
    return Tumour(
        bed,
        epithelium,
        stroma,
        bed & scored & dead,
        _fine(margin, maps) & scored & ~dead,
        is_divided=drawn is None or area_mm2(epithelium) >= SPARSEST_BED * living,
    )


def _bed(nests: Mask, section: Mask, maps: Maps, thresholds: Thresholds) -> Mask:
    share = _share(nests)
    foci = _foci(share, section, maps, thresholds)
    among = _among_nests(share, section, thresholds.tumour_reach_um)
    joined = closed(foci | among, HOST_UM / 2, COARSE_UM) & section
    return without_holes(touching(foci | joined, foci), ENCLOSED_UM2, COARSE_UM)


def _foci(share: NDArray[np.float32], section: Mask, maps: Maps, thresholds: Thresholds) -> Mask:
    """Groups of nests with enough epithelium to be believed."""
    joined = closed(share > 0.25, thresholds.tumour_gap_um / 2, COARSE_UM)
    foci = without_holes(grown(joined, RIM_UM, COARSE_UM) & section, ENCLOSED_UM2, COARSE_UM)
    labels, sizes = components(foci)
    epithelium, tissue = (
        np.bincount(labels[foci], plane[foci], len(sizes)) for plane in (share, _share(maps.tissue))
    )
    real = epithelium * COARSE_UM**2 >= thresholds.min_tumour_mm2 * UM2_PER_MM2
    kept: Mask = foci & (real & (epithelium >= SPARSEST_BED * tissue))[labels]
    return kept


def _among_nests(share: NDArray[np.float32], section: Mask, reach_um: float) -> Mask:
    """Where the section's smoothed share of epithelium would last for another step downhill.

    It falls steeply beyond a tumour and gently between nests. A nest weighs by its area and glass
    not at all, so a speck cannot move the border, and a needle core is taken at its full width.
    """
    sigma = reach_um / COARSE_UM
    epithelium, tissue = (
        cv2.GaussianBlur(plane, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
        for plane in (share * section, section.astype(np.float32))
    )
    smooth = epithelium / np.maximum(tissue, 1e-3)
    slope = np.hypot(*(cv2.Sobel(smooth, -1, dx, 1 - dx, scale=1 / 8) for dx in (0, 1)))
    among: Mask = section & (smooth - STEP * sigma * slope > SPARSEST_STROMA)
    return among


def _margin(bed: Mask, living: Mask, reach_um: float) -> Mask:
    """Only a border with host tissue is invasive; where the tumour meets glass, it was cut."""
    host = opened(living & ~bed, HOST_UM / 2, COARSE_UM)
    border = bed & grown(host, COARSE_UM, COARSE_UM)
    return touching(grown(border, reach_um, COARSE_UM) & (living | bed), border)


def _share(mask: Mask) -> NDArray[np.float32]:
    padded = np.pad(mask, [(0, -length % COARSE) for length in mask.shape]).view(np.uint8) * 255
    mean = cv2.resize(padded, None, fx=1 / COARSE, fy=1 / COARSE, interpolation=cv2.INTER_AREA)
    return np.asarray(mean, np.float32) / np.float32(255)


def _fine(mask: Mask, maps: Maps) -> Mask:
    height, width = maps.tissue.shape
    soft = cv2.GaussianBlur(mask.view(np.uint8) * 255, (3, 3), 0.7)
    return cv2.resize(soft, None, fx=COARSE, fy=COARSE)[:height, :width] > 110
