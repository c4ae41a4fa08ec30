"""Fit the cell network's weights."""

from collections.abc import Sequence

import torch
from numpy.random import Generator

from appliance.domain.progress import Progress, no_progress
from appliance.training.cells.batches import Batch, Batches
from appliance.training.cells.labels import LabelledImage
from appliance.training.cells.loss import cell_loss
from appliance.training.cells.network import CellNetwork
from appliance.training.loop import Schedule, optimise, training_device

LEARNING_RATE = 4e-3


def fit_network(
    images: Sequence[LabelledImage], schedule: Schedule, progress: Progress = no_progress
) -> CellNetwork:
    torch.manual_seed(schedule.seed)
    network, batches, device = CellNetwork(), Batches(images), training_device()

    def loss(random: Generator) -> torch.Tensor:
        return cell_loss(network, Batch(*(part.to(device) for part in batches.draw(random))))

    optimise(network, loss, schedule, LEARNING_RATE, progress)
    return network
