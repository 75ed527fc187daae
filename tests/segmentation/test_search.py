"""From a slab's logits to votes."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_pe import Model
from napari_pe.consensus.mask import Mask
from napari_pe.segmentation.encoding import Channel, Encoding
from napari_pe.segmentation.hysteresis import Hysteresis, Thresholded
from napari_pe.segmentation.runtimes.devices import Device
from napari_pe.segmentation.search import Search
from napari_pe.segmentation.slabs import Slab

CPU = Device("cpu", "CPU")


@given(st.integers(0, 2**16), st.integers(1, 5), st.randoms())
def test_growth_in_any_slab_order_is_hysteresis_on_the_whole_volume(seed, size, random):
    values = np.random.default_rng(seed).random((11, 6, 7))
    weak, strong = values > 0.85, values > 0.985
    growth, grown = Hysteresis(values.shape, slice(0, 11)), np.zeros(values.shape, bool)
    slabs = [slice(z, z + size) for z in range(0, 11, size)]
    random.shuffle(slabs)
    for z in slabs:
        part = np.zeros_like(weak)
        part[z] = weak[z]
        grown |= np.asarray(growth.add(z, Thresholded(Mask.from_dense(part), strong[part])))
    assert np.array_equal(grown, ndimage.binary_propagation(strong, np.ones((3, 3, 3)), weak))


@given(st.tuples(st.floats(0.5, 3), st.floats(0.4, 1.2), st.floats(0.4, 1.2)))
def test_a_slab_returns_what_it_was_shown_to_the_same_voxels(spacing):
    hu = np.full((12, 50, 60), -100, np.int16)
    hu[5:7, 20:31, 33:47] = 100
    encoding = Encoding(pixel_mm=0.8, channels=[Channel(offset_mm=0, level=0, width=200)])
    slab = Slab.cut(hu, spacing, (slice(4, 8), slice(7, 45), slice(11, 55)), encoding, 16)
    inputs = slab.encode()
    assert inputs.shape[2] % 16 == inputs.shape[3] % 16 == 0
    found = np.asarray(slab.decode(inputs[:, 0], 0)[0])
    assert np.argwhere(found).mean(0) == pytest.approx((5.5, 25, 39.5), abs=0.55)
    assert found.sum() == pytest.approx(308, rel=0.3)


def test_neighbouring_planes_are_taken_in_millimetres():
    hu = np.arange(10, dtype=np.int16)[:, None, None] * np.ones((1, 16, 16), np.int16) * 10
    channels = [Channel(offset_mm=mm, level=0, width=200) for mm in (-4, 0, 4)]
    box = (slice(1, 3), slice(0, 16), slice(0, 16))
    inputs = Slab.cut(hu, (2.5, 1, 1), box, Encoding(pixel_mm=1, channels=channels), 16).encode()
    assert inputs[:, :, 0, 0] * 100 == pytest.approx(np.array([[0, 10, 26], [4, 20, 36]]))


def test_a_cancelled_search_resumes_to_the_same_votes_and_repeats_nothing(slab):
    model, asked = Model.load(), []
    first, second = model.card.member_names[4:6]
    with ThreadPoolExecutor(1) as pool:

        def submit(function, model, device, members, slab, *others):
            asked.append((slab.box[0].start, tuple(members)))
            return pool.submit(function, model, device, members, slab, *others)

        *_, whole = Search.of(slab[0], model).run([first, second], pool.submit, CPU)
        search = Search.of(slab[0], model, anatomy=whole.anatomy)
        partial = next(p for p in search.run([first], submit, CPU, near=9) if p.share)
        assert asked[0] == (9, (first,))
        assert partial.searched[first] == pytest.approx(1 / 12)
        asked.clear()
        *_, resumed = search.run([first, second], submit, CPU, near=9)
    assert [start for start, who in asked if first not in who] == [9]
    assert len(whole.votes.voxels)
    assert np.array_equal(resumed.votes.voxels.indices, whole.votes.voxels.indices)
    assert np.array_equal(resumed.votes.bits, whole.votes.bits)
    assert not partial.votes.probabilities
    assert list(resumed.votes.probabilities) == [first, second]
    assert np.array_equal(resumed.votes.at_threshold(0).of(first), whole.votes.of(first))
    lower = resumed.votes.at_threshold(-6).of(second)
    assert np.array_equal(lower, whole.votes.at_threshold(-6).of(second))
    assert len(lower) > len(whole.votes.of(second))


def test_the_identity_of_a_scan_includes_its_geometry(coarse):
    moved = replace(coarse.scan.geometry, affine=coarse.scan.geometry.affine * 1.01)
    assert replace(coarse.scan, geometry=moved).identity != coarse.scan.identity


@given(st.integers(0, 2**16), st.sampled_from([0.5, 0.7, 1.0, 2.5]), st.integers(1, 16))
def test_thin_slices_share_planes_and_no_cut_changes_the_result(seed, step, cut):
    hu = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(17, 30, 40)), 2)
    hu = (hu * 2000).astype(np.int16)
    encoding = Encoding(
        pixel_mm=0.8, plane_mm=2, channels=[Channel(offset_mm=0, level=0, width=4000)]
    )

    def found(start, stop):
        slab = Slab.cut(
            hu, (step, 0.8, 0.8), (slice(start, stop), slice(0, 30), slice(0, 40)), encoding, 8
        )
        assert len(slab.planes) <= (stop - start) / int(max(1, 2 / step)) + 2
        return np.asarray(slab.decode(slab.encode()[:, 0], 0.0251)[0])

    whole = found(0, 17)
    assert np.array_equal(found(0, cut) | found(cut, 17), whole)
    assert (whole == (hu > 50)).mean() > (0.9 if step < 2 else 0.999)


@given(st.floats(0.4, 1.2), st.integers(0, 60), st.integers(0, 60))
def test_a_crop_sees_the_very_pixels_that_the_whole_slice_has_there(mm, top, left):
    hu = np.random.default_rng(0).integers(-100, 100, (1, 90, 100), np.int16)
    encoding = Encoding(pixel_mm=0.8, channels=[Channel(offset_mm=0, level=0, width=200)])
    whole, crop = (
        Slab.cut(hu, (1, mm, mm), (slice(0, 1), *box), encoding, 16)
        for box in (np.s_[0:90, 0:100], np.s_[top : top + 25, left : left + 25])
    )
    rows, columns = crop.pixels
    assert rows.start % 16 == columns.start % 16 == 0
    assert crop.encode() == pytest.approx(whole.encode()[:, :, rows][..., columns], abs=1e-4)
