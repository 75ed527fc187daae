"""Growing a missed clot, cutting a candidate in two, and a lesion's own K."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_pe import InputError
from napari_pe.anatomy.maps import ARTERY, Anatomy
from napari_pe.consensus.mask import Mask
from napari_pe.imaging.geometry import Geometry
from napari_pe.review.artery_axes import artery_axes
from napari_pe.review.cutting import cut_in_two
from napari_pe.review.growing import grow_clot
from napari_pe.review.lesions import Candidate
from tests.studies import BRIDGE, LEFT, RIGHT, RIGHT_TOO, SADDLE, row_at


@pytest.fixture
def review(made_up, store):
    return made_up.review(store)


def listed(review):
    return sorted((row.verdict, len(row.voxels)) for row in review.lesions.rows)


def cut(review, start, end):
    at = review.study.scan.geometry.to_patient
    return review.split(tuple(at(start)), tuple(at(end)), (1, 0, 0))


def test_the_parts_of_a_cut_take_their_own_verdicts_at_any_k_and_lose_no_voxel(
    review, made_up, store
):
    before = listed(review)
    cut(review, (30, 54, 84.5), (30, 62, 84.5))
    cut(review, (30, 54, 94.5), (30, 62, 94.5))
    thirds = [np.s_[30:32, 56:60, x : x + 10] for x in (75, 85, 95)]
    for k in (1, 10, 6):
        review.study.choose_k(k)
        for third in thirds:
            assert np.array_equal(row_at(review, third).voxels, made_up.mask(third))
    review.judge(row_at(review, thirds[0]), "accepted")
    review.judge(row_at(review, thirds[1]), "rejected")
    again = made_up.review(store)
    assert [row_at(again, t).verdict for t in thirds] == ["accepted", "rejected", "unreviewed"]
    for _ in range(4):
        review.undo()
    assert listed(review) == before


def test_a_stroke_that_cuts_nothing_is_refused(review):
    with pytest.raises(InputError, match="Drag across a lesion"):
        cut(review, (30, 10, 10), (30, 20, 10))
    with pytest.raises(InputError, match="along the lesion's edge"):
        cut(review, (30, 55.7, 70), (30, 55.7, 110))
    assert not review.record.history


@given(st.integers(3, 16), st.floats(0.5, 3))
def test_a_bent_clot_is_cut_only_where_the_stroke_is(x, thickness):
    hairpin = np.zeros((3, 20, 24), bool)
    hairpin[:, :3, :20] = hairpin[:, 16:19, :20] = hairpin[:, :19, 20:23] = True
    voxels, grid = Mask.from_dense(hairpin), Geometry.upright((3, 20, 24), (thickness, 1, 1))
    side = cut_in_two(voxels, grid, (thickness, -1, x + 0.5), (thickness, 4, x + 0.5), (1, 0, 0))
    points = voxels.points()
    assert np.array_equal(side == side[0], (points[:, 1] < 3) & (points[:, 2] <= x))


def test_a_lesions_own_k_changes_it_alone_and_outlasts_the_slider(review, made_up):
    whole, before = made_up.mask(RIGHT, BRIDGE, RIGHT_TOO), listed(review)
    review.step_own_k(row_at(review, RIGHT), -1)
    assert (review.study.k, row_at(review, RIGHT).own_k, len(review.lesions.rows)) == (6, 3, 3)
    review.study.choose_k(10)
    assert np.array_equal(row_at(review, RIGHT).voxels, whole)
    review.undo()
    review.study.choose_k(6)
    assert listed(review) == before

    review.study.choose_k(3)
    review.judge(row_at(review, RIGHT), "accepted")
    review.step_own_k(row_at(review, RIGHT), 1)
    assert listed(review)[:2] == [("accepted", 32)] * 2
    assert not np.asarray(review.lesions.labels[0])[BRIDGE].any()
    review.step_own_k(row_at(review, RIGHT), -1)
    assert np.array_equal(row_at(review, RIGHT).voxels, whole)
    for box, way in ((LEFT, 1), (SADDLE, -1)):
        with pytest.raises(InputError, match=r"No (higher|lower) K"):
            review.step_own_k(row_at(review, box), way)


def test_an_own_k_takes_nothing_that_was_rejected(review, made_up):
    review.judge(row_at(review, RIGHT_TOO), "rejected")
    review.step_own_k(row_at(review, RIGHT), -1)
    assert np.array_equal(row_at(review, RIGHT).voxels, made_up.mask(RIGHT, BRIDGE))
    assert row_at(review, RIGHT_TOO).verdict == "rejected"


def test_a_click_grows_the_clot_and_stops_at_the_arterys_wall(with_anatomy, store):
    scan, clot = with_anatomy.scan, max(with_anatomy.truth.split(), key=len)
    review = with_anatomy.review(store)
    seed = Candidate(clot, "unreviewed", review.lesions).centre
    grown = grow_clot(scan.hu, scan.geometry.spacing, seed, with_anatomy.anatomy)
    assert 2 * grown.inside(clot).sum() / (len(grown) + len(clot)) > 0.7
    lung = tuple(np.argwhere(scan.hu[seed[0]] < -700)[0])
    for place in ((seed[0], *lung), np.unravel_index(scan.hu.argmax(), scan.hu.shape)):
        with pytest.raises(InputError, match="no filling defect"):
            grow_clot(scan.hu, scan.geometry.spacing, place, with_anatomy.anatomy)


def test_the_axes_follow_the_artery_and_not_the_clot(with_anatomy, store):
    review, grid = with_anatomy.review(store), with_anatomy.scan.geometry
    cosines = []
    for branch in (one for one in with_anatomy.arteries if one.radius > 3):
        dot = Mask.from_dense(with_anatomy.mask(grid.nearest((branch.start + branch.end) / 2)))
        lesion = Candidate(dot, "unreviewed", review.lesions)
        axes, course = (
            artery_axes(lesion, grid.spacing, review.study.anatomy),
            branch.end - branch.start,
        )
        cosines.append(axes.along @ course / np.linalg.norm(course))
        assert axes.along @ axes.outward == pytest.approx(0, abs=1e-6)
    assert np.median(cosines) > 0.85
    liver = row_at(review, with_anatomy.liver)
    assert artery_axes(liver, grid.spacing, review.study.anatomy).radius_mm is None


def test_at_the_fork_the_axes_follow_a_saddle_from_side_to_side(with_anatomy, store):
    review, grid = with_anatomy.review(store), with_anatomy.scan.geometry
    tree = review.study.anatomy.tree
    z, y, x = np.rint(tree.points[tree.trunk[-3]] / grid.spacing).astype(int)
    bar = Mask.from_dense(with_anatomy.mask(np.s_[z : z + 2, y - 1 : y + 2, x - 12 : x + 13]))
    axes = artery_axes(
        Candidate(bar, "unreviewed", review.lesions), grid.spacing, review.study.anatomy
    )
    assert abs(axes.along[2]) > 0.99
    assert axes.radius_mm > 5


def test_a_click_at_one_end_grows_all_of_a_saddle_of_12_cm():
    hu, artery = np.full((30, 30, 160), 400, np.int16), np.full((30, 30, 160), ARTERY, np.uint8)
    hu[11:19, 11:19, 20:140] = 50
    grown = grow_clot(hu, (1, 1, 1), (15, 15, 25), Anatomy.from_labels(artery, hu, (1, 1, 1)))
    assert np.asarray(grown)[15, 15].nonzero()[0][[0, -1]] == pytest.approx((20, 139), abs=1)
