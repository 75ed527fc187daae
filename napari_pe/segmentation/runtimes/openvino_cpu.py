"""The CPU runtime: OpenVINO, in bfloat16 where the CPU computes that natively, and else in fp32.

One Python thread drives it, and its own threads compute. Two Python threads that make their first
tensors at the same moment deadlock in its bindings.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import onnx
from safetensors.numpy import load_file

from napari_pe.base.errors import InputError
from napari_pe.imaging.resampling import Floats
from napari_pe.segmentation.card import CompactArchitecture
from napari_pe.segmentation.model import ANATOMY, Model, graph_path, weights_path
from napari_pe.segmentation.runtimes.graphs import read_graph

# OpenVINO's model converter reports to Intel as soon as it is imported, and the package imports it
# if it can. Nothing here needs the converter, so that import is made to fail.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
import openvino as ov  # noqa: E402

_MOST_STREAMS = 4
"""A stream runs one plane at a time in memory of its own. Further cores share these streams."""
_WINDOWS_A_BATCH = 8
"""One window is too small to keep a core busy."""
_core = ov.Core()


def best_precision() -> str:
    """Return `bf16` if this CPU has instructions for it, which double its speed, or else `f32`."""
    return "bf16" if "BF16" in _core.get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "f32"


def compile_graphs(
    graphs: Sequence[bytes],
    threads: int,
    precision: str = "f32",
    streams: int = 1,
    shape: tuple[int, ...] | None = None,
) -> Any:
    """Compile ONNX graphs that take the same input into one network with all their outputs.

    With a `shape` it takes no other, and is quicker.
    """
    parts = [_core.read_model(graph) for graph in graphs]
    shared = parts[0].get_parameters()[0]
    for part in parts[1:]:
        part.get_parameters()[0].output(0).replace(shared.output(0))
    settings = {
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": streams,
        "ENABLE_CPU_PINNING": False,
        # Each size of crop has kernels of its own, and the default keeps gigabytes of them.
        "CPU_RUNTIME_CACHE_CAPACITY": 64,
    }
    outputs = [result for part in parts for result in part.get_results()]
    network = ov.Model(outputs, [shared])
    if shape:
        network.reshape(list(shape))
    return _core.compile_model(network, "CPU", settings)


def run(network: Any, inputs: Floats) -> list[Floats]:
    """Return a compiled network's outputs."""
    return _outputs(*_start(network, [inputs]))


def _start(network: Any, batches: Sequence[Floats]) -> list[Any]:
    # Making a request waits for any that is running, so all are made before the first starts.
    requests = [network.create_infer_request() for _ in batches]
    for request, inputs in zip(requests, batches, strict=True):
        request.start_async([np.ascontiguousarray(inputs)], share_inputs=True)
    return requests


def _outputs(request: Any) -> list[Floats]:
    request.wait()
    return [tensor.data for tensor in request.output_tensors]


def assemble(model: Model, member: str) -> bytes:
    """Return a member as an ONNX model: its weights in its backbone."""
    network = read_graph(graph_path(model.folder, model.backbone_of(member)))
    return with_weights(network, load_file(weights_path(model.folder, member)))


def with_weights(network: onnx.ModelProto, weights: Mapping[str, Any]) -> bytes:
    """Return a backbone's graph with weights in place of all its inputs but the first."""
    _, *parameters = network.graph.input
    for parameter in parameters:
        values = weights[parameter.name].astype(np.float32)
        network.graph.initializer.append(onnx.numpy_helper.from_array(values, parameter.name))
    del network.graph.input[1:]
    return bytes(network.SerializeToString())


def _batches(inputs: Floats, size: int) -> list[Floats]:
    """Cut inputs into batches of one size. The last is filled up with repeats."""
    batches = [inputs[first : first + size] for first in range(0, len(inputs), size)]
    if len(batches[-1]) < size:
        batches[-1] = np.resize(batches[-1], (size, *inputs.shape[1:]))
    return batches


class _Group(NamedTuple):
    """Members that run as one network, and the shape of its input if that is fixed."""

    members: tuple[str, ...]
    shape: tuple[int, ...] | None

    @property
    def batch(self) -> int:
        return self.shape[0] if self.shape else 1


class OpenVinoRuntime:
    """Runs the members of a backbone as one network, as they share its kernels and its memory."""

    def __init__(self, model: Model, threads: int, precision: str | None = None):
        self._model, self._threads = model, threads
        self._precision = precision or best_precision()
        self._streams = min(threads, _MOST_STREAMS)
        self.planes_at_once = 4 * self._streams
        self.windows_at_once = self.planes_at_once * _WINDOWS_A_BATCH
        self._networks: dict[_Group, Any] = {}

    def load(self, members: Sequence[str], *, windows: bool = False) -> None:
        if new := [g for g in self._groups(members, windows) if g not in self._networks]:
            # A member is kept in one network only, or each new choice of members would add memory.
            moved = {member for group in new for member in group.members}
            kept = {g: net for g, net in self._networks.items() if moved.isdisjoint(g.members)}
            self._networks = kept | {group: self._compile(*group) for group in new}

    def logits(
        self, members: Sequence[str], inputs: Floats, *, windows: bool = False
    ) -> Iterator[Floats]:
        self.load(members, windows=windows)
        for group in self._groups(members, windows):
            batches = map(_outputs, _start(self._networks[group], _batches(inputs, group.batch)))
            yield from (np.concatenate(own)[: len(inputs), 0] for own in zip(*batches, strict=True))

    def anatomy_logits(self, volume: Floats) -> Floats:
        # It runs once for each scan and needs much memory, so nothing of it is kept.
        return run(self._compile((ANATOMY,)), volume)[0]

    def _groups(self, members: Sequence[str], windows: bool) -> list[_Group]:
        groups = groupby(members, self._model.backbone_of)
        return [_Group(tuple(own), self._shape(name) if windows else None) for name, own in groups]

    def _shape(self, backbone: str) -> tuple[int, ...]:
        """Graphs are traced on one input, and only a compact one is sure to take more."""
        card = self._model.card
        assert card.screening is not None
        batch = _WINDOWS_A_BATCH if isinstance(card.backbones[backbone], CompactArchitecture) else 1
        return batch, card.encoding.inputs, *[card.screening.window_pixels] * 2

    def _compile(self, group: tuple[str, ...], shape: tuple[int, ...] | None = None) -> Any:
        streams = 1 if group == (ANATOMY,) else self._streams
        try:
            graphs = [assemble(self._model, member) for member in group]
            return compile_graphs(graphs, self._threads, self._precision, streams, shape)
        except InputError:
            raise
        except Exception as error:  # Protobuf and OpenVINO share no base class for these.
            path = graph_path(self._model.folder, self._model.backbone_of(group[0]))
            names = " and ".join(group)
            raise InputError(f"{path}: missing, damaged, or not the graph of {names}.") from error
