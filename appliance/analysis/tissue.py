"""A first look at the whole slide: where is the tissue, and how is it stained?"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.analysis.shapes import touching, without_holes, without_specks
from appliance.analysis.tiling import Crew
from appliance.domain.geometry import Box, Mask, Rgb
from appliance.domain.maps import MAP_UM
from appliance.domain.stain import OPTICAL_DENSITY
from appliance.slides.slide import BLANK, Slide

ABSORBANCE_SCALE = 64
"""Absorbance is held in bytes, this many steps to the unit."""

FAINTEST_STAIN = 0.06
"""An alveolar wall half as wide as a map pixel absorbs about twice this."""
FAINTEST_COLOUR = 0.025
"""Dust, smears and shadows are grey: they absorb every colour within this of each other."""
SMALLEST_FRAGMENT_UM2 = 2500
SMALLEST_AIR_SPACE_UM2 = 700
"""Smaller gaps are clefts and cytoplasm, and belong to the tissue around them."""
BLOCK_PX = 4096


@dataclass(frozen=True, eq=False)
class Survey:
    rgb: Rgb
    absorbance: NDArray[np.uint8]
    """Of red, green and blue, relative to this slide's glass."""
    tissue: Mask


def survey_slide(slide: Slide, crew: Crew) -> Survey:
    view = slide.view(MAP_UM)
    rgb = np.empty((view.bounds.height, view.bounds.width, 3), np.uint8)

    def read(block: Box) -> None:
        rgb[block.slices] = view.read(block)

    list(crew.map("Finding tissue", read, view.bounds.split(min(BLOCK_PX // view.shrinkage, 512))))
    rgb[_padding(rgb)] = BLANK
    absorbance = _absorbance(rgb)
    tissue = _tissue(absorbance)
    slide.check_covers(tissue, MAP_UM)
    return Survey(rgb, absorbance, tissue)


def extremes(image: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The least and the greatest channel of each pixel."""
    red, green, blue = (np.asarray(plane, np.uint8) for plane in cv2.split(image))
    return np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)


def _padding(rgb: Rgb) -> Mask:
    """Pure black that reaches the edge: some writers fill what was not scanned with it."""
    black = cv2.inRange(rgb, np.zeros(3), np.full(3, 4.0)) > 0
    if not black.any():
        return black
    edge = np.ones_like(black)
    edge[2:-2, 2:-2] = False
    return cv2.dilate(touching(black, edge).view(np.uint8), np.ones((5, 5), np.uint8)) > 0


def _glass(rgb: Rgb) -> NDArray[np.float64]:
    """Among nearly grey pixels, the brighter ones, since pale stroma can outnumber the glass.

    Pure white is left out: absent tiles have it.
    """
    step = max(round(np.sqrt(rgb.size / 3e5)), 1)
    sample = np.ascontiguousarray(rgb[::step, ::step])
    darkest, brightest = extremes(sample)
    candidates = (darkest > 190) & (darkest < BLANK) & (brightest - darkest < 16)
    if candidates.mean() < 0.005:
        return np.full(3, 250.0)
    brighter = candidates & (darkest >= np.percentile(darkest[candidates], 75))
    return np.asarray(np.median(sample[brighter], axis=0))


def _absorbance(rgb: Rgb) -> NDArray[np.uint8]:
    table = (OPTICAL_DENSITY[:, None, None] + np.log(_glass(rgb) / 255)) * ABSORBANCE_SCALE
    return np.asarray(cv2.LUT(rgb, table.round().clip(0, 255).astype(np.uint8)), np.uint8)


def _tissue(absorbance: NDArray[np.uint8]) -> Mask:
    least, most = extremes(absorbance)
    stained = most >= round(FAINTEST_STAIN * ABSORBANCE_SCALE)
    stained &= most - least >= round(FAINTEST_COLOUR * ABSORBANCE_SCALE)
    return without_holes(without_specks(stained, SMALLEST_FRAGMENT_UM2), SMALLEST_AIR_SPACE_UM2)
