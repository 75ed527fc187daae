"""Moving a scan by whole voxels moves every grid, and so the mask, with it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from napari_pe import Model, make_phantom
from napari_pe.anatomy.maps import CELL_MM, Anatomy, Grid
from napari_pe.imaging.landmark import find_landmark
from napari_pe.imaging.thorax import find_thorax
from napari_pe.segmentation.anatomy_input import find_in
from napari_pe.segmentation.encoding import Channel, Encoding
from napari_pe.segmentation.runtimes.devices import Device
from napari_pe.segmentation.search import Search
from napari_pe.segmentation.slabs import Slab

shifts = st.tuples(st.integers(-2, 2), st.integers(-8, 8), st.integers(-8, 8))


@pytest.fixture(scope="module")
def chest():
    return make_phantom(3, spacing=(2.0, 1.3, 1.3)).scan


def moved(volume, shift, roll):
    """Roll a volume, or else let air in at one edge and cut the other off."""
    if roll:
        return np.roll(volume, shift, (0, 1, 2))
    return ndimage.shift(volume, shift, order=0, cval=-1000)


@settings(max_examples=10)
@given(shifts, st.booleans(), st.sampled_from([np.s_[:], np.s_[:, 50:-50, 35:-35]]))
def test_the_landmark_moves_exactly_with_the_patient(chest, shift, roll, view):
    hu, spacing = chest.hu[view], chest.geometry.spacing
    landmark = find_thorax(moved(hu, shift, roll), spacing).landmark
    assert np.array_equal(landmark, np.add(find_landmark(hu, spacing), shift))


@given(st.integers(0, 2**16))
def test_the_landmark_is_the_middle_of_the_fullest_cube(seed):
    hu = np.random.default_rng(seed).integers(0, 200, (9, 14, 17), np.int16)
    counts = ndimage.correlate((hu > 150).astype(int), np.ones((5, 7, 11), int), mode="constant")
    assert find_landmark(hu, (12, 8, 5)) == np.unravel_index(counts.argmax(), hu.shape)


@settings(max_examples=15)
@given(shifts, st.tuples(*[st.floats(0.6, 2)] * 3))
def test_cells_strides_planes_and_pixels_stay_on_the_same_anatomy(shift, spacing):
    """The box stays where it is, as one does that the image's edges clip."""
    shape, box = (30, 50, 60), np.s_[0:30, 0:50, 0:60]
    hu = np.zeros(shape, np.int16)
    hu[12:18, 20:30, 25:35] = np.random.default_rng(0).integers(0, 300, (6, 10, 10))
    encoding = Encoding(
        pixel_mm=0.8,
        plane_mm=2,
        channels=[Channel(offset_mm=2, level=300, width=600)],
        maps=["artery"],
    )

    def strided_network(inputs):
        logits = np.zeros((1, 5, *inputs.shape[2:]), np.float32)
        logits[0, :, ::4, ::4, ::4][0] = inputs[0, 0, ::4, ::4, ::4] / 100
        return logits

    def seen(by):
        volume, anchor = np.roll(hu, by, (0, 1, 2)), tuple(np.add((15, 24, 31), by).tolist())
        grid = Grid(box, spacing, shape, anchor)
        assert (grid.origin + CELL_MM * np.array(grid.anchor_cell)) / spacing == pytest.approx(
            anchor
        )
        anatomy = find_in(grid, grid.coarsen(volume), strided_network, 4)
        slab = Slab.cut(volume, spacing, box, encoding, 8, anatomy)
        assert anchor[0] in slab.planes
        return slab.encoder().encode([(anchor[0], (range(-8, 8), range(-8, 8)))])

    assert seen(shift) == pytest.approx(seen((0, 0, 0)), abs=0.005)


@pytest.mark.parametrize("anchor", [None, (3, 5, 7)])
def test_a_stored_anatomy_keeps_its_grid(anchor, tmp_path):
    grid = Grid(np.s_[1:9, 2:11, 3:12], (1.0, 0.7, 0.7), (10, 12, 14), anchor)
    Anatomy(grid, np.zeros((4, *grid.shape), np.uint8)).save(tmp_path / "anatomy.npz")
    assert Anatomy.load(tmp_path / "anatomy.npz").grid == grid


def test_the_models_of_earlier_releases_keep_their_grids():
    assert not Model.load(Path(__file__).parents[1] / "released/0.3.0/model").card.anchored


def test_a_moved_scan_gives_the_same_mask(chest):
    model, masks = Model.load(), []
    model = replace(model, card=model.card.model_copy(update={"anchored": True}))
    member = model.card.member_names[2]
    for shift, roll in (((0, 0, 0), True), ((0, 3, -5), True), ((0, -8, 4), False)):
        search = Search.of(replace(chest, hu=moved(chest.hu, shift, roll)), model)
        with ThreadPoolExecutor(1) as here:
            *_, last = search.run([member], here.submit, Device("cpu", "CPU"))
        masks.append(np.roll(last.votes.of(member), np.negative(shift), (0, 1, 2)))
    for mask in masks[1:]:
        assert 2 * (mask & masks[0]).sum() >= 0.97 * (mask.sum() + masks[0].sum()) > 0
