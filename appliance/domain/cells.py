"""The nuclei found in an image."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from appliance.domain.geometry import Spacing

RAYS = 16
"""An outline is this many radii, the first along +x and the next turning towards +y."""

RADIUS_STEP_UM = 0.125
"""Radii are whole multiples of this, so that one byte stores each without loss."""

RAY_ANGLES = np.arange(RAYS) * (2 * np.pi / RAYS)
RAY_DIRECTIONS = np.stack([np.cos(RAY_ANGLES), np.sin(RAY_ANGLES)], axis=1)


class CellKind(StrEnum):
    """What a nucleus belongs to. A kind's code is its place here, so new ones go last."""

    LYMPHOCYTE = "lymphocyte"
    EPITHELIAL = "epithelial"
    OTHER = "other"
    PLASMA_CELL = "plasma_cell"

    @property
    def code(self) -> int:
        return list(CellKind).index(self)


TIL_KINDS = (CellKind.LYMPHOCYTE, CellKind.PLASMA_CELL)
"""The cells that count as TILs, as the International TILs Working Group defines them."""


@dataclass(frozen=True, eq=False)
class Cells:
    """One row per nucleus. Pixel (0, 0) spans 0 to 1 on both axes of the finest level."""

    xy_um: NDArray[np.float32]
    kind_code: NDArray[np.uint8]
    score: NDArray[np.float32]
    """The volume of the nucleus's peak in the centre map, from 0 to 1."""
    radii_um: NDArray[np.float32]
    spacing: Spacing

    def __len__(self) -> int:
        return len(self.xy_um)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})

    @classmethod
    def join(cls, parts: Sequence["Cells"], spacing: Spacing) -> "Cells":
        """The rows of all parts, which may be none."""
        empty = cls(
            np.empty((0, 2), np.float32),
            np.empty(0, np.uint8),
            np.empty(0, np.float32),
            np.empty((0, RAYS), np.float32),
            spacing,
        )
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in (empty, *parts)])
            for name in _COLUMNS
        }
        return replace(empty, **columns)

    @property
    def xy(self) -> NDArray[np.float64]:
        """Centres in pixels of the image that was analysed."""
        return self.spacing.to_pixels(self.xy_um)

    @property
    def kind(self) -> NDArray[np.str_]:
        return np.array([kind.value for kind in CellKind])[self.kind_code]

    def are(self, *kinds: CellKind) -> NDArray[np.bool_]:
        """Which rows are of any of these kinds."""
        return np.array([kind in kinds for kind in CellKind])[self.kind_code]

    def xy_um_of(self, *kinds: CellKind) -> NDArray[np.float32]:
        return self.xy_um[self.are(*kinds)]

    @property
    def outlines_um(self) -> NDArray[np.float64]:
        """Polygons, cells by rays by 2."""
        outlines: NDArray[np.float64] = (
            self.xy_um[:, None] + self.radii_um[..., None] * RAY_DIRECTIONS
        )
        return outlines

    @cached_property
    def area_um2(self) -> NDArray[np.float32]:
        radii = self.radii_um
        wedges = np.einsum("ij,ij->i", radii[:, 1:], radii[:, :-1]) + radii[:, 0] * radii[:, -1]
        area: NDArray[np.float32] = wedges * np.float32(np.sin(2 * np.pi / RAYS) / 2)
        return area


_COLUMNS = tuple(field.name for field in fields(Cells) if field.name != "spacing")
