"""The one optimisation loop: seeded, resumable, on a GPU where there is one."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from appliance.domain.errors import InputError
from appliance.domain.progress import Progress, no_progress

Drawn = TypeVar("Drawn")

CHECKPOINT_EVERY = 500
PRETRAINED_RATE = 0.3
"""The learning rate of weights that were fitted elsewhere, relative to the others'."""


@dataclass(frozen=True)
class Schedule:
    """How long a run is, and what makes it repeatable."""

    steps: int
    seed: int = 0
    checkpoint: Path | None = None
    """Written as training goes; a run that finds it carries on from there."""

    def stage(self, name: str, share: float) -> "Schedule":
        """A further run, this long relative to the first, with a checkpoint of its own."""
        checkpoint = self.checkpoint and self.checkpoint.with_suffix(f".{name}.pt")
        return Schedule(max(round(share * self.steps), 1), self.seed, checkpoint)


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def half_precision(device: torch.device) -> torch.autocast:
    """Without the hardware, bfloat16 is emulated and several times slower than single precision."""
    native = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def optimise(
    network: nn.Module,
    draw: Callable[[Generator], Drawn],
    loss: Callable[[Drawn], Tensor],
    schedule: Schedule,
    learning_rate: float,
    progress: Progress = no_progress,
    pretrained: Iterable[Tensor] = (),
) -> None:
    """Fit the network in place, and leave it on the CPU and ready to evaluate.

    `draw` makes a batch. Beside a GPU it runs in other processes, on every core but one.
    """
    device, slow = training_device(), dict.fromkeys(pretrained)
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    groups: list[dict[str, Any]] = [
        {"params": [each for each in network.parameters() if each not in slow], "pace": 1},
        {"params": list(slow), "pace": PRETRAINED_RATE},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    steps, on_gpu = (
        range(_resume(network, optimiser, schedule), schedule.steps),
        device.type == "cuda",
    )
    batches = DataLoader(
        _Draws(draw, schedule.seed),
        batch_size=None,
        sampler=steps,
        num_workers=len(os.sched_getaffinity(0)) - 1 if on_gpu else 0,
        pin_memory=on_gpu,
        worker_init_fn=lambda _: cv2.setNumThreads(0),
    )
    for step, batch in zip(steps, batches, strict=True):
        torch.manual_seed(schedule.seed * schedule.steps + step)
        done = (step + 1) / schedule.steps
        for group in optimiser.param_groups:
            group["lr"] = (
                group["pace"] * learning_rate * min(done / 0.03, 1 - step / schedule.steps)
            )
        with half_precision(device):
            value = loss(batch)
        optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        if schedule.checkpoint and ((step + 1) % CHECKPOINT_EVERY == 0 or done == 1):
            _save(network, optimiser, schedule, step + 1, schedule.checkpoint)
        progress("Training", step + 1, schedule.steps)
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]


@dataclass(frozen=True)
class _Draws(Dataset[Drawn], Generic[Drawn]):
    """The batch of each step. Seeding each makes a resumed run equal to one that never stopped."""

    draw: Callable[[Generator], Drawn]
    seed: int

    def __getitem__(self, step: int) -> Drawn:
        return self.draw(np.random.default_rng((self.seed, step)))


def _save(
    network: nn.Module, optimiser: torch.optim.Optimizer, schedule: Schedule, step: int, path: Path
) -> None:
    state = {
        "network": network.state_dict(),
        "optimiser": optimiser.state_dict(),
        "run": [schedule.steps, schedule.seed],
        "step": step,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(state, path.with_suffix(".partial"))
    path.with_suffix(".partial").replace(path)


def _resume(network: nn.Module, optimiser: torch.optim.Optimizer, schedule: Schedule) -> int:
    if not (schedule.checkpoint and schedule.checkpoint.exists()):
        return 0
    state = torch.load(schedule.checkpoint, map_location="cpu", weights_only=True)
    is_same_network = state["network"].keys() == network.state_dict().keys()
    if state["run"] != [schedule.steps, schedule.seed] or not is_same_network:
        raise InputError(
            f"{schedule.checkpoint} comes from a run with another network, other steps or another"
            " seed; delete it."
        )
    network.load_state_dict(state["network"])
    optimiser.load_state_dict(state["optimiser"])
    return int(state["step"])
