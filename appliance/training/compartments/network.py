"""The compartment network: the first block of three ResNet-18 stages, and a light decoder."""

from torch import Tensor, nn
from torch.nn import functional

from appliance.domain.maps import Compartment
from appliance.training.layers import convolution
from appliance.training.resnet import ResNet


class CompartmentNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = ResNet(depth=1)
        self.from16, self.from8, self.from4 = (convolution(n, 32, 1) for n in (256, 128, 64))
        self.blend = convolution(32, 32)
        self.classes = nn.Conv2d(32, len(Compartment), 1)

    def forward(self, rgb: Tensor) -> Tensor:
        by4, by8, by16 = self.encoder(rgb)
        coarse = self.from8(by8) + functional.interpolate(self.from16(by16), scale_factor=2.0)
        fine = self.from4(by4) + functional.interpolate(coarse, scale_factor=2.0)
        logits: Tensor = self.classes(self.blend(fine))
        return logits


class FrozenCompartmentNetwork(nn.Module):
    """8-bit tiles in; out, the chance of each class on a grid four times coarser."""

    def __init__(self, network: CompartmentNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, rgb: Tensor) -> Tensor:
        # A mean over neighbours steadies the borders against the position of the stride.
        logits = functional.avg_pool2d(self.network(rgb), 3, 1, 1, count_include_pad=False)
        return logits.permute(0, 2, 3, 1).softmax(dim=3)
