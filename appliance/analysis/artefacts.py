"""Parts of the tissue in which no count can be trusted."""

from functools import partial

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from appliance.analysis.colour import ABSORBANCE_SCALE, has_he_colour
from appliance.analysis.detail import Detail
from appliance.analysis.shapes import (
    closed,
    filled,
    footprint,
    grown,
    opened,
    outlines,
    window,
    without_holes,
    without_specks,
)
from appliance.analysis.tiling import TilePool
from appliance.analysis.tissue import Survey, extremes
from appliance.domain.geometry import Mask
from appliance.domain.maps import MAP_UM, Artefact
from appliance.domain.thresholds import Thresholds

FRINGE_UM = 24.0
"""An artefact fades out, and disturbs the cell network a little beyond where it can be seen."""
SMALLEST_UM2 = 10_000
NARROWEST_STROKE_UM = 80.0
COMPRESSION_NOISE = 1.5
"""The curvature, in grey levels, that rounding and JPEG leave in a perfectly smooth image."""
SMALLEST_BUBBLE_UM = 200.0
FAINTEST_FOLD, FOLD_SURROUNDINGS_UM = 0.9, 150.0
FOLD_BLUER_BY = 0.06
"""The most by which a fold's ratio of red to green absorbance exceeds its surroundings'."""


def find_artefacts(
    survey: Survey, detail: Detail, thresholds: Thresholds, pool: TilePool
) -> NDArray[np.uint8]:
    """Where several apply, the later wins, since it is the cause of the earlier."""
    finders = {
        Artefact.BLUR: partial(_blur, survey.tissue, detail, thresholds.min_sharpness),
        Artefact.PIGMENT: partial(_pigment, survey.tissue, detail, thresholds.max_pigment_share),
        Artefact.FOLD: partial(_folds, survey),
        Artefact.BUBBLE: partial(_bubbles, survey),
        Artefact.INK: partial(find_ink, survey, faintest=0.2),
    }
    masks = pool.map("Finding artefacts", lambda kind: finders[kind](), list(finders))
    artefact = np.zeros(survey.tissue.shape, np.uint8)
    for kind, mask in zip(finders, masks, strict=True):
        if mask.any():
            artefact[mask if kind == Artefact.PIGMENT else grown(mask, FRINGE_UM)] = kind
    return artefact


def find_ink(survey: Survey, faintest: float) -> Mask:
    """Broad strokes that absorb at least `faintest`, in a colour that H&E does not give."""
    absorbance = np.asarray(cv2.blur(survey.absorbance, (3, 3)), np.uint8)
    _, green, blue = cv2.split(absorbance)
    foreign = (extremes(absorbance)[1] > faintest * ABSORBANCE_SCALE) & ~has_he_colour(absorbance)
    # Black and red ink absorb blue nearly as well as green, and more than any pool of blood does.
    foreign |= (blue > ABSORBANCE_SCALE) & (blue > cv2.convertScaleAbs(green, alpha=0.8))
    return without_specks(opened(foreign, NARROWEST_STROKE_UM / 2), SMALLEST_UM2)


def _blur(tissue: Mask, detail: Detail, min_sharpness: float) -> Mask:
    """A ratio of fine to coarse detail, so that pale tissue is not taken for blurred."""
    fine, coarse = (cv2.blur(plane * tissue, (5, 5)) for plane in (detail.fine, detail.coarse))
    noise = COMPRESSION_NOISE * detail.colour.deepening
    soft = tissue & (fine < cv2.convertScaleAbs(coarse, alpha=min_sharpness, beta=noise))
    soft = without_specks(soft, SMALLEST_UM2)
    return without_holes(closed(soft, 40), 4 * SMALLEST_UM2) if soft.any() else soft


def _pigment(tissue: Mask, detail: Detail, max_share: float) -> Mask:
    sooty = cv2.blur(np.ascontiguousarray(detail.carbon), (5, 5)) > 255 * max_share
    return without_specks(closed(sooty, 16) & grown(tissue, 48), 1500) if sooty.any() else sooty


def _folds(survey: Survey) -> Mask:
    """Long streaks much darker than their surroundings, yet of the same hue.

    A TLS or a strand of tumour is as dark, but bluer: its darkness comes from nuclei.
    """
    tissue, absorbance = survey.tissue, survey.absorbance
    green = np.asarray(cv2.blur(absorbance[..., 1], (3, 3)), np.uint8)
    floor = max(FAINTEST_FOLD * ABSORBANCE_SCALE, 1.3 * np.percentile(green[tissue], 90))
    streaks = []
    for shape in outlines(closed(without_specks(tissue & (green > floor), 4000), 16)):
        if (2 * shapely.minimum_bounding_radius(shape)) ** 2 < 4 * shape.area:
            continue
        box, near = footprint(shape.buffer(FOLD_SURROUNDINGS_UM), tissue.shape)
        inside = window([shape], box)
        around = near & ~grown(inside, FRINGE_UM) & tissue[box.slices]
        if inside.any() and around.any():
            own, other = (
                absorbance[box.slices][mask].mean(axis=0) + 1 for mask in (inside, around)
            )
            if own[1] > 1.7 * other[1] and own[0] / own[1] < other[0] / other[1] + FOLD_BLUER_BY:
                streaks.append(shape)
    return filled(streaks, tissue.shape)


def _bubbles(survey: Survey) -> Mask:
    """Air under the coverslip shows as a thin, grey, closed and rounded rim."""
    ridge = cv2.morphologyEx(survey.absorbance, cv2.MORPH_TOPHAT, np.ones((7, 7), np.uint8))
    least, most = extremes(np.asarray(ridge, np.uint8))
    rim = (least > 0.2 * ABSORBANCE_SCALE) & (least > cv2.convertScaleAbs(most, alpha=0.65))
    unbroken = grown(rim, MAP_UM).view(np.uint8)
    contours, hierarchy = cv2.findContours(unbroken, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    bubbles = np.zeros_like(unbroken)
    for index, contour in enumerate(contours):
        area, is_inside = cv2.contourArea(contour), hierarchy[0, index, 3] >= 0
        large = area * MAP_UM**2 > np.pi * SMALLEST_BUBBLE_UM**2 / 4
        if is_inside and large and area > 0.92 * cv2.contourArea(cv2.convexHull(contour)):
            cv2.drawContours(bubbles, [contour], 0, 1, cv2.FILLED)
            cv2.drawContours(bubbles, [contour], 0, 1, thickness=7)
    return bubbles.view(bool)
