"""The CPU runtime: ONNX Runtime in fp32, with one slice on each core."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
from safetensors.numpy import load_file

from napari_pe.base.errors import InputError
from napari_pe.segmentation.encoding import Floats
from napari_pe.segmentation.model import ANATOMY, Model, graph_path, weights_path
from napari_pe.segmentation.runtimes.graphs import read_graph

# ONNX Runtime reports to Microsoft unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort

ort.disable_telemetry_events()
# One pool of memory for all members, in place of one each.
ort.create_and_register_allocator(
    ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT),
    ort.OrtArenaCfg({}),
)


def assemble(model: Model, member: str) -> bytes:
    """Return a member as an ONNX model: its weights in its backbone."""
    network = read_graph(graph_path(model.folder, model.backbone_of(member)))
    weights = load_file(weights_path(model.folder, member))
    _, *parameters = network.graph.input
    for parameter in parameters:
        values = weights[parameter.name].astype(np.float32)
        network.graph.initializer.append(onnx.numpy_helper.from_array(values, parameter.name))
    del network.graph.input[1:]
    return bytes(network.SerializeToString())


class OnnxRuntime:
    def __init__(self, model: Model, threads: int):
        self._model, self._threads = model, threads
        self._pool = ThreadPoolExecutor(threads)
        self._sessions: dict[str, ort.InferenceSession] = {}

    def load(self, members: Sequence[str]) -> None:
        new = [member for member in members if member not in self._sessions]
        self._sessions.update(zip(new, self._pool.map(self._session, new), strict=True))

    def logits(self, members: Sequence[str], inputs: Floats) -> Iterator[Floats]:
        self.load(members)
        running = [
            [
                self._pool.submit(self._sessions[m].run, None, {"slices": one[None]})
                for one in inputs
            ]
            for m in members
        ]
        while running:
            yield np.stack([one.result()[0][0, 0] for one in running.pop(0)])

    def anatomy_logits(self, volume: Floats) -> Floats:
        # It runs once for each scan and needs much memory, so nothing of it is kept.
        logits: Floats = self._session(ANATOMY).run(None, {"slices": volume})[0]
        return logits

    def _session(self, member: str) -> ort.InferenceSession:
        options = ort.SessionOptions()
        options.intra_op_num_threads = self._threads if member == ANATOMY else 1
        options.enable_cpu_mem_arena = member != ANATOMY
        # A pattern reserves one large block for each member, which the shared pool cannot reuse.
        options.enable_mem_pattern = False
        options.log_severity_level = 4
        options.add_session_config_entry("session.use_env_allocators", str(int(member != ANATOMY)))
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        try:
            network = assemble(self._model, member)
            return ort.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        except InputError:
            raise
        except Exception as error:  # Protobuf and ONNX Runtime share no base class for these.
            path = graph_path(self._model.folder, self._model.backbone_of(member))
            raise InputError(f"{path}: missing, damaged, or not the graph of {member}.") from error
