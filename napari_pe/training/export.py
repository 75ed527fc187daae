"""Writing a backbone's graph for the CPU runtime."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxscript.optimizer
import torch
from torch import nn

from napari_pe.base.files import replacing
from napari_pe.segmentation.anatomy_network import AnatomyNetwork
from napari_pe.segmentation.card import AnyArchitecture
from napari_pe.segmentation.networks import LibraryNetwork, build_network
from napari_pe.segmentation.runtimes.graphs import read_graph
from napari_pe.segmentation.runtimes.openvino_cpu import compile_graphs, run, with_weights


def export_graph(architecture: AnyArchitecture, channels: int, path: Path) -> None:
    """Write a backbone's graph, which its members share.

    Not all of the library's models can be a graph that takes any size. Such a one gets an empty
    file, and PyTorch runs it.
    """
    network = build_network(architecture, channels)
    if not isinstance(network, LibraryNetwork):
        _export(network, network.stride, channels, ("rows", "cols"), path)
        return
    with replacing(path) as scratch:
        try:
            _export(network, network.stride, channels, ("rows", "cols"), scratch)
            _check(network, network.stride, channels, scratch)
        except OSError:
            raise
        except Exception:  # The exporter and the runtime share no base class for these.
            scratch.write_bytes(b"")


@torch.no_grad()
def _check(network: nn.Module, stride: int, channels: int, path: Path) -> None:
    """Raise unless the CPU runtime gives the network's output, at other sizes than the traced."""
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    compiled = compile_graphs([with_weights(read_graph(path), weights)], threads=1)
    for sides in ((stride, stride), (3 * stride, 2 * stride)):
        slices = torch.randn(1, channels, *sides, generator=torch.Generator().manual_seed(0))
        expected, found = network(slices), torch.tensor(run(compiled, slices.numpy())[0])
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


def export_anatomy_graph(widths: Sequence[int], path: Path) -> None:
    """Write the graph of the anatomy's network."""
    network = AnatomyNetwork(widths)
    _export(network, network.stride, 3, ("planes", "rows", "cols"), path)


def _export(
    network: nn.Module, stride: int, channels: int, axes: Sequence[str], path: Path
) -> None:
    """Write an ONNX graph whose inputs are `slices` and then the weights, by their PyTorch names.

    The weights thus exist once, in safetensors.
    """
    network.eval()
    sides = {i: stride * torch.export.Dim(name, min=2) for i, name in enumerate(axes, 2)}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (torch.zeros(1, channels, *(stride * (2 * i) for i in sides)),),
            input_names=["slices"],
            dynamic_shapes=(sides,),
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph, weights = model.graph, network.state_dict()
    used = {name for node in graph.node for name in node.input}
    for tensor in [tensor for tensor in graph.initializer if tensor.name in weights]:
        if tensor.name in used:
            graph.input.append(
                onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            )
        graph.initializer.remove(tensor)
    # Only now, with no weights to fold in. It clears what would stop the runtime fusing layers.
    model = onnxscript.optimizer.optimize(model)
    graph = model.graph
    # The exporter's annotations hold stack traces, with this machine's paths.
    del graph.value_info[:]
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
    with replacing(path) as scratch:
        onnx.save(model, scratch)
