"""The one optimisation loop: seeded, resumable, on a GPU where there is one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from appliance.domain.errors import InputError
from appliance.domain.progress import Progress, no_progress

CHECKPOINT_EVERY = 250


@dataclass(frozen=True)
class Schedule:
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
    loss: Callable[[Generator], Tensor],
    schedule: Schedule,
    learning_rate: float,
    progress: Progress = no_progress,
) -> None:
    """Fit the network in place, and leave it on the CPU and ready to evaluate."""
    device = training_device()
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    for step in range(_resume(network, optimiser, schedule), schedule.steps):
        # Seeding each step makes a resumed run equal to one that was never stopped.
        random = np.random.default_rng((schedule.seed, step))
        torch.manual_seed(int(random.integers(2**63)))
        done = (step + 1) / schedule.steps
        for group in optimiser.param_groups:
            group["lr"] = learning_rate * min(done / 0.03, 1 - step / schedule.steps)
        with half_precision(device):
            value = loss(random)
        optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        if schedule.checkpoint and ((step + 1) % CHECKPOINT_EVERY == 0 or done == 1):
            _save(network, optimiser, schedule, step + 1, schedule.checkpoint)
        progress("Training", step + 1, schedule.steps)
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]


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
