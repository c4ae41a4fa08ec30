"""From labelled tissue to a compartment pack."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from appliance.domain.choices import Device
from appliance.domain.errors import InputError
from appliance.domain.maps import Compartment
from appliance.domain.progress import Progress, no_progress
from appliance.inference.manifests import InputContract, Manifest, Task, TrainingData
from appliance.inference.network import Network
from appliance.inference.packs import Pack, write_pack
from appliance.training.annotations import AnnotatedSlide
from appliance.training.compartments.batches import Batches
from appliance.training.compartments.labels import PUBLIC, UM_PER_PX, load_annotated, load_folder
from appliance.training.compartments.network import (
    CompartmentNetwork,
    FrozenCompartmentNetwork,
)
from appliance.training.compartments.scoring import score_compartments
from appliance.training.freeze import export, quantise
from appliance.training.loop import Schedule, optimise, training_device
from appliance.training.resnet import PRETRAINED_CREDIT

LEARNING_RATE = 1.5e-3
CONTRACT = InputContract(um_per_px=UM_PER_PX, halo_px=32)
CALIBRATION_BATCHES = 12


def train_compartments(
    folders: Sequence[Path],
    annotated: Sequence[AnnotatedSlide],
    out: Path,
    schedule: Schedule,
    version: str,
    own_data: TrainingData,
    progress: Progress = no_progress,
) -> Pack[Manifest]:
    images = [image for folder in folders for image in load_folder(folder, ("train", "val"))]
    images += map(load_annotated, annotated)
    training = [image for image in images if image.split == "train" and image.allowed.any()]
    if not training:
        raise InputError("There is no labelled tissue to train on.")
    batches, device = Batches(training), training_device()
    torch.manual_seed(schedule.seed)
    network = CompartmentNetwork()
    network.encoder.start_from_imagenet()

    def loss(random: Generator) -> Tensor:
        rgb, allowed = (torch.from_numpy(part).to(device) for part in batches.draw(random))
        return _set_loss(network(rgb).float(), allowed)

    optimise(network, loss, schedule, LEARNING_RATE, progress)
    random = np.random.default_rng(schedule.seed)
    examples = [{"rgb": batches.draw(random)[0]} for _ in range(CALIBRATION_BATCHES)]
    example = {"rgb": torch.from_numpy(examples[0]["rgb"])}
    graph = export(
        FrozenCompartmentNetwork(network), example, ["chances"], out / "compartments.onnx"
    )
    credits = [PUBLIC[i.source][1] if i.source in PUBLIC else own_data for i in training]
    manifest = Manifest(
        task=Task.COMPARTMENTS,
        version=version,
        graph=graph,
        cpu_graph=quantise(out / graph.file, examples),
        input=CONTRACT,
        thresholds={},
        training_data=[*dict.fromkeys(credits), PRETRAINED_CREDIT],
        recipe={"steps": schedule.steps, "seed": schedule.seed, "images": len(training)},
        performance={},
    )
    validation = [image for image in images if image.split == "val"]
    performance = score_compartments(validation, Network.load(Pack(out, manifest), Device.CPU))
    card = Path(__file__).with_name("card.md").read_text(encoding="utf-8")
    return write_pack(out, manifest.model_copy(update={"performance": performance}), card)


def _set_loss(logits: Tensor, allowed: Tensor) -> Tensor:
    """Minus the log of the chance given to any class that a pixel's label allows."""
    bits = 1 << torch.arange(len(Compartment), device=logits.device)
    known = allowed > 0
    permitted = (allowed[known, None] & bits) > 0
    log_chances = logits.permute(0, 2, 3, 1)[known].log_softmax(dim=1)
    fit = log_chances.masked_fill(~permitted, -1e4).logsumexp(dim=1)
    return -(0.97 * fit + 0.03 * log_chances.mean(dim=1)).mean()  # Smoothed: the labels are rough.
