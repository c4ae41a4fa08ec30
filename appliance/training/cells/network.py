"""The cell network: a dense map of nuclear centres, and a description of each centre.

Only the centre map is computed everywhere. Class and outline come from features sampled at the
centres, about one pixel in a thousand, so their head can be wide at almost no cost.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from appliance.domain.cells import RAYS, CellKind
from appliance.training.layers import Merge, convolution, stage

CENTRE_STRIDE = 2
COARSEST_STRIDE = 16
PEAK_WINDOW = 5
"""Centres closer than this many map cells (3 µm along an axis) are one nucleus."""

TYPICAL_RADIUS_PX = 7.0


class Description(NamedTuple):
    kind_logits: Tensor
    inflammatory_logits: Tensor
    """The same three classes as the colon sets draw them: any inflammatory cell comes first."""
    log_radii: Tensor


class CellNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = convolution(3, 16, kernel=4, stride=2)
        self.down4 = stage(16, 32)
        self.down8 = stage(32, 64)
        self.down16 = stage(64, 96, depth=2)
        self.up8 = Merge(96, 64)
        self.up4 = Merge(64, 32)
        self.centres = nn.Conv2d(32, CENTRE_STRIDE**2, 1)
        nn.init.constant_(self.centres.bias, -4.0)  # type: ignore[arg-type]
        self.head = nn.Sequential(
            nn.Linear(32 + 64 + 96, 128),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(128, 2 * len(CellKind) + RAYS),
        )

    def forward(self, rgb: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Centre logits and the feature pyramid of 8-bit images, batch by height by width by 3."""
        image = rgb.permute(0, 3, 1, 2).float() * (1 / 64) - 2.5
        by4 = self.down4(self.stem(image))
        by8 = self.down8(by4)
        by16 = self.down16(by8)
        by8 = self.up8(by16, by8)
        by4 = self.up4(by8, by4)
        return functional.pixel_shuffle(self.centres(by4), CENTRE_STRIDE), [by4, by8, by16]

    def describe(self, pyramid: list[Tensor], image: Tensor, xy: Tensor) -> Description:
        """Class and outline of the nuclei at `xy`, each in the batch's `image`."""
        sampled = [
            _sample(level, image, xy / stride - 0.5)
            for level, stride in zip(pyramid, (4, 8, COARSEST_STRIDE), strict=True)
        ]
        output = self.head(torch.cat(sampled, dim=1)).float()
        return Description(*output.split([len(CellKind), len(CellKind), RAYS], dim=1))


def _sample(level: Tensor, image: Tensor, xy: Tensor) -> Tensor:
    """Bilinear samples, so that a cell's class does not jump with its place on the grid."""
    _, channels, height, width = level.shape
    rows = level.permute(0, 2, 3, 1).reshape(-1, channels)
    corner = xy.floor()
    steps = torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]], device=xy.device)
    weights = (1 - ((xy - corner)[:, None] - steps).abs()).prod(dim=2, keepdim=True)
    x, y = (corner.long()[:, None] + steps).clamp(min=0).unbind(dim=2)
    index = (image[:, None] * height + y.clamp(max=height - 1)) * width + x.clamp(max=width - 1)
    return (functional.embedding(index, rows) * weights).sum(dim=1)


def find_peaks(centres: Tensor, threshold: Tensor | float) -> tuple[Tensor, Tensor, Tensor]:
    """The image index, pixel position and score of each local maximum of the centre logits."""
    rows = functional.max_pool2d(centres, (1, PEAK_WINDOW), 1, (0, PEAK_WINDOW // 2))
    highest = functional.max_pool2d(rows, (PEAK_WINDOW, 1), 1, (PEAK_WINDOW // 2, 0))
    floor = torch.logit(torch.as_tensor(threshold))
    image, y, x = (centres >= torch.maximum(highest, floor))[:, 0].nonzero().unbind(dim=1)
    _, _, height, width = centres.shape

    def score(dx: int, dy: int) -> Tensor:
        row, column = (y + dy).clamp(0, height - 1), (x + dx).clamp(0, width - 1)
        return centres.reshape(-1).index_select(0, (image * height + row) * width + column)

    def vertex(before: Tensor, after: Tensor) -> Tensor:
        return (after - before) / (2 * (2 * peak - before - after) + 1e-6)

    peak = score(0, 0)
    refined = [x + vertex(score(-1, 0), score(1, 0)), y + vertex(score(0, -1), score(0, 1))]
    return image, (torch.stack(refined, dim=1) + 0.5) * CENTRE_STRIDE, peak.sigmoid()


class FrozenCellNetwork(nn.Module):
    """What the pack holds: 8-bit tiles in, one row per nucleus out."""

    def __init__(self, network: CellNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, rgb: Tensor, threshold: Tensor) -> tuple[Tensor, ...]:
        centres, pyramid = self.network(rgb)
        image, xy, score = find_peaks(centres, threshold)
        kind, inflammatory, log_radii = self.network.describe(pyramid, image, xy)
        radii = log_radii.exp() * TYPICAL_RADIUS_PX
        return image, xy, score, kind.softmax(dim=1), inflammatory.softmax(dim=1), radii
