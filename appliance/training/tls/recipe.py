"""From annotated slides to a TLS pack, with a second round on the first round's mistakes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from appliance.analysis.tls.confidence import GRAIN_PX, GRID_UM, Confidence, Zone
from appliance.domain.choices import Device
from appliance.domain.errors import InputError
from appliance.domain.geometry import Mask
from appliance.domain.progress import Progress, no_progress
from appliance.domain.regions import RegionKind
from appliance.domain.thresholds import Thresholds
from appliance.inference.manifests import ZONES, Graph, InputContract, Manifest, Task, TrainingData
from appliance.inference.network import Network
from appliance.inference.packs import Pack, write_pack
from appliance.training.freeze import export
from appliance.training.loop import Schedule, optimise, training_device
from appliance.training.tls.cut_offs import search_cut_offs
from appliance.training.tls.examples import PLANES, Example, Plane
from appliance.training.tls.network import FrozenTlsNetwork, TlsNetwork
from appliance.training.tls.scenes import Material, Scenes
from appliance.training.tls.scoring import Scored, score_tls

Stack: TypeAlias = NDArray[np.uint8]

LEARNING_RATE = 4e-3
SCENES_PER_STEP = 8
CONTRACT = InputContract(um_per_px=GRID_UM, halo_px=96, planes=PLANES)
VALIDATION_SCENES = 300
GROUPS_FOR_VALIDATION = 10
"""With fewer groups that show a TLS, none can be spared, so fresh scenes must stand in."""


def train_tls(
    examples: Sequence[Example],
    out: Path,
    schedule: Schedule,
    version: str,
    data: TrainingData,
    thresholds: Thresholds,
    progress: Progress = no_progress,
) -> Pack[Manifest]:
    training, validation = _split(examples)
    torch.manual_seed(schedule.seed)
    network = TlsNetwork()
    first = replace(schedule, steps=max(schedule.steps // (3 if validation else 2), 1))
    _fit(network, Scenes([Material.of(each) for each in training]), first, progress)
    scenes = _fit_to_mistakes(network, training, first, "mined", progress)
    manifest = Manifest(
        format_version=2,
        task=Task.TLS,
        version=version,
        graph=_export(network, out),
        input=CONTRACT,
        classes=ZONES,
        thresholds={},
        training_data=[data],
        recipe={"steps": schedule.steps, "seed": schedule.seed, "images": len(examples)},
        performance={},
    )
    random = np.random.default_rng((schedule.seed, schedule.steps, VALIDATION_SCENES))
    sets = [[Material.of(each).stack for each in validation or training]]
    if not validation:
        sets.append([scenes.draw(random) for _ in range(VALIDATION_SCENES)])
    scored = [[(s, _chances(network, s[..., : len(Plane)])) for s in each] for each in sets]
    manifest = manifest.model_copy(update={"thresholds": search_cut_offs(scored)})
    frozen = Network.load(Pack(out, manifest), Device.CPU)
    performance = score_tls([Scored.of(each, frozen) for each in validation], thresholds)
    if validation:  # Aggregates are too few to leave any unlearnt.
        _fit_to_mistakes(network, examples, first, "all", progress)
    final = {"performance": performance, "graph": _export(network, out)}
    manifest = manifest.model_copy(update=final)
    return write_pack(
        out, manifest, Path(__file__).with_name("card.md").read_text(encoding="utf-8")
    )


def _fit_to_mistakes(
    network: TlsNetwork,
    examples: Sequence[Example],
    schedule: Schedule,
    name: str,
    progress: Progress,
) -> Scenes:
    scenes = Scenes([Material.of(each, _mistakes(network, each)) for each in examples])
    _fit(network, scenes, replace(schedule.stage(name, 1), seed=schedule.seed + 1), progress)
    return scenes


def _export(network: TlsNetwork, out: Path) -> Graph:
    example = {"planes": torch.zeros((2, 128, 160, len(Plane)), dtype=torch.uint8)}
    outputs = ["chances", "features"]
    return export(FrozenTlsNetwork(network), example, outputs, out / "tls.onnx", [(0, 1, 2)])


def _split(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    groups = sorted({each.group for each in examples if each.drawn(RegionKind.TLS)})
    if not groups:
        raise InputError("No annotation has the class TLS, so there is nothing to learn from.")
    held_out = groups[::5] if len(groups) >= GROUPS_FOR_VALIDATION else []
    return (
        [each for each in examples if each.group not in held_out],
        [each for each in examples if each.group in held_out],
    )


def _fit(network: TlsNetwork, scenes: Scenes, schedule: Schedule, progress: Progress) -> None:
    device = training_device()

    def draw(random: Generator) -> Tensor:
        return torch.from_numpy(np.stack([scenes.draw(random) for _ in range(SCENES_PER_STEP)]))

    def loss(batch: Tensor) -> Tensor:
        planes, zones, ignored = batch.to(device).split([len(Plane), len(Zone), 1], 3)
        tls, centre, node = zones.float().unbind(dim=3)
        lymphoid = torch.maximum(tls, node)
        # Nodes are vast and germinal centres rare. Only lymphoid tissue can be a node's.
        weight = torch.stack([3 - 2 * node, 4 + 4 * centre, 0.7 * lymphoid], dim=1)
        return 10 * functional.binary_cross_entropy_with_logits(
            network(planes)[0],
            torch.stack([lymphoid, centre, node], dim=1),
            weight * (1 - ignored[:, None, ..., 0]),
        )

    optimise(network, draw, loss, schedule, LEARNING_RATE, progress)


def _chances(network: TlsNetwork, planes: Stack) -> Confidence:
    height, width, _ = planes.shape
    padded = np.pad(planes, ((0, -height % GRAIN_PX), (0, -width % GRAIN_PX), (0, 0)))
    with torch.no_grad():
        chances, features = FrozenTlsNetwork(network)(torch.from_numpy(padded)[None])
    return Confidence(
        (255 * chances[0, :height, :width]).round().byte().numpy(), features[0].half().numpy()
    )


def _mistakes(network: TlsNetwork, example: Example) -> Mask:
    """Hard negatives: where the network leans towards a TLS and none was drawn."""
    suspected: Mask = _chances(network, example.planes).lymphoid > 50
    return suspected & ~example.zones().any(axis=2) & ~example.mask(RegionKind.IGNORE)
