"""Planting made-up clots in a copy of a scan, and seeing which members find them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.maps import CELL_MM, CLOT, Anatomy
from napari_pe.anatomy.measures import Side, locate
from napari_pe.anatomy.tree import Level
from napari_pe.base.errors import ActionError
from napari_pe.base.workers import Submit
from napari_pe.consensus.fusion import Fusion, rescale_k
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.metrics import HIT_SHARE
from napari_pe.consensus.probabilities import ProbabilityMap, highest_probability
from napari_pe.consensus.votes import Votes
from napari_pe.imaging.geometry import Box, Shape
from napari_pe.imaging.scan import Scan
from napari_pe.imaging.thorax import Thorax
from napari_pe.pipeline.opening import OpenedStudy, SavedVote
from napari_pe.review.study import Study
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes.devices import Device
from napari_pe.segmentation.search import Progress, Search, searchable_box
from napari_pe.synthetic.blending import with_planted
from napari_pe.synthetic.planting import Planter

Run = Callable[[Search, Sequence[str]], Progress]
"""Runs some members to the end of a search, and returns its last report."""
NO_ANATOMY = "Clots are planted in the arteries that the model finds, and this model finds none."
NO_ARTERIES = "No pulmonary arteries were found to plant a clot in."


@dataclass(frozen=True)
class Detection:
    """How a vote did on a planted clot. A mask finds it by covering a tenth of it."""

    volume_mm3: float
    side: Side | None
    level: Level | None
    found_by: tuple[str, ...]
    highest_k: int
    """The highest K at which the fused mask finds it, or 0 if none does."""
    highest_probability: float | None
    flagged: float | None = None
    """The share of it that the screen flagged, or None if the members ran everywhere."""

    @classmethod
    def of(cls, clot: Mask, fusion: Fusion, anatomy: Anatomy) -> "Detection":
        """`anatomy` is that of the scan before anything was planted."""
        votes, place = fusion.votes, locate(anatomy, clot.points() * anatomy.grid.spacing)
        levels, bits = (clot.take(votes.voxels, values) for values in (fusion.levels, votes.bits))
        return cls(
            volume_mm3=len(clot) * fusion.voxel_mm3,
            side=place.side if place else None,
            level=place.level if place else None,
            found_by=tuple(m for m in fusion.members if _finds(bits & votes.flags([m]) > 0)),
            highest_k=sum(_finds(levels > k) for k in range(len(fusion.members))),
            highest_probability=highest_probability(votes.probabilities_of(fusion.members), clot),
            flagged=votes.screened.share_of(clot) if votes.screened else None,
        )


def runner(submit: Submit, device: Device) -> Run:
    """Return a `Run` that works through `submit`."""

    def run(search: Search, members: Sequence[str]) -> Progress:
        for progress in search.run(members, submit, device):
            last = progress
        return last

    return run


def anatomy_of(scan: Scan, model: Model, run: Run) -> Anatomy:
    """Return the anatomy that a model finds, without running any member."""
    if (anatomy := run(Search.of(scan, model, anyway=True), ()).anatomy) is None:
        raise ActionError(NO_ANATOMY)
    return anatomy


def suspected_clot(anatomy: Anatomy, truth: Mask | None) -> Mask:
    """Return the truth, with a voxel for each cell that the anatomy takes for clot."""
    grid = anatomy.grid
    places = np.argwhere(anatomy.maps[CLOT - 1] > 127) * CELL_MM + grid.origin
    voxels = np.rint(places / grid.spacing).astype(int)
    indices = np.ravel_multi_index(tuple(voxels.T), grid.scan_shape, mode="clip")
    clot = Mask(grid.scan_shape, np.unique(indices))
    return clot.union(truth) if truth else clot


def plant_many(
    hu: NDArray[np.int16],
    anatomy: Anatomy,
    box: Box,
    model: Model,
    run: Run,
    rng: np.random.Generator,
    count: int,
    *,
    thorax: Thorax | None = None,
    avoid: Mask | None = None,
    threshold_step: int = 0,
    everywhere: bool = False,
) -> list[tuple[str, Detection]]:
    """Plant up to `count` clots as training does, in one copy of `hu`, and search `box` of that.

    They keep away from `avoid`.
    """
    spacing, members = anatomy.grid.spacing, model.card.member_names
    planter = _planter(hu, anatomy, rng, avoid)
    if not (clots := planter.clots(count)):
        return []
    search = Search(with_planted(hu, clots), spacing, box, model, everywhere)
    search.thorax = thorax
    votes = run(search, members).votes
    if threshold_step:
        if threshold_step not in votes.threshold_steps(members):
            raise ActionError(f"The members mark too much for a threshold of {threshold_step:+}.")
        votes = votes.at_threshold(threshold_step)
    fusion = Fusion(votes, members, voxel_mm3=math.prod(spacing))
    return [(clot.kind, Detection.of(clot.voxels, fusion, anatomy)) for clot in clots]


def plant_one(
    study: Study, model: Model, run: Run, voxel: Shape, mm3: float
) -> tuple[OpenedStudy, Mask]:
    """Return a copy of a searched study with a clot at a voxel, and that clot.

    The anatomy is found afresh, as a clot changes it. The members search only the slices that can
    see the clot. Outside voters are left out, as their marks are of the real scan.
    """
    scan, spacing = study.scan, study.scan.geometry.spacing
    if study.found_anatomy is None:
        raise ActionError(NO_ANATOMY)
    planter = _planter(scan.hu, study.found_anatomy, np.random.default_rng(voxel), None)
    planted = planter.clot_at(np.multiply(voxel, spacing), mm3)
    copy, clot = scan.with_planted_clot(with_planted(scan.hu, [planted])), planted.voxels
    before = study.finished.among([m for m in study.finished.members if m in study.ticked])

    encoding, (depth, y, x) = model.card.encoding, searchable_box(copy, anyway=True)
    changed = np.flatnonzero(
        [(old != new).any() for old, new in zip(scan.hu, copy.hu, strict=True)]
    )
    reach = math.ceil(np.abs(encoding.offsets_mm).max() / spacing[0])
    # A plane's thickness, the logits' interpolation and a screen's flags each reach one further.
    reach += 3 * encoding.slices_per_plane(spacing)
    z = slice(
        max(int(changed[0]) - reach, depth.start), min(int(changed[-1]) + reach + 1, depth.stop)
    )
    search = Search(copy.hu, spacing, (z, y, x), model, study.model_info.unscreened)
    anatomy = anatomy_of(copy, model, run)
    search.anatomy, search.thorax = anatomy, copy.thorax
    votes = _spliced(before, run(search, before.members).votes, z)

    voters = [voter for voter in study.voters if voter in before.members]
    k = rescale_k(study.k, len(study.voters), len(voters))
    vote = SavedVote(
        study.model_info, votes, before.members, k, study.speck_mm3, anatomy, study.threshold_step
    )
    return OpenedStudy(copy, None if study.truth is None else study.truth.union(clot), vote), clot


def _planter(
    hu: NDArray[np.int16], anatomy: Anatomy, rng: np.random.Generator, avoid: Mask | None
) -> Planter:
    if anatomy.tree is None or anatomy.trunk_hu is None:
        raise ActionError(NO_ARTERIES)
    return Planter(hu, anatomy, rng, avoid)


def _spliced(before: Votes, after: Votes, z: slice) -> Votes:
    """Return the votes of `after` on some slices, and those of `before` on the others."""

    def elsewhere(voxels: Mask) -> NDArray[np.bool_]:
        return np.isin(voxels.slice_numbers(), range(z.start, z.stop), invert=True)

    masks, maps = {}, {}
    for member in before.members:
        old, new = before.probabilities.get(member), after.probabilities.get(member)
        if old and new:
            # A region may cross from one part into the other, so the hysteresis is done again.
            keep = elsewhere(old.voxels)
            old = replace(old, voxels=old.voxels.where(keep), bins=old.bins[keep])
            maps[member] = ProbabilityMap.joined([old, new])
            masks[member] = maps[member].marked()
        else:
            mask = before.of(member)
            masks[member] = mask.where(elsewhere(mask)).union(after.of(member))
    flags, new_flags = before.screened, after.screened
    if flags and new_flags and flags.holds(new_flags):
        flags = flags.updated(new_flags)
    return replace(Votes.from_masks(masks).with_probabilities(maps), screened=flags)


def _finds(covered: NDArray[np.bool_]) -> bool:
    return bool(covered.mean() >= HIT_SHARE)
