"""Fit the cell network's weights: to the labels alone, or also to a teacher that was."""

from collections.abc import Sequence
from functools import partial

import torch

from appliance.domain.progress import Progress, no_progress
from appliance.training.cells.batches import Batches
from appliance.training.cells.labels import LabelledImage
from appliance.training.cells.loss import CellLoss
from appliance.training.cells.network import CellNetwork
from appliance.training.cells.teacher import Teacher
from appliance.training.loop import Schedule, optimise, training_device

LEARNING_RATE, TEACHER_RATE = 4e-3, 2e-3
TEACHER_STEPS = 0.35
"""For each step of the network that it teaches."""
CROPS_ON_GPU, CROPS_ON_CPU = 16, 3


def fit_network(
    images: Sequence[LabelledImage], schedule: Schedule, progress: Progress = no_progress
) -> CellNetwork:
    """With a teacher where some images are unlabelled, since only it can make use of those."""
    torch.manual_seed(schedule.seed)
    network = CellNetwork()
    if all(image.is_labelled for image in images):
        loss = CellLoss(network, training_device())
        optimise(
            network, _batches(images).draw, loss.from_labels, schedule, LEARNING_RATE, progress
        )
    else:
        teacher = fit_teacher(images, schedule.stage("teacher", TEACHER_STEPS), progress)
        distil(teacher, network, images, schedule, progress)
    return network


def fit_teacher(
    images: Sequence[LabelledImage], schedule: Schedule, progress: Progress = no_progress
) -> Teacher:
    torch.manual_seed(schedule.seed)
    teacher, batches = Teacher(), _batches([image for image in images if image.is_labelled])
    teacher.encoder.load_published()
    loss, pretrained = CellLoss(teacher, training_device()), teacher.encoder.parameters()
    optimise(teacher, batches.draw, loss.from_labels, schedule, TEACHER_RATE, progress, pretrained)
    return teacher


def distil(
    teacher: Teacher,
    network: CellNetwork,
    images: Sequence[LabelledImage],
    schedule: Schedule,
    progress: Progress = no_progress,
    learning_rate: float = LEARNING_RATE,
) -> None:
    teacher.to(training_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    loss = partial(CellLoss(network, training_device()).from_teacher, teacher)
    optimise(network, _batches(images).draw, loss, schedule, learning_rate, progress)


def _batches(images: Sequence[LabelledImage]) -> Batches:
    return Batches(images, CROPS_ON_GPU if training_device().type == "cuda" else CROPS_ON_CPU)
