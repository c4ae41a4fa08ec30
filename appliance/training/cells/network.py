"""The cell network: a dense map of nuclear centres, and a description of each centre.

Only the centre map is computed everywhere. Class and outline come from features sampled at the
centres, about one pixel in a thousand, so their head can be wide at almost no cost.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from appliance.domain.cells import RAYS, CellKind
from appliance.training.layers import Merge, Residual, convolution, stage

CENTRE_STRIDE = 2
CENTRE_SIGMA_PX = 2.8
"""Wide enough to forgive where a person clicked, narrow enough to part touching lymphocytes."""
COARSEST_STRIDE = 16
PEAK_WINDOW = 5
"""Centres closer than this many map cells (3 µm along an axis) are one nucleus."""

TYPICAL_RADIUS_PX = 7.0
GREY, LEVEL = 160, 1 / 64
"""The intensity that the network sees as zero, and what it sees of each level more."""
TYPICAL_PEAK, PEAK_POWER = 0.6, 3.0
"""People pass over faint nuclei, so a weak peak is seldom a marked lymphocyte, whatever it looks
like. The power is from a logistic fit to the training images."""


class Description(NamedTuple):
    kind_logits: Tensor
    inflammatory_logits: Tensor
    """The same three classes as the colon sets draw them: any inflammatory cell comes first."""
    log_radii: Tensor


class CellModel(nn.Module):
    """The heads that turn features at strides of 4, 8 and 16 into nuclei."""

    def __init__(self, widths: tuple[int, int, int]) -> None:
        super().__init__()
        self.centres = nn.Conv2d(widths[0], CENTRE_STRIDE**2, 1)
        nn.init.constant_(self.centres.bias, -4.0)  # type: ignore[arg-type]
        self.head = nn.Sequential(
            nn.Linear(sum(widths), 128),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(128, 2 * len(CellKind) + RAYS),
        )

    def features(self, rgb: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def forward(self, rgb: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Centre logits and the feature pyramid of 8-bit images, batch by height by width by 3."""
        pyramid = self.features(rgb)
        return functional.pixel_shuffle(self.centres(pyramid[0]), CENTRE_STRIDE), pyramid

    def describe(self, pyramid: list[Tensor], image: Tensor, xy: Tensor) -> Description:
        """Class and outline of the nuclei at `xy`, each in the batch's `image`."""
        sampled = [
            _sample(level, image, xy / stride - 0.5)
            for level, stride in zip(pyramid, (4, 8, COARSEST_STRIDE), strict=True)
        ]
        output = self.head(torch.cat(sampled, dim=1)).float()
        return Description(*output.split([len(CellKind), len(CellKind), RAYS], dim=1))


class CellNetwork(CellModel):
    def __init__(self) -> None:
        super().__init__((32, 64, 96))
        self.stem = convolution(3, 16, kernel=4, stride=2)
        self.down4 = stage(16, 32)
        self.down8 = stage(32, 64)
        self.down16 = stage(64, 96, depth=2)
        self.up8 = Merge(96, 64)
        self.up4 = Merge(64, 32)

    def deepen(self) -> None:
        """Add a block to each coarse level. They start as nothing, so all that was learnt holds."""
        for level, width in ((self.down8, 64), (self.down16, 96)):
            level.append(block := Residual(width))
            nn.init.zeros_(block.get_parameter("change.1.weight"))

    def features(self, rgb: Tensor) -> list[Tensor]:
        return self.pyramid(self.stem((rgb.permute(0, 3, 1, 2).float() - GREY) * LEVEL))

    def pyramid(self, by2: Tensor) -> list[Tensor]:
        by4 = self.down4(by2)
        by8 = self.down8(by4)
        by16 = self.down16(by8)
        by8 = self.up8(by16, by8)
        return [self.up4(by8, by4), by8, by16]


def weigh_by_peak(kind_logits: Tensor, peak: Tensor) -> Tensor:
    lymphocyte = PEAK_POWER * (peak / TYPICAL_PEAK).log()
    return kind_logits + functional.pad(lymphocyte[..., None], (0, len(CellKind) - 1))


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
    """The image index, pixel position and height of each local maximum of the centre logits."""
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


def find_nuclei(centres: Tensor, threshold: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The image, position, height and score of each peak whose score reaches the threshold.

    The score is its volume, relative to a certain nucleus's. Where a large nucleus's centre is in
    doubt its peak is low and wide, and height alone would lose it.
    """
    steps = torch.arange(PEAK_WINDOW) - PEAK_WINDOW // 2
    certain = torch.exp(-0.5 * (steps * CENTRE_STRIDE / CENTRE_SIGMA_PX) ** 2).mean() ** 2
    image, xy, peak = find_peaks(centres, threshold * certain)
    _, _, height, width = centres.shape
    x, y = ((xy / CENTRE_STRIDE).long()[..., None] + steps).clamp(min=0).unbind(dim=1)
    rows = (image[:, None] * height + y.clamp(max=height - 1)) * width
    index = (rows[:, :, None] + x.clamp(max=width - 1)[:, None]).flatten(1)
    score = functional.embedding(index, centres.reshape(-1, 1)).sigmoid().mean(dim=(1, 2)) / certain
    kept = (score >= threshold).nonzero()[:, 0]
    return image[kept], xy[kept], peak[kept], score[kept].clamp(max=1)
