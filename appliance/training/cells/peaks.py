"""From a map of nuclear centres to nuclei."""

import torch
from torch import Tensor
from torch.nn import functional

from appliance.training.cells.network import CENTRE_SIGMA_PX, CENTRE_STRIDE

PEAK_WINDOW = 5
"""Centres closer than this many map cells (3 µm along an axis) are one nucleus."""


def highest_nearby(centres: Tensor) -> Tensor:
    rows = functional.max_pool2d(centres, (1, PEAK_WINDOW), 1, (0, PEAK_WINDOW // 2))
    return functional.max_pool2d(rows, (PEAK_WINDOW, 1), 1, (PEAK_WINDOW // 2, 0))


def find_peaks(centres: Tensor, threshold: Tensor | float) -> tuple[Tensor, Tensor, Tensor]:
    """The image index, pixel position and height of each local maximum of the centre logits."""
    highest = highest_nearby(centres)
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


def sample_at_nuclei(level: Tensor, image: Tensor, xy: Tensor) -> Tensor:
    """Bilinear samples, so that a cell's class does not jump with its place on the grid."""
    _, channels, height, width = level.shape
    rows = level.permute(0, 2, 3, 1).reshape(-1, channels)
    corner = xy.floor()
    steps = torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]], device=xy.device)
    weights = (1 - ((xy - corner)[:, None] - steps).abs()).prod(dim=2, keepdim=True)
    x, y = (corner.long()[:, None] + steps).clamp(min=0).unbind(dim=2)
    index = (image[:, None] * height + y.clamp(max=height - 1)) * width + x.clamp(max=width - 1)
    return (functional.embedding(index, rows) * weights).sum(dim=1)
