from dataclasses import replace

import numpy as np
import pytest

from napari_pe import InputError, make_phantom
from napari_pe.anatomy.contrast import Phase, contrast_note, contrast_phase
from napari_pe.anatomy.maps import Anatomy
from napari_pe.anatomy.measures import locate, measure_trunk, share_beyond
from napari_pe.anatomy.ranking import conviction, triage_score
from napari_pe.consensus.fusion import Fusion
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.synthetic.phantom.vessels import FORK, HILA, Branch


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(3, spacing=(1.5, 1.2, 1.2), contrast_hu=400)


@pytest.fixture(scope="module")
def anatomy(phantom):
    return Anatomy.from_labels(phantom.anatomy, phantom.scan.hu, phantom.scan.geometry.spacing)


def middle_of(branch, phantom, shares=(0.4, 0.6)):
    line = branch.start + np.linspace(*shares, 9)[:, None] * (branch.end - branch.start)
    return line - phantom.scan.geometry.origin


def test_side_and_level_follow_the_trees_known_branching(phantom, anatomy):
    branches = [branch for branch in phantom.arteries if branch.radius > 1.6]
    found = [locate(anatomy, middle_of(branch, phantom)) for branch in branches]
    sides = [
        one.side == ("left" if b.end[2] > 0 else "right")
        for one, b in zip(found, branches, strict=True)
    ]
    assert np.mean(sides) >= 0.98
    for level in ("lobar", "segmental", "subsegmental"):
        right = [
            one.level == level for one, b in zip(found, branches, strict=True) if b.level == level
        ]
        assert np.mean(right) > 0.7, level


def test_a_saddle_is_central_on_both_sides_with_all_the_tree_beyond_it(phantom, anatomy):
    saddle = Mask.from_dense(phantom.levels == 1).points() * anatomy.grid.spacing
    assert (locate(anatomy, saddle).side, locate(anatomy, saddle).level) == ("both", "central")
    assert share_beyond(anatomy, saddle) > 0.95
    right = middle_of(Branch(FORK, HILA[-1], 11), phantom, (0.5, 0.7))
    assert (locate(anatomy, right).side, locate(anatomy, right).level) == ("right", "central")
    assert share_beyond(anatomy, right) == pytest.approx(0.52, abs=0.08)
    assert share_beyond(anatomy, np.zeros((0, 3))) == 0


def test_a_mark_outside_the_arteries_has_no_level_and_ranks_below_one_inside(phantom, anatomy):
    geometry = phantom.scan.geometry

    def cube(place):
        dense = np.zeros(geometry.shape, bool)
        dense[tuple(slice(at - 2, at + 2) for at in geometry.nearest(place))] = True
        return Mask.from_dense(dense)

    inside, liver, doubted = cube(HILA[1]), cube((-120, 0, -60)), cube(HILA[-1])
    both = inside.union(liver)
    votes = Votes.from_masks({"a": both.union(doubted), "b": both, "c": both})
    fusion = Fusion(votes, voxel_mm3=geometry.voxel_mm3)
    outside = locate(anatomy, liver.points() * geometry.spacing)
    assert (outside.side, outside.level, outside.in_artery) == ("right", None, False)
    scores = [conviction(one, fusion, anatomy) for one in (inside, liver, doubted)]
    assert 1 > scores[0] > scores[1] > scores[2] > 0
    assert triage_score(fusion, anatomy) == pytest.approx(scores[0])


def test_the_trunks_width_and_contrast_are_the_painted_ones(anatomy):
    assert measure_trunk(anatomy).diameter_mm == pytest.approx(27.5, abs=1.5)
    assert anatomy.trunk_hu == pytest.approx(400, abs=20)  # The labels do not tell the saddle.


@pytest.mark.parametrize(
    ("trunk", "veins", "phase"),
    [
        (400, 200, "good"),
        (260, 300, "good"),
        (160, 80, "weak"),
        (150, 255, "late"),
        (110, 110, "late"),
        (45, 45, "unenhanced"),
    ],
)
def test_the_phase_tells_a_late_bolus_from_a_weak_one(anatomy, trunk, veins, phase):
    changed = replace(anatomy, trunk_hu=trunk, vein_hu=veins)
    changed.__dict__["tree"] = anatomy.tree
    assert contrast_phase(changed) == phase
    assert (contrast_note(changed) is None) == (phase == Phase.GOOD)


def test_without_arteries_nothing_is_measured_and_the_reader_is_told(anatomy):
    empty = Anatomy(anatomy.grid, np.zeros_like(anatomy.maps))
    assert locate(empty, np.zeros((1, 3))) is measure_trunk(empty) is contrast_phase(empty) is None
    assert "not found" in contrast_note(empty)


def test_a_saved_anatomy_comes_back_whole_and_a_damaged_one_is_refused(phantom, anatomy, tmp_path):
    anatomy.save(path := tmp_path / "anatomy.npz")
    loaded = Anatomy.load(path)
    assert (loaded.grid, loaded.trunk_hu, loaded.vein_hu) == (
        anatomy.grid,
        anatomy.trunk_hu,
        anatomy.vein_hu,
    )
    assert (loaded.label_map() == phantom.anatomy).mean() > 0.99
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(InputError, match="damaged"):
        Anatomy.load(path)


def test_the_trunks_contrast_is_right_in_a_scan_of_a_few_slices(phantom):
    z = phantom.scan.geometry.nearest(FORK)[0] + 4
    few = np.s_[z : z + 3]
    thin = Anatomy.from_labels(phantom.anatomy[few], phantom.scan.hu[few], (1.5, 1.2, 1.2))
    assert thin.trunk_hu == pytest.approx(400, abs=20)
