"""The memory and load of this machine's NVIDIA GPUs."""

from dataclasses import dataclass

import pynvml


@dataclass(frozen=True)
class GpuReading:
    """The memory and load of one GPU at one moment."""

    index: int
    name: str
    used_bytes: int
    total_bytes: int
    load: float
    """From 0 to 1."""


def gpu_readings() -> list[GpuReading]:
    """None without a driver, or for a partition that may not be asked."""
    try:
        pynvml.nvmlInit()
        try:
            return [_reading(index) for index in range(pynvml.nvmlDeviceGetCount())]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return []


def _reading(index: int) -> GpuReading:
    device = pynvml.nvmlDeviceGetHandleByIndex(index)
    memory = pynvml.nvmlDeviceGetMemoryInfo(device)
    rates = pynvml.nvmlDeviceGetUtilizationRates(device)
    name = pynvml.nvmlDeviceGetName(device)
    return GpuReading(index, name, memory.used, memory.total, rates.gpu / 100)
