"""Reading a model's ONNX graph, which must be data alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx

from napari_pe.base.errors import FileError


def read_graph(path: Path) -> onnx.ModelProto:
    """Parse a graph, refusing one that would make the runtime open another file."""
    check_graph(path, graph := onnx.load_model_from_string(path.read_bytes()))
    return graph


def check_graph(path: Path, graph: onnx.ModelProto) -> None:
    """Refuse the graph that was read from `path` unless it is data alone."""
    for part in _parts(graph):
        if isinstance(part, onnx.TensorProto) and (part.data_location or part.external_data):
            raise FileError(path, "this graph takes data from another file, which no model may.")
        if isinstance(part, onnx.NodeProto) and part.domain not in ("", "ai.onnx"):
            raise FileError(path, "this graph has operators that are not ONNX's standard ones.")


def _parts(message: Any) -> Iterator[Any]:
    """Yield a message and all within it. Tensors also lie in attributes, branches and functions."""
    yield message
    for field, value in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(inner)
