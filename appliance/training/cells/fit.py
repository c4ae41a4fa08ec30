"""Fit the cell network's weights: to the labels, to a teacher's answers, and then to its own."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from numpy.random import Generator

from appliance.domain.progress import Progress, no_progress
from appliance.training.cells.batches import Batch, Batches, DoubtfulBatches, Focus
from appliance.training.cells.copies import Copies
from appliance.training.cells.labels import LabelledImage
from appliance.training.cells.loss import cell_loss, steady_loss
from appliance.training.cells.network import CellModel, CellNetwork
from appliance.training.cells.teacher import Teacher, teach
from appliance.training.layers import fold_norms
from appliance.training.loop import Schedule, optimise, training_device

LEARNING_RATE, TEACHER_RATE, PUPIL_RATE = 4e-3, 1.5e-3, 2.5e-3
TEACHER_STEPS, PUPIL_STEPS = 0.2, 0.55
"""For each step of the first fit."""
TEACHER_RESTAINING = (0.7,)


class Steadying(NamedTuple):
    steps: float
    rate: float
    focus: Focus
    crop_restaining: float
    copy_restaining: float
    flip_weight: float
    drift_weight: float


STEADYING = {
    "steady": Steadying(0.45, 5e-4, Focus(5, 0.7, only_unlabelled=False), 0.6, 0.5, 10, 5),
    "strict": Steadying(0.175, 3e-4, Focus(4, 1 / 3, only_unlabelled=True), 0.5, 0.7, 5, 30),
}
"""The first round adds accuracy. The second gives a little of it up, for steadier counts."""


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
    taught = _taught([*labelled, *unlabelled], (teacher, network), progress)
    torch.manual_seed(schedule.seed)
    network.deepen()
    _fit(network, Batches(taught), schedule.stage("pupil", PUPIL_STEPS), PUPIL_RATE, progress)


def steady(
    network: CellNetwork,
    images: Sequence[LabelledImage],
    schedule: Schedule,
    progress: Progress = no_progress,
) -> None:
    """Fit it on, to its own averaged answers, and to count a crop and its copy alike."""
    fold_norms(network)
    taught = _taught(images, (network,), progress)
    for name, plan in STEADYING.items():
        batches = DoubtfulBatches(taught, plan.crop_restaining, plan.focus)
        loss = partial(_steady_loss, network, batches, plan)
        optimise(network, loss, schedule.stage(name, plan.steps), plan.rate, progress)


def _steady_loss(
    network: CellNetwork, batches: Batches, plan: Steadying, random: Generator
) -> torch.Tensor:
    batch = _drawn(batches, random)
    copies = Copies.of(batch.rgb, random, plan.copy_restaining)
    return steady_loss(network, batch, copies, plan.flip_weight, plan.drift_weight)


def _taught(
    images: Sequence[LabelledImage], teachers: Sequence[CellModel], progress: Progress
) -> list[LabelledImage]:
    for model in teachers:
        model.to(training_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    taught = []
    for done, image in enumerate(images, start=1):
        taught.append(teach(image, teachers))
        progress("Teaching", done, len(images))
    return taught


def _drawn(batches: Batches, random: Generator) -> Batch:
    return Batch(*(part.to(training_device()) for part in batches.draw(random)))


def _fit(
    model: CellModel, batches: Batches, schedule: Schedule, rate: float, progress: Progress
) -> None:
    optimise(
        model, lambda random: cell_loss(model, _drawn(batches, random)), schedule, rate, progress
    )
