"""From folders of labels to a cell pack: fit, freeze, then choose thresholds on validation data."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from appliance.domain.cells import CellKind
from appliance.domain.choices import Device
from appliance.domain.errors import InputError
from appliance.domain.progress import Progress, no_progress
from appliance.inference.manifests import InputContract, Manifest, Task, TrainingData
from appliance.inference.network import Network
from appliance.inference.packs import Pack, write_pack
from appliance.training.cells.batches import Batches
from appliance.training.cells.fit import distil, fit_network, steady
from appliance.training.cells.frozen import FrozenCellNetwork
from appliance.training.cells.labels import LabelledImage, load_images, load_unlabelled
from appliance.training.cells.network import CellNetwork
from appliance.training.cells.scoring import Detections, score_cells, total
from appliance.training.freeze import export, quantise
from appliance.training.loop import Schedule
from appliance.training.resnet import PRETRAINED_CREDIT

OUTPUTS = ("image", "xy", "score", "kind", "inflammatory", "radii")
CONTRACT = InputContract(um_per_px=0.5, halo_px=32)
CALIBRATION_BATCHES = 12
CANDIDATES = [percent / 100 for percent in range(10, 80, 2)]


def train_cells(
    folders: Sequence[Path],
    out: Path,
    schedule: Schedule,
    version: str,
    sources: Sequence[str] = (),
    unlabelled: Path | None = None,
    progress: Progress = no_progress,
) -> Pack[Manifest]:
    images = load_images(folders, ("train", "val"), sources)
    training = [image for image in images if image.split == "train"]
    validation = [
        image for image in images if image.split == "val" and not image.source.labelled_within_px
    ]
    if not (training and validation):
        raise InputError(
            "Training needs images of at least two groups, and a source in which every nucleus is"
            " labelled, so that thresholds can be chosen."
        )
    extra = load_unlabelled(unlabelled) if unlabelled else []
    fitted = fit_network(training, schedule, progress)
    if extra:
        distil(fitted, training, extra, schedule, progress)
        steady(fitted, [*training, *extra], schedule, progress)
    manifest = _freeze(fitted, training, out, schedule, version)
    if extra:
        taught = {
            "training_data": [*manifest.training_data, PRETRAINED_CREDIT],
            "recipe": {**manifest.recipe, "unlabelled_images": len(extra)},
        }
        manifest = manifest.model_copy(update=taught)
    network = Network.load(Pack(out, manifest), Device.CPU)
    detections = [Detections.of(image, network) for image in validation]
    thresholds = choose_thresholds(detections)
    measured = {"thresholds": thresholds, "performance": score_cells(detections, thresholds)}
    card = Path(__file__).with_name("card.md").read_text(encoding="utf-8")
    return write_pack(out, manifest.model_copy(update=measured), card)


def choose_thresholds(detections: Sequence[Detections]) -> dict[str, float]:
    """At the best F1, but for lymphocytes: they are where each image's count is nearest the truth.

    The best F1 would call too many lymphocytes, and the count is what gets reported.
    """
    chosen = {"lymphocyte": 0.5, "inflammatory": 0.5}
    chosen["centre"] = max(CANDIDATES, key=lambda value: total(detections, {"centre": value}).f1)
    classed = [each for each in detections if (each.image.kind_code >= 0).any()]
    if narrow := [each for each in classed if not each.image.source.any_inflammatory]:
        chosen["lymphocyte"] = min(
            CANDIDATES, key=lambda value: _count_error(narrow, {**chosen, "lymphocyte": value})
        )
    if broad := [each for each in classed if each.image.source.any_inflammatory]:
        chosen["inflammatory"] = max(
            CANDIDATES,
            key=lambda value: (
                total(broad, {**chosen, "inflammatory": value}, CellKind.LYMPHOCYTE).f1
            ),
        )
    return chosen


def _count_error(detections: Sequence[Detections], thresholds: dict[str, float]) -> float:
    """On square roots, so that images with few lymphocytes weigh as much as crowded ones."""
    tallies = [each.tally(thresholds, CellKind.LYMPHOCYTE) for each in detections]
    return sum((math.sqrt(tally.found) - math.sqrt(tally.labelled)) ** 2 for tally in tallies)


def _freeze(
    network: CellNetwork,
    training: Sequence[LabelledImage],
    out: Path,
    schedule: Schedule,
    version: str,
) -> Manifest:
    batches, random = Batches(training), np.random.default_rng(schedule.seed)
    examples = [
        {"rgb": batches.draw(random).rgb, "threshold": torch.tensor(0.3)}
        for _ in range(CALIBRATION_BATCHES)
    ]
    graph = export(FrozenCellNetwork(network), examples[0], OUTPUTS, out / "cells.onnx")
    arrays = ({name: value.numpy() for name, value in example.items()} for example in examples)
    credits = sorted({(image.source.credit, image.source.terms) for image in training})
    return Manifest(
        task=Task.CELLS,
        version=version,
        graph=graph,
        cpu_graph=quantise(out / graph.file, arrays),
        input=CONTRACT,
        thresholds={},
        training_data=[TrainingData(credit=credit, terms=terms) for credit, terms in credits],
        recipe={"steps": schedule.steps, "seed": schedule.seed, "images": len(training)},
        performance={},
    )
