"""The CPU runtimes that the starter could use, in fp32 on the same slab.

OpenVINO is timed only if it is installed: it is not a dependency.
"""

import sys
import time
from collections.abc import Callable
from importlib.util import find_spec

from common import median_seconds

from napari_pe import Model, make_phantom
from napari_pe.base.workers import usable_cores
from napari_pe.segmentation.runtimes.onnx_cpu import OnnxRuntime, assemble
from napari_pe.segmentation.runtimes.pytorch import TorchRuntime
from napari_pe.segmentation.search import searchable_box
from napari_pe.segmentation.slabs import Slab

model, scan = Model.load(), make_phantom(100).scan
members, box = model.card.member_names, (slice(100, 104), *searchable_box(scan)[1:])
inputs = Slab.cut(scan.hu, scan.geometry.spacing, box, model.card.encoding).encode(16)


def ours(runtime: OnnxRuntime | TorchRuntime) -> Callable[[int], object]:
    return lambda _: runtime.logits(members, inputs)


def openvino() -> Callable[[int], object]:
    core, shape = ov.Core(), (1, *inputs.shape[1:])
    settings = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"}
    graphs = (core.read_model(assemble(model, member, shape)) for member in members)
    queues = [ov.AsyncInferQueue(core.compile_model(graph, "CPU", settings)) for graph in graphs]

    def run(_: int) -> None:
        for queue in queues:
            for one in inputs:
                queue.start_async({0: one[None]})
            queue.wait_all()

    return run


candidates = {
    "PyTorch": lambda: ours(TorchRuntime(model, "cpu")),
    "ONNX Runtime": lambda: ours(OnnxRuntime(model, usable_cores())),
}
if find_spec("openvino"):
    sys.modules["openvino_telemetry"] = None  # Importing OpenVINO would otherwise phone home.
    import openvino as ov

    candidates["OpenVINO"] = openvino

print(f"Ten members on {inputs.shape[2]} x {inputs.shape[3]} pixels\n")
print("| Runtime | First four slices, s | Then, ms a slice |\n| --- | --- | --- |")
for name, load in candidates.items():
    start = time.perf_counter()
    (run := load())(0)
    first = time.perf_counter() - start
    print(f"| {name} | {first:.1f} | {1000 * median_seconds(run, 5) / len(inputs):.0f} |")
