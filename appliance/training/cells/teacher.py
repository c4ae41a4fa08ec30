"""A pretrained network, too slow to ship, whose answers the small one learns to give."""

from torch import Tensor

from appliance.training.cells.network import CellModel, normalised
from appliance.training.dinov2 import WIDTH, Dinov2
from appliance.training.layers import convolution


class Teacher(CellModel):
    """A wider cell network that also sees what DINOv2 makes of the image."""

    def __init__(self) -> None:
        super().__init__((48, 96, 192), evidence_channels=64)
        self.encoder = Dinov2()
        self.from_encoder = convolution(WIDTH, 192, 1)

    def features(self, rgb: Tensor) -> list[Tensor]:
        return self.pyramid(self.stem(normalised(rgb)), self.from_encoder(self.encoder(rgb)))
