"""Scales and rectangles. Lengths are micrometres unless their name says pixels."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Rgb: TypeAlias = NDArray[np.uint8]
"""An image, height by width by 3."""

Mask: TypeAlias = NDArray[np.bool_]

UM2_PER_MM2 = 1e6


@dataclass(frozen=True)
class Spacing:
    """The size of one pixel, which need not be square."""

    x_um: float
    y_um: float

    @classmethod
    def square(cls, um: float) -> "Spacing":
        return cls(um, um)

    @property
    def coarsest_um(self) -> float:
        return max(self.x_um, self.y_um)

    def to_pixels(self, xy_um: ArrayLike) -> NDArray[np.float64]:
        return np.divide(xy_um, (self.x_um, self.y_um))

    def to_um(self, xy_px: ArrayLike) -> NDArray[np.float64]:
        return np.multiply(xy_px, (self.x_um, self.y_um))


class Box(NamedTuple):
    """A rectangle of whole pixels; the right and bottom edges lie outside it."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, image: NDArray[np.generic]) -> "Box":
        return cls(0, 0, image.shape[1], image.shape[0])

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def is_empty(self) -> bool:
        return self.width <= 0 or self.height <= 0

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, margin: int) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def scaled(self, factor: int) -> "Box":
        return Box(*(edge * factor for edge in self))

    def reduced(self, factor: int) -> "Box":
        """The smallest box that covers this one on a grid `factor` times coarser."""
        left, top, right, bottom = self
        return Box(left // factor, top // factor, -(-right // factor), -(-bottom // factor))

    def relative_to(self, other: "Box") -> "Box":
        x, y = other.left, other.top
        return Box(self.left - x, self.top - y, self.right - x, self.bottom - y)

    def clipped(self, bounds: "Box") -> "Box":
        return Box(
            max(self.left, bounds.left),
            max(self.top, bounds.top),
            min(self.right, bounds.right),
            min(self.bottom, bounds.bottom),
        )

    def split(self, size: int) -> list["Box"]:
        """Row by row, the squares of at most `size` that make up this box."""
        return [
            Box(x, y, x + size, y + size).clipped(self)
            for y in range(self.top, self.bottom, size)
            for x in range(self.left, self.right, size)
        ]
