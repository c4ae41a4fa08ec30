"""The TLS network: a detail branch at 16 µm, with a context branch at 256 and 512 µm hooked in."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from appliance.analysis.tls.confidence import FEATURES, Zone
from appliance.training.layers import Merge, convolution, stage
from appliance.training.tls.examples import Plane

TYPICAL = (3.0, 2.0, 2.0, 2.0, 16.0, 4.0)
"""By plane, the value that is scaled to 1."""


class TlsNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.typical: Tensor
        self.register_buffer("typical", torch.tensor(TYPICAL)[:, None, None])
        self.detail2 = nn.Sequential(convolution(len(Plane), 16, 4, stride=2), convolution(16, 16))
        self.detail4 = stage(16, FEATURES)
        self.context8, self.context16 = stage(FEATURES, 32), stage(32, 32)
        self.context32 = stage(32, 32)
        self.hook16, self.hook8, self.hook4 = Merge(32, 32), Merge(32, 32), Merge(32, FEATURES)
        self.up2 = Merge(FEATURES, 16)
        self.logits = nn.Conv2d(16, len(Zone), 1)
        nn.init.constant_(self.logits.bias, -3.0)  # type: ignore[arg-type]

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        """Logits, and the features in which detail and context have just met.

        The logits are of lymphoid tissue, of a germinal centre, and that such tissue is a node's.
        """
        by2 = self.detail2(planes.permute(0, 3, 1, 2).float() / self.typical)
        by4 = self.detail4(by2)
        by8 = self.context8(by4)
        by16 = self.context16(by8)
        features = self.hook4(self.hook8(self.hook16(self.context32(by16), by16), by8), by4)
        logits = self.logits(self.up2(features, by2)).float()
        return functional.interpolate(logits, scale_factor=2.0, mode="bilinear"), features


class FrozenTlsNetwork(nn.Module):
    def __init__(self, network: TlsNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        logits, features = self.network(planes)
        lymphoid, centre, of_node = logits.sigmoid().unbind(dim=1)
        chances = torch.stack([lymphoid * (1 - of_node), centre, lymphoid * of_node], dim=3)
        return chances, features.permute(0, 2, 3, 1)
