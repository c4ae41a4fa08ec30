"""Building blocks that the image networks share."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval


def convolution(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    """Convolution, batch norm and ReLU, which freeze into one fused operator."""
    return nn.Sequential(
        nn.Conv2d(
            inputs, outputs, kernel, stride, (kernel - 1) // 2 * dilation, dilation, bias=False
        ),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def fold_norms(network: nn.Module) -> None:
    """Into their convolutions, after which no answer depends on the rest of its batch."""
    for parent in list(network.eval().modules()):
        for (name, conv), (next_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                parent.set_submodule(name, fuse_conv_bn_eval(conv, norm))
                parent.set_submodule(next_name, nn.Identity())


class Residual(nn.Module):
    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__()
        self.change = convolution(channels, channels, dilation=dilation)[:2]

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.change(features), inplace=True)


class WideResidual(nn.Module):
    """A residual block with a wider layer inside. It adds capacity, but no more reach."""

    def __init__(self, channels: int, inner: int) -> None:
        super().__init__()
        self.change = nn.Sequential(
            convolution(channels, inner), convolution(inner, channels, 1)[:2]
        )

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.change(features), inplace=True)


def stage(inputs: int, outputs: int, depth: int = 1) -> nn.Sequential:
    """Halve the resolution, then refine."""
    refinements = (Residual(outputs) for _ in range(depth))
    return nn.Sequential(convolution(inputs, outputs, stride=2), *refinements)


class Merge(nn.Module):
    """Bring coarse features up to the next finer level and blend them in."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(coarse, fine, 1)
        self.blend = Residual(fine)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        merged: Tensor = self.blend(
            fine + functional.interpolate(self.project(coarse), scale_factor=2.0)
        )
        return merged
