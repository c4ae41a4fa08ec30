"""What only full resolution shows about quality, gathered while the cells are being found."""

import cv2
import numpy as np

from appliance.analysis.colour import Colour
from appliance.domain.geometry import Box, Rgb
from appliance.domain.maps import MAP_UM
from appliance.slides.slide import paste, shrink

CARBON_BRIGHTEST = (88.0, 75.0, 76.0)
"""Of a 1 µm pixel that is mostly carbon."""
CARBON_TINT = 14
"""Carbon passes blue no better than green, give or take this; haematoxylin does."""


class Detail:
    """Three maps, filled tile by tile. Tiles do not overlap, so threads need no lock."""

    def __init__(self, shape: tuple[int, ...], um_per_px: float, colour: Colour) -> None:
        self.colour = colour
        self._planes = np.zeros((*shape, 3), np.uint8)
        self._pixels_per_map_pixel = round(MAP_UM / um_per_px)
        # Curvature of the green channel at 1 µm and at 2 µm, and the share of carbon out of 255.
        self.fine, self.coarse, self.carbon = self._planes.transpose(2, 0, 1)

    def add(self, tile: Box, rgb: Rgb) -> None:
        half = self.colour.deepened(shrink(rgb, 2))
        _, green, blue = (np.asarray(plane, np.uint8) for plane in cv2.split(half))
        fine, coarse = (
            cv2.convertScaleAbs(cv2.Laplacian(plane, cv2.CV_16S))
            for plane in (green, shrink(green, 2))
        )
        carbon = cv2.inRange(half, np.zeros(3), np.array(CARBON_BRIGHTEST))
        carbon[cv2.subtract(blue, green) > CARBON_TINT] = 0
        place = tile.reduced(self._pixels_per_map_pixel)
        means = [_mean_onto(np.asarray(plane, np.uint8), place) for plane in (fine, coarse, carbon)]
        paste(self._planes, Box.of(self._planes), np.dstack(means), place)


def _mean_onto(plane: Rgb, place: Box) -> Rgb:
    return shrink(plane, plane.shape[1] // place.width)
