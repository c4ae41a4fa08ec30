"""An active contour that moves a border to where the local lymphocyte density changes."""

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.analysis.shapes import grown
from appliance.domain.geometry import Mask
from appliance.domain.maps import MAP_UM

REACH_UM = 48.0
"""The contour refines a border. Left free, it would run off into diffuse inflammation."""
DENSITY_SIGMA_UM = 12.0
NEIGHBOURHOOD_SIGMA_UM = 60.0
TENSION_SIGMA_UM = 12.0
STEPS = 8


def refine(start: Mask, lymphocytes: NDArray[np.uint8]) -> Mask:
    """Local Gaussian fitting: each pixel joins the side whose nearby densities explain it better.

    Blurring and thresholding the result at each step moves the border by its curvature.
    """
    density = _blur(lymphocytes, DENSITY_SIGMA_UM)
    core, limit, inside = ~grown(~start, REACH_UM), grown(start, REACH_UM), start
    both_sides = _nearby_sums(density, np.ones_like(start))
    for _ in range(STEPS):
        own = _nearby_sums(density, inside)
        force = np.tanh(_misfit(density, both_sides - own) - _misfit(density, own))
        moved = core | limit & (_blur(inside + 0.45 * force, TENSION_SIGMA_UM) > 0.5)
        if (moved == inside).all():
            break
        inside = moved
    return inside


def _nearby_sums(density: NDArray[np.float32], side: Mask) -> NDArray[np.float32]:
    """Of one, the density and its square, over the nearby part of one side."""
    return np.stack([_blur(side * density**power, NEIGHBOURHOOD_SIGMA_UM) for power in range(3)])


def _misfit(density: NDArray[np.float32], sums: NDArray[np.float32]) -> NDArray[np.float32]:
    """Minus the log likelihood of each density under the Gaussian that the sums describe."""
    weight, total, squares = sums
    mean = total / (weight + 1e-6)
    variance = np.maximum(squares / (weight + 1e-6) - mean**2, 0.01)
    misfit: NDArray[np.float32] = np.log(variance) / 2 + (density - mean) ** 2 / (2 * variance)
    return misfit


def _blur(plane: NDArray[np.generic], sigma_um: float) -> NDArray[np.float32]:
    blurred = cv2.GaussianBlur(plane.astype(np.float32), (0, 0), sigma_um / MAP_UM)
    return np.asarray(blurred, np.float32)
