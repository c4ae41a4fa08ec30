"""The cell network as a pack holds it: the same sums, arranged for ONNX Runtime's 8-bit kernels.

Those kernels keep channels last, where a reshape is free. They are slow on three channels and at
enlarging, which would otherwise take as long as all the other convolutions together.
"""

import copy

import torch
from torch import Tensor, nn

from appliance.training.cells.network import (
    CENTRE_STRIDE,
    GREY,
    LEVEL,
    TYPICAL_RADIUS_PX,
    CellNetwork,
    find_nuclei,
    weigh_by_peak,
)
from appliance.training.layers import Merge, fold_norms

GROUP_PX = 4


class FrozenCellNetwork(nn.Module):
    """8-bit tiles in, one row per nucleus out. It can be exported, but not run as it is."""

    def __init__(self, network: CellNetwork) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        fold_norms(self.network)
        self.stem = _GroupedStem(self.network.stem[0])
        for name, layer in list(self.network.named_children()):
            if isinstance(layer, Merge):
                self.network.set_submodule(name, _BroadcastMerge(layer))

    def forward(self, rgb: Tensor, threshold: Tensor) -> tuple[Tensor, ...]:
        pyramid = self.network.pyramid(self.stem(rgb))
        image, xy, peak, score = find_nuclei(self._centres(pyramid[0]), threshold)
        kind, inflammatory, log_radii = self.network.describe(pyramid, image, xy)
        radii = log_radii.exp() * TYPICAL_RADIUS_PX
        kind = weigh_by_peak(kind, peak)
        return image, xy, score, kind.softmax(dim=1), inflammatory.softmax(dim=1), radii

    def _centres(self, by4: Tensor) -> Tensor:
        images, channels, height, width = by4.shape
        layer, rows = self.network.centres, _channels_last(by4).reshape(-1, channels)
        logits = torch.addmm(layer.get_parameter("bias"), rows, layer.weight.flatten(1).T)
        squares = logits.reshape(images * height, width, CENTRE_STRIDE, CENTRE_STRIDE)
        return squares.transpose(1, 2).reshape(images, 1, height * CENTRE_STRIDE, -1)


class _GroupedStem(nn.Module):
    """Takes four neighbouring pixels as one of twelve channels, and gives two outputs for them."""

    def __init__(self, plain: nn.Module) -> None:
        super().__init__()
        assert isinstance(plain, nn.Conv2d)
        outputs, colours, side, _ = plain.weight.shape
        spread = torch.zeros(2, outputs, colours, side, 3 * GROUP_PX)
        for place in range(2):
            start = GROUP_PX - 1 + 2 * place
            spread[place, ..., start : start + side] = plain.weight.detach()
        weight = spread.unflatten(4, (3, GROUP_PX)).permute(0, 1, 5, 2, 3, 4)
        self.conv = nn.Conv2d(GROUP_PX * colours, 2 * outputs, (side, 3), (2, 1), 1)
        self.conv.load_state_dict(
            {
                "weight": weight.flatten(2, 3).flatten(0, 1),
                "bias": plain.get_parameter("bias").repeat(2),
            }
        )

    def forward(self, rgb: Tensor) -> Tensor:
        images, height, _, _ = rgb.shape
        grouped = rgb.reshape(images, height, -1, self.conv.in_channels).permute(0, 3, 1, 2)
        # Said this way, the 8-bit graph takes the pixels as they are.
        image = torch.onnx.ops.symbolic(
            "::DequantizeLinear",
            (grouped, torch.tensor(LEVEL), torch.tensor(GREY, dtype=torch.uint8)),
            dtype=torch.float32,
            shape=grouped.shape,
        )
        pairs = _channels_last(self.conv(image).relu())
        by2 = pairs.reshape(images, height // 2, -1, self.conv.out_channels // 2)
        return by2.permute(0, 3, 1, 2)


class _BroadcastMerge(nn.Module):
    """Doubles the columns by projecting twice, and the rows by broadcasting."""

    def __init__(self, merge: Merge) -> None:
        super().__init__()
        once, self.blend = merge.project, merge.blend
        self.project = nn.Conv2d(once.in_channels, 2 * once.out_channels, 1)
        self.project.load_state_dict(
            {name: torch.cat([value, value]) for name, value in once.state_dict().items()}
        )

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        images, channels, height, width = fine.shape
        row = width * channels
        projected = _channels_last(self.project(coarse)).reshape(-1, 1, row)
        merged = _channels_last(fine).reshape(-1, 2, row) + projected
        blended: Tensor = self.blend(
            merged.reshape(images, height, width, channels).permute(0, 3, 1, 2)
        )
        return blended


def _channels_last(features: Tensor) -> Tensor:
    return features.permute(0, 2, 3, 1).clone(memory_format=torch.contiguous_format)
