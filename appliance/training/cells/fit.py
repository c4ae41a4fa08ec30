"""Fit the cell network's weights: to the labels, and then to a teacher's answers as well."""

from collections.abc import Sequence

import torch
from numpy.random import Generator

from appliance.domain.progress import Progress, no_progress
from appliance.training.cells.batches import Batch, Batches
from appliance.training.cells.labels import LabelledImage
from appliance.training.cells.loss import cell_loss
from appliance.training.cells.network import CellModel, CellNetwork
from appliance.training.cells.teacher import Teacher, teach
from appliance.training.loop import Schedule, optimise, training_device

LEARNING_RATE, TEACHER_RATE, PUPIL_RATE = 4e-3, 1.5e-3, 2.5e-3
TEACHER_STEPS, PUPIL_STEPS = 0.2, 0.55
"""For each step of the first fit."""
TEACHER_RESTAINING = (0.7,)


def fit_network(
    images: Sequence[LabelledImage], schedule: Schedule, progress: Progress = no_progress
) -> CellNetwork:
    torch.manual_seed(schedule.seed)
    network = CellNetwork()
    _fit(network, Batches(images), schedule, LEARNING_RATE, progress)
    return network


def distil(
    network: CellNetwork,
    labelled: Sequence[LabelledImage],
    unlabelled: Sequence[LabelledImage],
    schedule: Schedule,
    progress: Progress = no_progress,
) -> None:
    """Deepen a fitted network, and fit it on to what it and a larger one make of every image."""
    torch.manual_seed(schedule.seed)
    teacher, batches = Teacher(), Batches(labelled, TEACHER_RESTAINING)
    teacher.encoder.start_from_imagenet()
    _fit(teacher, batches, schedule.stage("teacher", TEACHER_STEPS), TEACHER_RATE, progress)
    images, taught = [*labelled, *unlabelled], []
    for model in (teacher, network):
        model.to(training_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    for done, image in enumerate(images, start=1):
        taught.append(teach(image, (teacher, network)))
        progress("Teaching", done, len(images))
    torch.manual_seed(schedule.seed)
    network.deepen()
    _fit(network, Batches(taught), schedule.stage("pupil", PUPIL_STEPS), PUPIL_RATE, progress)


def _fit(
    model: CellModel, batches: Batches, schedule: Schedule, rate: float, progress: Progress
) -> None:
    device = training_device()

    def loss(random: Generator) -> torch.Tensor:
        return cell_loss(model, Batch(*(part.to(device) for part in batches.draw(random))))

    optimise(model, loss, schedule, rate, progress)
