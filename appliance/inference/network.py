"""A pack's graph, loaded on the device that was asked for."""

import ctypes
import logging
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from appliance.domain.choices import Device
from appliance.domain.errors import InputError, TryLaterError
from appliance.domain.result import ModelUsed
from appliance.inference.manifests import Graph, Manifest
from appliance.inference.packs import Pack

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
GPU_RUNS_AT_ONCE = 2
"""One batch computes while the next is copied in; more would only take memory."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Network:
    """Thread-safe. On a CPU each run keeps to one core, and callers run one per core."""

    pack: Pack[Manifest]
    graph: Graph
    session: Any
    turn: AbstractContextManager[Any]
    context: "Network | None" = None
    """The pack's second graph, where it has one."""

    @classmethod
    def load(cls, pack: Pack[Manifest], device: Device = Device.AUTO) -> "Network":
        network, manifest = cls._first_graph(pack, device), pack.manifest
        _check_channels(network, len(manifest.input.planes), {"kind", "chances"}, manifest.classes)
        if not manifest.context:
            return network
        graph = manifest.context.graph
        context = replace(
            network, graph=graph, session=open_session(pack.verified(graph), network.used.provider)
        )
        _check_channels(context, manifest.context.evidence_channels, {"kind"}, manifest.classes)
        return replace(network, context=context)

    @classmethod
    def _first_graph(cls, pack: Pack[Manifest], device: Device) -> "Network":
        manifest = pack.manifest
        if device != Device.CPU and has_gpu():
            session = open_session(pack.verified(manifest.graph), CUDA)
            # When a CUDA library is missing, ONNX Runtime moves to the CPU without raising.
            if session.get_providers()[0] == CUDA:
                return cls(pack, manifest.graph, session, threading.Semaphore(GPU_RUNS_AT_ONCE))
            log.warning("A GPU is present, but ONNX Runtime could not start CUDA on it.")
        if device == Device.CUDA:
            raise TryLaterError(
                "CUDA was asked for but does not work here; check the NVIDIA driver and install"
                " the `cuda` extra, or use --device cpu."
            )
        graph = manifest.cpu_graph or manifest.graph
        return cls(pack, graph, open_session(pack.verified(graph), CPU), nullcontext())

    @property
    def on_gpu(self) -> bool:
        return self.used.provider == CUDA

    @property
    def used(self) -> ModelUsed:
        manifest, provider = self.pack.manifest, self.session.get_providers()[0]
        return ModelUsed(manifest.task, manifest.version, self.graph.sha256, provider)

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        with self.turn:
            values = self.session.run(None, inputs)
        return {
            out.name: value for out, value in zip(self.session.get_outputs(), values, strict=True)
        }


def _check_channels(network: Network, planes: int, outputs: set[str], classes: list[str]) -> None:
    """A graph with other channels than its manifest declares would be misread in silence."""
    taken = network.session.get_inputs()[0].shape[-1]
    given = {out.shape[-1] for out in network.session.get_outputs() if out.name in outputs}
    if taken != planes or given != {len(classes)}:
        raise InputError(
            f"{network.graph.file} of {network.pack.id} does not have the {planes} input planes and"
            f" the {len(classes)} classes that its manifest declares."
        )


def has_gpu() -> bool:
    """Ask the driver, because ONNX Runtime prints pages of errors where there is none."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return (
        not (driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))) and count.value > 0
    )


def open_session(graph: bytes, provider: str) -> Any:
    onnxruntime.disable_telemetry_events()
    providers: list[Any] = [CPU]
    if provider == CUDA and CUDA in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()
        # TensorFloat's ten bits would round a nucleus on the border the other way than a CPU does.
        providers.insert(0, (CUDA, {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0}))
    session = onnxruntime.InferenceSession(graph, session_options(provider), providers=providers)
    session.disable_fallback()  # Or a failed run would change the provider behind the record.
    return session


def session_options(provider: str) -> Any:
    """A GPU has no 8-bit kernels here, so it rounds as they do and multiplies in 32 bits."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # A plan per input shape would never be used twice.
    _share_arena()
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.add_session_config_entry("session.disable_quant_qdq", str(int(provider == CUDA)))
    options.log_severity_level = 3
    return options


@cache
def _share_arena() -> None:
    """With an arena each, every network would keep its peak; with none, the heap fragments."""
    memory = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))
