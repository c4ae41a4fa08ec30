"""What a GPU is given, run on the CPU."""

from dataclasses import replace

import onnxruntime

from appliance.domain.choices import Device
from appliance.inference.network import CPU, CUDA, Network, session_options


class _Batching(Network):
    on_gpu = True


def as_on_gpu(pack):
    """The pack's network with a GPU's 32-bit arithmetic and its batches of equal tiles."""
    graph = pack.verified(pack.manifest.graph)
    session = onnxruntime.InferenceSession(graph, session_options(CUDA), providers=[CPU])
    return replace(_Batching.load(pack, Device.CPU), session=session)
