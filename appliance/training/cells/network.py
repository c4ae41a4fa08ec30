"""The cell network: nuclei and the evidence for tissue from pixels, then classes from context.

Only the centre map is computed everywhere. Class and outline come from features sampled at the
centres, about one pixel in a thousand, so their head can be wide at almost no cost.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from appliance.domain.cells import RAYS
from appliance.domain.maps import Compartment
from appliance.training.cells.classes import CELL_CLASSES
from appliance.training.layers import Merge, Residual, WideResidual, convolution, stage

CENTRE_STRIDE = 2
CENTRE_SIGMA_PX = 2.8
"""Wide enough to forgive where a person clicked, narrow enough to part touching lymphocytes."""
COARSEST_STRIDE = 16
WIDTHS = (32, 64, 96)
STRIDES = (4, 8, COARSEST_STRIDE)
"""Of the feature pyramid. The coarsest is the maps' grid."""
EVIDENCE_CHANNELS = 16
"""A whole slide's evidence is held in memory, a byte to each channel and map pixel."""

TYPICAL_RADIUS_PX = 7.0
GREY, LEVEL = 160, 1 / 64
"""The intensity that the network sees as zero, and what it sees of each level more."""


class Answer(NamedTuple):
    """What a network makes of a batch of crops. The centres and the tissue are logits."""

    centres: Tensor
    pyramid: list[Tensor]
    tissue: Tensor
    cell_priors: Tensor
    """What the surroundings add to the logits of any nucleus at each place."""
    evidence: Tensor


class ContextNetwork(nn.Module):
    """From the evidence within about 250 µm, the class of each place and the priors of its cells.

    It runs once the pixels have been read, so its reach costs no halo around the tiles.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.near = nn.Sequential(convolution(channels, 64, kernel=4, stride=2), Residual(64))
        self.far = nn.Sequential(
            convolution(64, 96, kernel=4, stride=2), Residual(96), Residual(96, 2), Residual(96, 2)
        )
        self.merge = Merge(96, 64)
        self.from_context = nn.Conv2d(64, 24, 1)
        self.from_place = nn.Conv2d(channels, 24, 1)
        self.logits = nn.Conv2d(24, len(Compartment) + len(CELL_CLASSES), 3, padding=1)

    def forward(self, evidence: Tensor) -> tuple[Tensor, Tensor]:
        """Evidence is from 0 to 1, and 0 where there is no tissue."""
        near = self.near(evidence)
        context = self.from_context(self.merge(self.far(near), near))
        context = functional.interpolate(context, scale_factor=2.0, mode="bilinear")
        logits = self.logits(functional.relu(context + self.from_place(evidence))).float()
        return logits[:, : len(Compartment)], logits[:, len(Compartment) :]


class CellNetwork(nn.Module):
    """A pyramid of features, the heads that read nuclei and evidence from it, and the context."""

    def __init__(self) -> None:
        super().__init__()
        by4, by8, by16 = WIDTHS
        self.stem = convolution(3, by4 // 2, kernel=4, stride=2)
        self.down4 = stage(by4 // 2, by4)
        self.down8 = stage(by4, by8, depth=2)
        self.down16 = stage(by8, by16, depth=3)
        self.down16.extend([WideResidual(by16, 2 * by16) for _ in range(2)])
        self.up8 = Merge(by16, by8)
        self.up4 = Merge(by8, by4)
        self.centres = nn.Conv2d(by4, CENTRE_STRIDE**2, 1)
        nn.init.constant_(self.centres.bias, -4.0)  # type: ignore[arg-type]
        self.head = nn.Sequential(
            nn.Linear(sum(WIDTHS), 128), nn.ReLU(), nn.Linear(128, len(CELL_CLASSES) + RAYS)
        )
        self.evidence = convolution(by16, EVIDENCE_CHANNELS, 1)[:2]
        self.context = ContextNetwork(EVIDENCE_CHANNELS)

    def pyramid(self, by2: Tensor) -> list[Tensor]:
        by4 = self.down4(by2)
        by8 = self.down8(by4)
        by16 = self.down16(by8)
        by8 = self.up8(by16, by8)
        return [self.up4(by8, by4), by8, by16]

    def forward(self, rgb: Tensor, is_tissue: Tensor) -> Answer:
        """Of 8-bit images, batch by height by width by 3, and their masks on the maps' grid."""
        pyramid = self.pyramid(self.stem((rgb.permute(0, 3, 1, 2).float() - GREY) * LEVEL))
        centres = functional.pixel_shuffle(self.centres(pyramid[0]), CENTRE_STRIDE)[:, 0].float()
        evidence = self.evidence(pyramid[-1]).sigmoid() * is_tissue[:, None]
        tissue, cell_priors = self.context(evidence)
        return Answer(centres, pyramid, tissue, cell_priors, evidence)

    def describe(self, answer: Answer, xy: Tensor) -> tuple[Tensor, Tensor]:
        """The class logits and log radii of the nuclei at `xy`, batch by nuclei by 2."""
        side_px = answer.centres.shape[-1] * CENTRE_STRIDE
        sampled = torch.cat([sample(level, xy / side_px) for level in answer.pyramid], dim=2)
        logits, log_radii = self.head(sampled).float().split([len(CELL_CLASSES), RAYS], dim=2)
        return logits + sample(answer.cell_priors, xy / side_px), log_radii


def sample(planes: Tensor, shares: Tensor) -> Tensor:
    """Bilinear samples, channels last, at points given as shares of the width and height."""
    grid = 2 * shares[:, None] - 1
    sampled = functional.grid_sample(
        planes.float(), grid, padding_mode="border", align_corners=False
    )
    return sampled[:, :, 0].mT
