"""The colour of a slide's glass and the strength of its two dyes, and the correction for them.

Every network and every colour rule sees corrected pixels: white glass, and a standard stain.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.domain.geometry import Mask, Rgb
from appliance.domain.stain import OPTICAL_DENSITY, STAINS
from appliance.slides.slide import BLANK

ABSORBANCE_SCALE = 64
"""Absorbance is held in bytes, this many steps to the unit."""

USUAL_GLASS = (250.0, 250.0, 250.0)
"""For an image that shows none."""
DIMMEST_GLASS = 140
GLASS_SPREAD = 0.04
"""Glass is nearly the brightest thing on a slide. Uneven light darkens it by up to this share."""
PINKEST_GLASS, MOST_TINTED_GLASS = 1.045, 1.25
"""Of red and blue over green, which parts glass from pale stroma, and of any two channels."""
LEAST_GLASS_SHARE = 0.002

STANDARD_HAEMATOXYLIN, STANDARD_EOSIN = 1.6, 0.24
"""Of the darkest nuclei and of typical tissue: about the medians of the training slides."""
NUCLEI_PERCENTILE, TISSUE_PERCENTILE = 99.0, 60.0
MOST_IMBALANCE = 1.75
"""Eosin also depends on what the tissue is, so it is corrected only this far beyond the nuclei."""
STRENGTH_RANGE = (0.15, 3.0)
FEWEST_STAINED_PX = 2000

_TO_DYES = np.linalg.inv(STAINS)
_TO_INTENSITY = np.rint(BLANK * np.exp(-np.arange(256) / ABSORBANCE_SCALE)).astype(np.uint8)


@dataclass(frozen=True)
class Colour:
    """How one scan differs from the standard. A strength of 1 is standard, and less is paler."""

    glass: tuple[float, float, float] = USUAL_GLASS
    haematoxylin: float = 1.0
    eosin: float = 1.0

    def absorbance(self, rgb: Rgb) -> NDArray[np.uint8]:
        """Of red, green and blue, as the standard stain on white glass would give it."""
        return np.asarray(cv2.transform(cv2.LUT(rgb, self._table), self._balance), np.uint8)

    def corrected(self, rgb: Rgb) -> Rgb:
        return np.asarray(cv2.LUT(self.absorbance(rgb), _TO_INTENSITY), np.uint8)

    @property
    def deepening(self) -> float:
        """The factor that brings a pale stain up to the standard, and 1 for a dark one."""
        return 1 / min(max(self.haematoxylin, STRENGTH_RANGE[0]), 1)

    def deepened(self, rgb: Rgb) -> Rgb:
        """On white glass and no paler than the standard, so that carbon stays black."""
        table = BLANK * np.exp(-self._over_glass.clip(0) * self.deepening)
        return np.asarray(cv2.LUT(rgb, table.round().astype(np.uint8)), np.uint8)

    @cached_property
    def _over_glass(self) -> NDArray[np.float64]:
        return np.asarray(OPTICAL_DENSITY[:, None, None] + np.log(np.divide(self.glass, BLANK)))

    @cached_property
    def _table(self) -> NDArray[np.uint8]:
        steps = self._over_glass * ABSORBANCE_SCALE / np.clip(self.haematoxylin, *STRENGTH_RANGE)
        return np.asarray(steps.round().clip(0, 255), np.uint8)

    @cached_property
    def _balance(self) -> NDArray[np.float64]:
        eosin = np.clip(self.haematoxylin / self.eosin, 1 / MOST_IMBALANCE, MOST_IMBALANCE)
        return np.asarray((_TO_DYES @ np.diag([1, eosin, np.sqrt(eosin)]) @ STAINS).T)


STANDARD = Colour((BLANK, BLANK, BLANK))
"""Of pixels that have been corrected already."""


def colour_of(rgb: Rgb) -> Colour:
    """Of a single field at full resolution, which may show little glass or none."""
    step = max(round(np.sqrt(rgb.size / 3e5)), 1)
    return measure_dyes(rgb[::step, ::step], find_glass(rgb))


def find_glass(rgb: Rgb) -> tuple[float, float, float]:
    """The colour of the brightest part that is not pink, however dim or tinted the lamp.

    Pure white is left out with its fringe, since scanners pad with it what they did not scan.
    """
    step = max(round(np.sqrt(rgb.size / 1e6)), 1)
    sample = np.ascontiguousarray(rgb[::step, ::step])
    white = cv2.inRange(sample, np.full(3, BLANK - 1.0), np.full(3, float(BLANK)))
    pixels = sample[cv2.dilate(white, np.ones((5, 5), np.uint8)) == 0].astype(np.float32)
    if not len(pixels):
        return USUAL_GLASS
    red, green, blue = pixels.T
    brightest = max(float(np.percentile(green, 99)), DIMMEST_GLASS)
    is_glass = (
        (green >= (1 - GLASS_SPREAD) * brightest)
        & (red + blue <= 2 * PINKEST_GLASS * green)
        & (pixels.max(axis=1) <= MOST_TINTED_GLASS * pixels.min(axis=1))
    )
    if is_glass.mean() < LEAST_GLASS_SHARE:
        return USUAL_GLASS
    return tuple(np.median(pixels[is_glass], axis=0).tolist())


def measure_dyes(rgb: Rgb, glass: tuple[float, float, float]) -> Colour:
    """From pixels of tissue at full resolution.

    A nucleus is about as dark in any tissue, so the darkest ones give the haematoxylin.
    """
    absorbance = (OPTICAL_DENSITY[rgb] + np.log(np.divide(glass, BLANK), dtype="f")).reshape(-1, 3)
    _, green, blue = absorbance.T
    # Carbon, ink and dust absorb blue as well as green. The floor follows the stain's strength.
    dyed = blue < 0.85 * green
    dyed &= green > max(0.12 * np.percentile(green[dyed], 99) if dyed.any() else 0, 0.03)
    if np.count_nonzero(dyed) < FEWEST_STAINED_PX:
        return Colour(glass)
    haematoxylin, eosin, _ = (absorbance[dyed] @ _TO_DYES).T
    return Colour(
        glass,
        round(
            max(float(np.percentile(haematoxylin, NUCLEI_PERCENTILE)), 0.01)
            / STANDARD_HAEMATOXYLIN,
            4,
        ),
        round(max(float(np.percentile(eosin, TISSUE_PERCENTILE)), 0.01) / STANDARD_EOSIN, 4),
    )


def has_he_colour(absorbance: NDArray[np.uint8]) -> Mask:
    """Both dyes absorb green best, and neither lets all blue through."""
    red, green, blue = cv2.split(absorbance)
    coloured: Mask = (red < cv2.convertScaleAbs(green, alpha=0.96)) & (blue < green)
    return coloured & (blue >= green // 8)
