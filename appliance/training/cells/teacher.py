"""A pretrained network, too slow to ship, whose answers the small one learns to give."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from appliance.domain.cells import CellKind
from appliance.training.cells.labels import LabelledImage
from appliance.training.cells.network import CENTRE_STRIDE, COARSEST_STRIDE, CellModel
from appliance.training.layers import Merge, convolution
from appliance.training.loop import half_precision
from appliance.training.resnet import ResNet

MARGIN_PX = 32


class Teacher(CellModel):
    def __init__(self) -> None:
        super().__init__((64, 96, 128))
        self.encoder = ResNet(depth=2)
        self.from4 = convolution(64, 64, 1)
        self.from8 = convolution(128, 96, 1)
        self.from16 = convolution(256, 128, 1)
        self.up8 = Merge(128, 96)
        self.up4 = Merge(96, 64)

    def features(self, rgb: Tensor) -> list[Tensor]:
        by4, by8, by16 = self.encoder(rgb)
        by16 = self.from16(by16)
        by8 = self.up8(by16, self.from8(by8))
        return [self.up4(by8, self.from4(by4)), by8, by16]


@torch.no_grad()
def teach(image: LabelledImage, teachers: Sequence[CellModel]) -> LabelledImage:
    """The image with the mean of the teachers' answers at each quarter turn."""
    height, width, _ = image.rgb.shape
    below, beside = (MARGIN_PX + -length % COARSEST_STRIDE for length in (height, width))
    padded = cv2.copyMakeBorder(image.rgb, MARGIN_PX, below, MARGIN_PX, beside, cv2.BORDER_REFLECT)
    rgb = torch.from_numpy(padded).to(teachers[0].centres.weight.device)
    with half_precision(rgb.device):
        turned = [
            _chances(teacher, rgb.rot90(turns)).rot90(-turns)
            for teacher in teachers
            for turns in range(4)
        ]
    margin = MARGIN_PX // CENTRE_STRIDE
    chances = torch.stack(turned).mean(dim=0)[margin:, margin:].cpu().numpy()
    inside = chances[: height // CENTRE_STRIDE, : width // CENTRE_STRIDE]
    return replace(image, taught=np.rint(255 * inside).astype(np.uint8))


def _chances(teacher: CellModel, rgb: Tensor) -> Tensor:
    centres, (by4, *coarser) = teacher(rgb.contiguous()[None])
    enlarged = [functional.interpolate(level, by4.shape[2:], mode="bilinear") for level in coarser]
    logits = teacher.head(torch.cat([by4, *enlarged], dim=1).permute(0, 2, 3, 1)).float()
    classes = logits[..., : 2 * len(CellKind)].unflatten(3, (2, -1)).softmax(dim=4).flatten(3)
    classes = functional.interpolate(
        classes.permute(0, 3, 1, 2), centres.shape[2:], mode="bilinear"
    )
    return torch.cat([centres.float().sigmoid(), classes], dim=1)[0].permute(1, 2, 0)
