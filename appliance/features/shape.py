"""25 measures of each nucleus's outline, and the direction of its long axis."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from appliance.domain.cells import RAY_ANGLES
from appliance.domain.geometry import Mask
from appliance.features.statistics import Features, Floats

PIXEL_UM = 0.25
"""Hu's moments of a drawn line depend on its width, which was one pixel in the paper."""
BOXES_UM = np.array([0.25, 0.5, 1.0, 2.0])
HARMONICS = (-1, 2, -2, 3, -3, 4, -4, 5, -5, 6)


@dataclass(frozen=True, eq=False)
class Shapes:
    measures: dict[str, Floats]
    orientation_degrees: Floats

    @classmethod
    def of(cls, radii_um: Floats) -> "Shapes":
        """Outlines are complex numbers here, x + iy, with one row per nucleus."""
        corners = radii_um * np.exp(1j * RAY_ANGLES)
        following = np.roll(corners, -1, axis=1)
        wedges = (corners.conj() * following).imag / 2
        area = wedges.sum(axis=1)
        centroid = ((corners + following) * wedges).sum(axis=1) / (3 * area)
        outline = corners - centroid[:, None]
        rho = np.abs(outline)
        sides = np.abs(following - corners)
        relative = rho / rho.max(axis=1, keepdims=True)
        perimeter = sides.sum(axis=1)
        sparse = outline[:, ::2]
        spectrum = np.abs(np.fft.fft(outline))
        hu, angle = _moments(outline, sides)
        measures = {
            "area_ratio": area / (np.pi * rho.max(axis=1) ** 2),
            "distance_ratio": relative.mean(axis=1),
            "distance_std": relative.std(axis=1),
            "distance_variance": relative.var(axis=1),
            "long_short_ratio": np.abs(sparse - np.roll(sparse, 1, axis=1)).sum(axis=1) / perimeter,
            "perimeter_ratio": perimeter**2 / area,
            "smoothness": np.abs(
                rho - (np.roll(rho, 1, axis=1) + np.roll(rho, -1, axis=1)) / 2
            ).sum(axis=1),
            **{f"hu_{number}": moment for number, moment in enumerate(hu, start=1)},
            "fractal_dimension": _box_dimension(outline),
            **{
                f"fourier_{n}": spectrum[:, k] / spectrum[:, 1]
                for n, k in enumerate(HARMONICS, start=1)
            },
        }
        return cls(measures, np.degrees(angle) % 180)

    def summary(self, rows: Mask) -> Features:
        """100 features: four statistics of each measure over some nuclei."""
        table = np.stack([values[rows] for values in self.measures.values()])
        table = table if table.size else np.zeros((len(table), 1))
        least = table.min(axis=1)
        most = table.max(axis=1)
        statistics = {
            "mean": table.mean(axis=1),
            "std": table.std(axis=1),
            "median": np.median(table, axis=1),
            "min_over_max": np.divide(least, most, out=np.zeros(len(table)), where=most != 0),
        }
        return {
            f"shape_{name}_{statistic}": float(values[row])
            for row, name in enumerate(self.measures)
            for statistic, values in statistics.items()
        }


def _moments(outline: NDArray[np.complex128], sides: Floats) -> tuple[list[Floats], Floats]:
    """Hu's invariants, written with complex moments, and the angle of the long axis."""
    weights = (sides + np.roll(sides, 1, axis=1)) / (2 * PIXEL_UM)
    mass = weights.sum(axis=1, keepdims=True)
    shares = weights / mass
    pixels = outline / PIXEL_UM
    z = (pixels - (shares * pixels).sum(axis=1, keepdims=True)) / np.sqrt(mass)
    c11, c20, c21, c30 = (
        (shares * term).sum(axis=1) for term in (z * z.conj(), z * z, z * z * z.conj(), z * z * z)
    )
    skew = c30 * c21.conj() ** 3
    twist = c20 * c21.conj() ** 2
    hu = [c11.real, abs(c20) ** 2, abs(c30) ** 2, abs(c21) ** 2, skew.real, twist.real, skew.imag]
    return hu, np.angle(c20) / 2


def _box_dimension(outline: NDArray[np.complex128]) -> Floats:
    """A closed line enters as many boxes as it crosses grid lines."""
    xy = np.stack([outline.real, outline.imag])
    counts = []
    for box in BOXES_UM:
        cells = np.floor(xy / box + 0.5)
        counts.append(np.abs(cells - np.roll(cells, 1, axis=2)).sum(axis=(0, 2)).clip(1))
    scale = -np.log(BOXES_UM) + np.log(BOXES_UM).mean()
    return scale @ np.log(counts) / (scale @ scale)
