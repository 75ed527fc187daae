"""The part of each slice that is searched."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_pe import Model
from napari_pe.imaging.outline import Outline
from napari_pe.segmentation.encoding import Channel, Encoding
from napari_pe.segmentation.runtimes.devices import choose_device
from napari_pe.segmentation.search import Search
from napari_pe.segmentation.slabs import Slab


def filled(outline, shape):
    inside, (rows, columns) = np.zeros(shape, bool), np.indices(shape[1:])
    for z in range(shape[0]):
        if (ends := outline.rectangle(z)) is not None:
            (top, bottom), (left, right) = ends
            inside[z] = (top <= rows) & (rows <= bottom) & (left <= columns) & (columns <= right)
    return inside


@given(st.integers(0, 2**16), st.sampled_from([0.3, 0.5, 1, 1.5, 3]), st.integers(0, 3))
def test_an_outline_holds_every_cell_whatever_the_slices_thickness(seed, slices_a_cell, first):
    cells = np.random.default_rng(seed).random((9, 8, 8)) > 0.98
    outline = Outline.around(cells, (first, 2, 3), (slices_a_cell, 2, 2), 32)
    voxels = np.rint(np.argwhere(cells) * (slices_a_cell, 2, 2) + (first, 2, 3)).astype(int)
    assert filled(outline, (32, 20, 20))[tuple(voxels.T)].all()
    assert outline.rectangle(31) is None


def test_an_outline_is_mirrored_and_carried_further_down_than_up():
    cells = np.zeros((12, 20, 20), bool)
    cells[6, 5:8, 2:4] = True
    outline = Outline.around(cells, (0, 0, 0), (1.01, 1, 1), 12).mirrored(10).grown(4, 1, 1)
    expected = np.zeros_like(cells)
    expected[2:8, 4:9, 1:20] = True
    assert np.array_equal(filled(outline, cells.shape), expected)


@pytest.mark.parametrize("airless", ["nothing", "one lung", "the bases", "the back"])
def test_every_clot_is_searched_though_lung_is_airless(coarse, airless):
    scan, (z, y, x) = coarse.scan, coarse.scan.thorax.box
    hu, lungs = scan.hu.copy(), np.zeros(scan.hu.shape, bool)
    lungs[z, y, x] = hu[z, y, x] < -300
    slices, rows, _ = np.nonzero(coarse.truth)
    mm = scan.geometry.spacing
    part = {
        "nothing": np.s_[:0],
        "one lung": np.s_[:, :, : round(scan.thorax.midline)],
        "the bases": np.s_[: slices.min() + round(20 / mm[0])],
        "the back": np.s_[:, rows.max() - round(10 / mm[1]) :],
    }[airless]
    hu[part][lungs[part]] = 30
    searched = filled(replace(scan, hu=hu).thorax.outline(mm), hu.shape)
    assert searched[np.asarray(coarse.truth)].all()
    assert not searched.all()


@given(st.integers(0, 2**16), st.integers(1, 5))
def test_crops_are_the_inputs_own_pixels_and_take_in_the_outline(seed, most):
    random = np.random.default_rng(seed)
    hu, cells = random.integers(-99, 99, (7, 50, 60), np.int16), random.random((7, 50, 60)) > 0.9995
    outline = Outline.around(cells, (0, 0, 0), (1.01, 1, 1), 7)
    encoding = Encoding(pixel_mm=1, channels=[Channel(offset_mm=3, level=0, width=200)])
    slab = Slab.cut(hu, (3, 1, 1), np.s_[0:7, 0:50, 0:60], encoding, 8, outline=outline)
    whole = slab.encode()
    times = np.zeros(whole[:, 0].shape, int)
    for (z, y, x), inputs in slab.crops(8, most):
        assert len(inputs) <= most
        assert inputs.shape[2] % 8 == inputs.shape[3] % 8 == 0
        assert np.array_equal(inputs, whole[z, :, y, x])
        times[z, y, x] += 1
    assert times.max() <= 1
    assert times[np.nonzero(cells)].all()


def test_the_outline_changes_no_clot_that_the_whole_box_gives(coarse):
    model, votes = Model.load(), []
    member = model.card.member_names[4]
    narrow = Search.of(coarse.scan, model)
    with ThreadPoolExecutor(1) as pool:
        wide = Search(coarse.scan.hu, coarse.scan.geometry.spacing, narrow.box, model)
        for search in (narrow, wide):
            search.anatomy = narrow.anatomy
            *_, last = search.run([member], pool.submit, choose_device("cpu"))
            votes.append(np.asarray(last.votes.of(member)))
    assert 2 * (votes[0] & votes[1]).sum() >= 0.99 * np.sum(votes) > 0
