"""An outside ONNX graph as a function."""

from pathlib import Path

import onnx

from napari_pe.base.workers import usable_cores
from napari_pe.segmentation.runtimes.graphs import check_graph
from napari_pe.segmentation.runtimes.openvino_cpu import compile_graphs, run
from napari_pe.segmentation.voters.network import weights_beside
from napari_pe.segmentation.voters.windows import Forward


def graph_function(graph: bytes) -> Forward:
    """Return a function from a graph's one input to its first output, on the CPU in fp32."""
    network = compile_graphs([graph], usable_cores())
    return lambda inputs: run(network, inputs)[0].copy()


def whole_graph(path: Path) -> bytes:
    """Read a graph, with the weights that PyTorch's exporter puts beside it, but no other file."""
    graph, beside = onnx.load_model_from_string(path.read_bytes()), weights_beside(path)
    for tensor in graph.graph.initializer:
        place = {entry.key: entry.value for entry in tensor.external_data}
        # The graph knows that file by the name that it had before anyone renamed the two.
        if place.get("location", "").endswith(".data") and not beside.is_symlink():
            with beside.open("rb") as file:
                file.seek(int(place.get("offset", 0)))
                tensor.raw_data = file.read(int(place.get("length", -1)))
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    check_graph(path, graph)
    return bytes(graph.SerializeToString())
