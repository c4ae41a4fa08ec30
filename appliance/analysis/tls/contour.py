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
    for _ in range(STEPS):
        force = np.tanh(_misfit(density, ~inside) - _misfit(density, inside))
        moved = core | limit & (_blur(inside + 0.45 * force, TENSION_SIGMA_UM) > 0.5)
        if (moved == inside).all():
            break
        inside = moved
    return inside


def _misfit(density: NDArray[np.float32], side: Mask) -> NDArray[np.float32]:
    """Minus the log likelihood of each density under the nearby part of one side."""
    weight, total, squares = (
        _blur(side * density**power, NEIGHBOURHOOD_SIGMA_UM) for power in range(3)
    )
    mean = total / (weight + 1e-6)
    variance = np.maximum(squares / (weight + 1e-6) - mean**2, 0.01)
    misfit: NDArray[np.float32] = np.log(variance) / 2 + (density - mean) ** 2 / (2 * variance)
    return misfit


def _blur(plane: NDArray[np.generic], sigma_um: float) -> NDArray[np.float32]:
    blurred = cv2.GaussianBlur(plane.astype(np.float32), (0, 0), sigma_um / MAP_UM)
    return np.asarray(blurred, np.float32)
