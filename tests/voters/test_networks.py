"""Outside networks with random weights, against what their own libraries make of the same file."""

import json
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations, product

import nibabel
import numpy as np
import pytest
import segmentation_models_pytorch as smp
import SimpleITK as sitk
import torch
from onnx.reference import ReferenceEvaluator
from torch import nn

from napari_pe import read_mask, read_scan
from napari_pe.imaging.geometry import Geometry
from napari_pe.pipeline.voters import Voter, VoterRefused
from napari_pe.segmentation.voters.axes import axes_of, turned
from napari_pe.segmentation.voters.card import NetworkCard
from napari_pe.segmentation.voters.windows import probabilities
from tests.files import write
from tests.voters.graphs import WINDOW, save_card, threshold_graph


@pytest.fixture(scope="module")
def file(coarse, tmp_path_factory):
    """A chest whose file lies neither like the patient frame nor like RAS."""
    return write(tmp_path_factory.mktemp("ct") / "ct.nii.gz", coarse.scan.hu, coarse.scan, "RIP")


@pytest.fixture(scope="module")
def scan(file):
    return read_scan(file)


def vote(path, scan):
    with ThreadPoolExecutor(1) as here:
        return Voter.of("mine", path).vote(scan, here.submit)


def assert_same(cast, expected, threshold):
    """`expected` are probabilities in the patient frame. Only rounding may cross the threshold."""
    mask, sure = np.asarray(cast.votes.voxels), np.abs(expected - threshold) > 1e-4
    assert mask.sum() > 100
    assert np.array_equal(mask[sure], expected[sure] > threshold)
    for axis in range(3):
        assert (np.flip(mask, axis) & mask).sum() < 0.8 * mask.sum(), "A mirror would not show."
    kept = cast.votes.probabilities["mine"]
    assert np.abs(kept.at(cast.votes.voxels) - expected[mask]).max() < 0.04


def windowed(hu):
    return (torch.as_tensor(np.array(hu, np.float32)).clip(*WINDOW) - WINDOW[0]) / np.ptp(WINDOW)


def test_all_48_ways_that_an_array_can_lie_are_named_as_simpleitk_names_them(coarse):
    frame, hu = coarse.scan.geometry, coarse.scan.hu
    image = sitk.GetImageFromArray(hu)
    for order in permutations(("SI", "PA", "LR")):
        for axes in map("".join, product(*order)):
            grid = turned(frame, axes)
            theirs = sitk.GetArrayFromImage(sitk.DICOMOrient(image, axes[::-1]))
            assert np.array_equal(grid.restore(hu), theirs)
            assert axes_of(grid) == axes
            assert Geometry.matches(grid.reoriented(), frame)


def test_a_3d_graph_gives_what_monai_gives_on_the_file_in_ras(file, scan, tmp_path):
    from monai.inferers import sliding_window_inference

    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv3d(1, 4, 3, padding=1), nn.Tanh(), nn.Conv3d(4, 2, 5, padding=2))
    patch, path = (48, 40, 24), tmp_path / "net.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network.eval(), (torch.zeros(1, 1, *patch),), path, verbose=False)
    ras = nibabel.as_closest_canonical(nibabel.load(file))
    with torch.no_grad():
        volume = windowed(ras.get_fdata())[None, None]
        theirs = sliding_window_inference(volume, patch, 1, lambda x: network(x).softmax(1))[0, 1]
    expected = theirs.numpy().transpose(2, 1, 0)[:, ::-1, ::-1]
    threshold = float(np.quantile(expected, 0.98))
    card = {"dimensions": 3, "axes": "RAS", "patch": patch, "activation": "softmax"}
    save_card(path.with_suffix(".json"), **card, threshold=threshold)
    assert path.with_suffix(".onnx.data").exists(), "PyTorch puts the weights beside the graph."
    assert_same(vote(path, scan), expected, threshold)


def test_a_2d_graph_takes_neighbouring_slices_and_gives_what_onnx_gives(scan, tmp_path):
    path = threshold_graph(tmp_path / "net.onnx", channels=2)
    channels = [{"hu": WINDOW}, {"hu": WINDOW, "offset": 1, "to": [-1, 1], "mean": 0.5, "std": 2}]
    save_card(path.with_suffix(".json"), channels=channels, axes="SAL", multiple_of=1)
    own = windowed(scan.hu[:, ::-1]).numpy()
    above = (2 * np.concatenate([own[1:], own[-1:]]) - 1 - 0.5) / 2
    (logits,) = ReferenceEvaluator(str(path)).run(None, {"ct": np.stack([own, above], 1)})
    expected = torch.sigmoid(torch.tensor(logits))[:, 0].numpy()[:, ::-1]
    assert_same(vote(path.with_suffix(".json"), scan), expected, 0.5)


def test_resizing_and_resampling_are_pytorchs_linear_interpolation(scan):
    def resized(volume, shape):
        return nn.functional.interpolate(volume[None, None], shape, mode="trilinear")[0, 0]

    hu, spacing = torch.tensor(scan.hu, dtype=torch.float32), scan.geometry.spacing
    depth, height, width = hu.shape
    for sizes, shape in (
        ({"resize": (50, 96)}, (depth, 50, 96)),
        ({"spacing_mm": (5, None, 2.5)}, (2 * depth, height, 2 * width)),
    ):
        card = NetworkCard(
            dimensions=2, axes="SPL", channels=[{"hu": WINDOW}], activation="none", **sizes
        )
        expected = resized(windowed(resized(hu, shape).numpy()), hu.shape)
        assert np.allclose(probabilities(scan.hu, spacing, card, lambda x: x), expected, atol=1e-3)


@pytest.mark.parametrize("saved", ["folder", "state dict"])
def test_an_smp_model_gives_what_it_gives_itself(saved, scan, tmp_path):
    torch.manual_seed(0)
    arguments = {"encoder_name": "mobilenet_v2", "encoder_depth": 2, "decoder_channels": [8, 4]}
    model = smp.Unet(**arguments, encoder_weights=None, in_channels=1).eval()
    expected = model.predict(windowed(scan.hu)[:, None, :84, :68]).sigmoid()[:, 0].numpy()
    scan = read_scan(write(tmp_path / "ct.nii", scan.hu[:, :84, :68], scan))
    card = {"multiple_of": 4, "threshold": (threshold := float(np.quantile(expected, 0.98)))}
    if saved == "folder":
        model.save_pretrained(path := tmp_path / "model")
        config = json.loads((path / "config.json").read_text())
        (path / "config.json").write_text(json.dumps(config | {"encoder_weights": "imagenet"}))
        save_card(path / "voter.json", **card)
    else:
        torch.save(model.state_dict(), path := tmp_path / "model.pth")
        save_card(path.with_suffix(".json"), **card, model={"arch": "Unet", **arguments})
    assert_same(vote(path, scan), expected, threshold)


class MakesFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickles_code_is_never_run(scan, tmp_path):
    torch.save({"weight": MakesFile(tmp_path / "ran")}, tmp_path / "model.pth")
    save_card(tmp_path / "model.json", model={"arch": "PSPNet", "encoder_name": "mobilenet_v2"})
    with pytest.raises(VoterRefused, match=r"mine .*model\.pth.*holds Python objects"):
        vote(tmp_path / "model.pth", scan)
    assert not (tmp_path / "ran").exists()
    pickle.loads(pickle.dumps(MakesFile(tmp_path / "ran"))).close()
    assert (tmp_path / "ran").exists()


FAULTS = {
    "no card": (None, "has no card"),
    "newer card": ({"format_version": 2}, "upgrade"),
    "axes": ({"axes": "SIL"}, "axes: expected one letter each"),
    "too many channels": ({"channels": [{"hu": WINDOW}] * 3}, "does not fit its card"),
    "logits taken for probabilities": ({"activation": "none"}, "not from 0 to 1"),
    "softmax of one": ({"activation": "softmax"}, "one output"),
    "no such output": ({"clot_channel": 1}, "from 0 to 0"),
    "marks everything": ({"channels": [{"hu": WINDOW, "mean": -5}]}, "marks 100%"),
    "truncated": ({}, "damaged"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_network_that_cannot_vote_is_refused_by_name(fault, scan, tmp_path):
    (card, reason), path = FAULTS[fault], threshold_graph(tmp_path / "Patient-X.onnx")
    if card is not None:
        save_card(path.with_suffix(".json"), **card)
    if fault == "truncated":
        path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(VoterRefused, match=f"The voter mine is left out.*{reason}") as refusal:
        vote(path, scan)
    assert "mine" in refusal.value.anonymous
    assert "Patient-X" not in refusal.value.anonymous


def nnunet_folder(folder, reader, labels):
    """Write a results folder as nnU-Net's trainer does, with two folds of random weights."""
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

    layers = {
        "conv_op": "torch.nn.modules.conv.Conv3d",
        "norm_op": "torch.nn.modules.instancenorm.InstanceNorm3d",
        "dropout_op": None,
        "nonlin": "torch.nn.LeakyReLU",
    }
    sizes = {"n_stages": 2, "features_per_stage": [4, 4], "kernel_sizes": [[3] * 3] * 2}
    sizes |= {"strides": [[1] * 3, [2] * 3], "n_conv_per_stage": 1, "n_conv_per_stage_decoder": 1}
    name = "dynamic_network_architectures.architectures.unet.PlainConvUNet"
    configuration = {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": [32, 32, 32],
        "spacing": [7, 8, 9],
        "normalization_schemes": ["CTNormalization"],
        "use_mask_for_norm": [False],
        "architecture": {
            "network_class_name": name,
            "arch_kwargs": sizes | layers,
            "_kw_requires_import": list(layers),
        },
    }
    for what in ("data", "seg", "probabilities"):
        configuration[f"resampling_fn_{what}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{what}_kwargs"] = {"is_seg": what == "seg", "order": 1}
    ct = {"mean": 50, "std": 200, "percentile_00_5": -500, "percentile_99_5": 600}
    plans = {
        "transpose_forward": [1, 2, 0],
        "transpose_backward": [2, 0, 1],
        "image_reader_writer": reader,
        "foreground_intensity_properties_per_channel": {"0": ct},
        "configurations": {"3d_fullres": configuration},
    }
    folder.mkdir()
    (folder / "plans.json").write_text(json.dumps(plans))
    dataset = {"channel_names": {"0": "CT"}, "labels": labels, "file_ending": ".nii.gz"}
    (folder / "dataset.json").write_text(json.dumps(dataset))
    for fold in range(2):
        torch.manual_seed(fold)
        network = get_network_from_plans(name, sizes | layers, list(layers), 1, len(labels))
        network.decoder.seg_layers[-1].bias.data[0] = 4 - len(labels)
        checkpoint = {
            "network_weights": network.state_dict(),
            "logging": {"ema_fg_dice": [np.float32(0.5)], "dice": [np.ones(2)]},
            "init_args": {"configuration": "3d_fullres", "device": torch.device("cuda")},
            "trainer_name": "nnUNetTrainer",
            "inference_allowed_mirroring_axes": (0,),
        }
        (folder / f"fold_{fold}").mkdir()
        torch.save(checkpoint, folder / f"fold_{fold}" / "checkpoint_final.pth")
    return folder


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("reader", "labels", "clot"),
    [
        ("SimpleITKIO", {"background": 0, "foreground": 1}, 1),
        ("NibabelIOWithReorient", {"background": 0, "artery": 1, "embolus": 2}, 2),
    ],
)
def test_an_nnunet_gives_the_mask_that_it_writes_itself(reader, labels, clot, file, scan, tmp_path):
    nnunet = pytest.importorskip("nnunetv2.inference.predict_from_raw_data")
    folder = nnunet_folder(tmp_path / "nnunet", reader, labels)
    theirs = nnunet.nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False)
    theirs.initialize_from_trained_model_folder(str(folder), None)
    image, properties = theirs.plans_manager.image_reader_writer_class().read_images([str(file)])
    theirs.predict_single_npy_array(image, properties, None, str(tmp_path / "theirs"))
    expected = read_mask(tmp_path / "theirs.nii.gz", scan, clot)
    cast = vote(folder, scan)
    assert cast.info.kind == "nnU-Net"
    assert expected.sum() > 100
    assert (np.asarray(cast.votes.voxels) != expected).sum() <= 0.002 * expected.sum()


@pytest.mark.filterwarnings("ignore")
def test_an_nnunet_runs_no_code_from_its_checkpoint_or_its_plans(scan, tmp_path):
    pytest.importorskip("nnunetv2")
    folder = nnunet_folder(tmp_path / "nnunet", "SimpleITKIO", {"background": 0, "a": 1, "b": 2})
    with pytest.raises(VoterRefused, match=r"which of its labels is clot.*It has 1; 2"):
        vote(folder, scan)
    torch.save({"logging": MakesFile(tmp_path / "ran")}, folder / "fold_1" / "checkpoint_final.pth")
    with pytest.raises(VoterRefused, match="holds Python objects"):
        vote(folder, scan)
    assert not (tmp_path / "ran").exists()
    plans = (folder / "plans.json").read_text()
    (folder / "plans.json").write_text(plans.replace("torch.nn.LeakyReLU", "builtins.dict"))
    with pytest.raises(VoterRefused, match="names code that is no layer"):
        vote(folder, scan)
