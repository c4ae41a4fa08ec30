"""What stains, scanners and compression do to a picture of the same tissue."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from appliance.domain.geometry import Rgb
from appliance.domain.stain import OPTICAL_DENSITY, STAINS


def restain(rgb: Rgb, random: Generator, strength: float = 1.0) -> Rgb:
    """Other dye batches and scanners: each stain's amount and hue, the contrast and the white."""
    amounts = np.exp(random.normal(0, (0.25, 0.3, 0.3)) * strength)
    hues = STAINS + random.normal(0, 0.05 * strength, (3, 3))
    mixing = np.linalg.inv(STAINS) @ (amounts[:, None] * hues)
    # Public training images are darker than routine lung sections, so paler is likelier.
    mixing *= np.exp(random.normal(-0.12, 0.22) * strength)
    # The densest spots lose most contrast in a pale scan, which is what hides lymphocytes.
    compression = max(random.normal(0.05, 0.25) * strength, -0.1)
    curve = OPTICAL_DENSITY / (1 + compression * np.minimum(OPTICAL_DENSITY, 3))
    tint = np.abs(random.normal(0, 0.04 * strength)) + random.normal(0, 0.015 * strength, (3, 1))
    density = cv2.transform(cv2.LUT(rgb, curve.astype(np.float32)), -np.hstack([mixing.T, tint]))
    return np.asarray(cv2.convertScaleAbs(cv2.exp(density), alpha=255), np.uint8)


def rescan(rgb: Rgb, random: Generator, max_blur_px: float = 1.1) -> Rgb:
    """Another focus, sharpening filter and JPEG quality."""
    if random.random() < 0.6:
        blurred = cv2.GaussianBlur(rgb, (0, 0), random.uniform(0.4, max_blur_px))
        share = 1.0 if random.random() < 0.55 else -random.uniform(0.3, 1.5)
        rgb = np.asarray(cv2.addWeighted(rgb, 1 - share, blurred, share, 0), np.uint8)
    return compress(rgb, int(random.integers(30, 95))) if random.random() < 0.5 else rgb


def compress(rgb: Rgb, quality: int) -> Rgb:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality]
    _, encoded = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), np.uint8)


def random_view(
    random: Generator, centre: NDArray[np.float64], size: int, scale_spread: float
) -> NDArray[np.float64]:
    """The affine map from pixel indices of an image to a turned, scaled square around `centre`."""
    if random.random() < 0.3:
        # Quarter turns copy pixels as they are; any other view is a little blurred by resampling.
        angle, scales, centre = (
            int(random.integers(4)) * np.pi / 2,
            np.ones(2),
            np.floor(centre) + 0.5,
        )
    else:
        angle = random.uniform(0, 2 * np.pi)
        scales = np.exp(random.uniform(-scale_spread, scale_spread) + random.normal(0, 0.03, 2))
    scales[0] *= random.choice((-1, 1))
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scales
    return np.column_stack([linear, (size - 1) / 2 - linear @ centre])


def smooth_noise(random: Generator, size: int, grain: int) -> NDArray[np.float32]:
    """A random square field of roughly unit variance, with blobs about `grain` pixels wide."""
    coarse = random.standard_normal((size // grain + 2,) * 2, np.float32)
    return np.asarray(cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC), np.float32)
