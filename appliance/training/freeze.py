"""From a fitted network to ONNX graphs."""

import logging
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from numpy.typing import NDArray
from onnxruntime import quantization
from torch import Tensor, nn

from appliance.inference.manifests import Graph
from appliance.inference.packs import write_graph

OPSET = 18


def export(
    network: nn.Module,
    example: Mapping[str, Tensor],
    outputs: Sequence[str],
    path: Path,
    free_axes: Sequence[Sequence[int]],
) -> Graph:
    """`free_axes` says along which axes each input may vary."""
    shapes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free_axes]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            tuple(example.values()),
            input_names=list(example),
            output_names=list(outputs),
            dynamic_shapes=tuple(shapes),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes each operator's stack trace, which holds this machine's paths.
    graph = model.graph
    for part in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        part.ClearField("metadata_props")
    return write_graph(path, model.SerializeToString())


def quantise(path: Path, examples: Iterable[Mapping[str, NDArray[Any]]]) -> Graph:
    """Rewrite a graph in 8 bits, up to its first matrix product.

    That gives the logits, whose steps would tie neighbouring peaks.
    """
    model = onnx.load(path)
    nodes = list(model.graph.node)
    start, end = ([node.op_type for node in nodes].index(kind) for kind in ("Conv", "Gemm"))
    logging.disable(logging.WARNING)  # It advises a preparation that the exporter has done.
    try:
        quantization.quantize_static(
            model,
            path,
            _Examples(examples),
            nodes_to_quantize=[node.name for node in nodes[start:end]],
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            # Seven-bit weights cannot overflow on CPUs without VNNI, so all CPUs count alike.
            reduce_range=True,
            extra_options={"CalibMovingAverage": True},
        )
    finally:
        logging.disable(logging.NOTSET)
    return write_graph(path, path.read_bytes())


class _Examples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, examples: Iterable[Mapping[str, NDArray[Any]]]) -> None:
        self._examples = iter(examples)

    def get_next(self) -> Mapping[str, NDArray[Any]] | None:
        return next(self._examples, None)
