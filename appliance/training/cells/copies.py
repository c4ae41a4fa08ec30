"""The same tissue as another scan would show it, and the way from one to the other."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from appliance.domain.geometry import Rgb
from appliance.training.augment import compress, random_view, restain

OFF_CENTRE_PX = 8
"""Half the network's coarsest stride, so that a copy falls anywhere on its grid."""


@dataclass(frozen=True)
class Copies:
    """Of square crops: each is turned and moved, and most are restained or compressed."""

    rgb: Tensor
    moves: Tensor
    """The affine maps from the crops to their copies, where the first pixel spans 0 to 1."""

    @classmethod
    def of(cls, crops: Tensor, random: Generator, restaining: float) -> "Copies":
        copies = [_copy(rgb, random, restaining) for rgb in crops.cpu().numpy()]
        rgb, moves = (torch.from_numpy(np.stack(part)) for part in zip(*copies, strict=True))
        return cls(rgb.to(crops.device), moves.float().to(crops.device))

    def place(self, image: Tensor, xy: Tensor) -> Tensor:
        """Where points of the crops lie in their copies."""
        moves = self.moves[image]
        return (moves[..., :2] * xy[..., None, :]).sum(dim=-1) + moves[..., 2]

    def aligned(self, maps: Tensor, margin_px: float) -> tuple[Tensor, Tensor]:
        """The copies' maps on the crops' grid, and where both are clear of their edges."""
        side, cells = self.rgb.shape[1], maps.shape[-1]
        steps = (torch.arange(cells, device=maps.device) + 0.5) * side / cells
        xy = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=2)
        moved = self.place(torch.arange(len(maps), device=maps.device)[:, None, None], xy)
        both = torch.maximum((xy - side / 2).abs(), (moved - side / 2).abs())
        sampled = functional.grid_sample(maps, 2 * moved / side - 1, align_corners=False)
        return sampled, (both.amax(dim=3) < side / 2 - margin_px)[:, None]


def _copy(rgb: Rgb, random: Generator, restaining: float) -> tuple[Rgb, NDArray[np.float64]]:
    side = len(rgb)
    centre = (side - 1) / 2 + random.uniform(-OFF_CENTRE_PX, OFF_CENTRE_PX, 2)
    view = random_view(random, centre, side, scale_spread=0)
    moved = cv2.warpAffine(rgb, view, (side, side), None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)
    copy = np.asarray(moved, np.uint8)
    if random.random() < 0.5:
        copy = restain(copy, random, restaining)
    if random.random() < 0.5:
        copy = compress(copy, int(random.integers(40, 90)))
    view[:, 2] += 0.5 - view[:, :2].sum(axis=1) / 2
    return copy, view
