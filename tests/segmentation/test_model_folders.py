"""A model's graphs are part of it, and cannot reach outside of it."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from napari_pe import InputError, Model, open_review, read_scan
from napari_pe.pipeline.prediction import model_info_of
from napari_pe.segmentation.model import ANATOMY, STARTER, graph_path
from napari_pe.segmentation.runtimes.openvino_cpu import OpenVinoRuntime
from tests.files import write


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(STARTER, tmp_path / "model"))


def test_each_graph_is_part_of_the_identity(folder):
    models = [Model.load(folder)]
    for path in sorted(folder.glob("*.onnx")):
        graph = onnx.load(path)
        graph.doc_string = "changed"
        onnx.save(graph, path)
        models.append(Model.load(folder))
    assert graph_path(folder, ANATOMY).exists()
    assert len({model.identity for model in models}) == len(models)
    assert len({model.weights_identity for model in models}) == 1


def test_votes_that_were_stored_under_the_identity_without_graphs_are_found(
    made_up, store, tmp_path
):
    model = Model.load()
    scan = read_scan(write(tmp_path / "ct.nii", made_up.scan.hu, made_up.scan))
    info = model_info_of(model, scan).model_copy(update={"identity": model.weights_identity})
    store.save_votes(scan.identity, info, made_up.votes)
    assert open_review(scan).study.finished.members == made_up.votes.members


def outside(name):
    tensor = numpy_helper.from_array(np.zeros(4, np.uint8), name)
    onnx.external_data_helper.set_external_data(tensor, "notes.txt")
    tensor.ClearField("raw_data")
    return tensor


def in_a_branch(graph):
    branch = helper.make_graph([], "branch", [], [], [outside("b")])
    graph.node.append(helper.make_node("If", ["c"], [], then_branch=branch, else_branch=branch))


@pytest.mark.parametrize("network", ["a member", ANATOMY])
@pytest.mark.parametrize(
    "change",
    [
        lambda graph: graph.initializer.append(outside("a")),
        lambda graph: graph.node.append(
            helper.make_node("Constant", [], ["a"], value=outside("a"))
        ),
        in_a_branch,
        lambda graph: graph.node.append(
            helper.make_node("EPContext", [], [], domain="com.microsoft")
        ),
    ],
    ids=["initializer", "constant", "branch", "operator"],
)
def test_a_graph_that_would_read_another_file_is_refused(folder, monkeypatch, network, change):
    model = Model.load(folder)
    name = ANATOMY if network == ANATOMY else model.card.member_names[0]
    (folder / "notes.txt").write_text("mine")
    monkeypatch.chdir(folder)
    graph = onnx.load(path := graph_path(folder, model.backbone_of(name)))
    change(graph.graph)
    path.write_bytes(graph.SerializeToString())
    with pytest.raises(InputError, match=r"data from another file|not ONNX's standard"):
        OpenVinoRuntime(model, 1).load([name])
