"""The screen chooses the tiles on which the members run."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_pe.consensus.flags import FLAGGED, PASSED
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.segmentation.marking import Marker
from napari_pe.segmentation.runtimes import compare_with_reference
from napari_pe.segmentation.runtimes.devices import Device
from napari_pe.segmentation.runtimes.openvino_cpu import OpenVinoRuntime
from napari_pe.segmentation.runtimes.pytorch import TorchRuntime
from napari_pe.segmentation.search import Search
from napari_pe.segmentation.slabs import UNSEARCHED_LOGIT, Slab
from tests.screened import (
    FLAGGED_SPOT,
    MEMBERS,
    UNFLAGGED_SPOT,
    screened_model,
    spotted_chest,
    with_screening,
)


@pytest.fixture(scope="module")
def model():
    return screened_model()


def finish(search, members=MEMBERS, device="cpu", near=0):
    with ThreadPoolExecutor(1) as here:
        for _ in search.run(members, here.submit, Device(device, ""), near=near, threads=1):
            pass
    return search


def search_of(hu, spacing, model, **options):
    return Search(hu, spacing, tuple(slice(0, size) for size in hu.shape), model, **options)


def speckled(seed, shape=(21, 70, 90)):
    random = np.random.default_rng(seed)
    hu = random.integers(0, 2000, shape, np.int16)
    for z, y, x in random.integers(0, shape, (4, 3)):
        hu[z : z + 3, y : y + 4, x : x + 4] = 3500
    return hu


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_members_mark_only_what_the_screen_flags_unless_they_run_everywhere(model, device):
    scan, truth = spotted_chest()
    screened = finish(Search.of(scan, model), device=device)
    everywhere = finish(Search.of(scan, model, everywhere=True), device=device)
    marked, all_marked = (np.asarray(s.votes.of("One")) for s in (screened, everywhere))
    assert marked[FLAGGED_SPOT].all()
    assert not marked[UNFLAGGED_SPOT].any()
    assert np.array_equal(all_marked, truth)
    assert np.array_equal(screened.flags.at(Mask.from_dense(truth)), marked[truth])
    assert 0 < screened.flags.share == everywhere.flags.share < 0.05
    assert screened.votes.screened is screened.flags
    assert everywhere.votes.screened is None
    assert set(screened.seconds) == {*MEMBERS, "Screen"}


@pytest.mark.parametrize("runtime", [OpenVinoRuntime, TorchRuntime])
def test_screened_logits_are_the_everywhere_ones_in_the_flagged_tiles(model, runtime, monkeypatch):
    marker = Marker(model, runtime(model, 1 if runtime is OpenVinoRuntime else "cpu"))
    monkeypatch.setattr(
        marker,
        "_marks",
        lambda names, _, logits: dict(zip(names, map(np.copy, logits), strict=True)),
    )
    card, box = model.card, np.s_[0:21, 3:70, 5:80]
    slab = Slab.cut(speckled(0), (1, 1.7, 1.7), box, card.encoding, 4, screening=card.screening)
    screened, everywhere = (marker.mark(MEMBERS, slab, None, one) for one in (False, True))
    flagged = np.kron(screened.flags.tiles == FLAGGED, np.ones((16, 16), bool))
    assert 0.05 < flagged.mean() < 0.5
    assert not np.array_equal(*everywhere.members.values())
    for member in MEMBERS:
        expected = np.where(flagged, everywhere.members[member], UNSEARCHED_LOGIT)
        if runtime is OpenVinoRuntime:
            assert np.array_equal(screened.members[member], expected)
        else:  # PyTorch chooses its kernels by the size of the batch.
            assert np.allclose(screened.members[member], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("row", "column", "rows", "columns"),
    [(24, 24, [1], [1]), (19, 28, [1], [1]), (18, 29, [0, 1], [1, 2]), (0, 47, [0], [2])],
)
def test_a_pixel_flags_the_tiles_within_three_pixels_and_one_plane(
    model, row, column, rows, columns
):
    hu = np.zeros((9, 48, 48), np.int16)
    hu[4, row, column] = 3000
    flags = finish(search_of(hu, (2, 2, 2), model), near=5).flags
    expected = sorted(product([3, 4, 5], rows, columns))
    assert list(map(tuple, np.argwhere(flags.tiles == FLAGGED))) == expected
    everything = Mask.from_dense(np.ones(hu.shape))
    tiles = np.kron(flags.tiles == FLAGGED, np.ones((16, 16), bool))
    assert np.array_equal(flags.at(everything), tiles.ravel())


@settings(max_examples=12)
@given(st.integers(0, 2**16), st.sampled_from([0.6, 1.0, 2.5]), st.integers(1, 20))
def test_no_cut_of_the_slabs_changes_the_flags_or_the_votes(model, seed, slice_mm, near):
    one, other = (
        finish(search_of(speckled(seed), (slice_mm, 1.5, 1.5), model), near=start)
        for start in (0, near)
    )
    assert (one.flags.tiles >= PASSED).all()
    assert np.array_equal(one.flags.tiles, other.flags.tiles)
    assert np.array_equal(one.votes.voxels.indices, other.votes.voxels.indices)
    assert np.array_equal(one.votes.bits, other.votes.bits)


def test_a_member_that_is_ticked_later_needs_no_second_screen(model, tmp_path):
    scan, _ = spotted_chest()
    finish(Search.of(scan, model), ["One"]).votes.among(["One"]).save(tmp_path / "votes.npz")
    later = finish(Search.of(scan, model, Votes.load(tmp_path / "votes.npz")))
    assert list(later.seconds) == ["Two"]
    together = finish(Search.of(scan, model))
    assert np.array_equal(later.votes.voxels.indices, together.votes.voxels.indices)
    assert np.array_equal(later.votes.bits, together.votes.bits)


@pytest.mark.parametrize("everywhere", [False, True])
def test_votes_of_the_other_kind_of_search_are_not_carried_on(model, everywhere):
    scan, _ = spotted_chest()
    other = finish(Search.of(scan, model, everywhere=not everywhere)).votes.among(MEMBERS)
    search = finish(Search.of(scan, model, other, everywhere=everywhere))
    assert np.asarray(search.votes.of("One"))[UNFLAGGED_SPOT].any() == everywhere


def test_the_screen_has_a_mask_and_probabilities_of_its_own(model):
    scan, truth = spotted_chest()
    votes = finish(Search.of(scan, model), ["Screen"]).votes
    assert np.array_equal(votes.of("Screen"), scan.hu > 2500)
    assert votes.probabilities["Screen"].at(Mask.from_dense(truth)).max() > 0.9


@pytest.mark.parametrize(("threshold", "share"), [(-1000, 1), (1000, 0)])
def test_a_screen_may_flag_everything_or_nothing(model, threshold, share):
    scan, truth = spotted_chest()
    search = finish(Search.of(scan, with_screening(model, threshold=threshold)))
    assert search.flags.share == share
    assert np.array_equal(search.votes.of("Two"), truth & bool(share))


def test_the_screen_and_the_members_windows_are_compared_with_the_reference(model):
    gaps = compare_with_reference("cpu", model)
    assert set(gaps) == {"One", "Screen"}
    assert max(gaps.values()) < 0.05
