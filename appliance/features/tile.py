"""One square of tissue, as the features see it. All lengths share one unit, normally µm."""

from dataclasses import dataclass
from functools import cached_property

from appliance.domain.geometry import Mask
from appliance.features.shape import Shapes
from appliance.features.statistics import Floats


@dataclass(frozen=True, eq=False)
class Tile:
    xy: Floats
    """From the tile's corner."""
    is_lymphocyte: Mask
    """The first of two groups. In a multiplex image it is the cells with one marker."""
    side: float
    tissue_area: float
    nuclear_area: Floats | None = None
    radii: Floats | None = None

    @cached_property
    def shapes(self) -> Shapes | None:
        return None if self.radii is None else Shapes.of(self.radii)
