"""Splitting a cohort. All the scans of one patient stay on one side."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from napari_pe.training.pack import Case


def by_patient(cases: Sequence[Case]) -> list[list[Case]]:
    """Group cases by their patient. One without a patient stands alone."""
    groups = defaultdict(list)
    for case in cases:
        groups[case.about.patient or str(case.folder)].append(case)
    return list(groups.values())


def clot_voxels(cases: Sequence[Case]) -> int:
    """Count the voxels of clot in some cases."""
    return sum(len(case.clot) for case in cases)


def folds(cases: Sequence[Case], most: int) -> list[list[Case]]:
    """Deal the patients into folds in order of clot volume, so that each fold gets some clot."""
    ranked = sorted(by_patient(cases), key=clot_voxels, reverse=True)
    count = min(len(ranked), most)
    return [[case for own in ranked[fold::count] for case in own] for fold in range(count)]


def set_aside(cases: Sequence[Case], share: float, seed: int) -> tuple[list[Case], list[Case]]:
    """Return the kept cases and a random share. Clot goes to both, and to the kept ones first."""
    patients = by_patient(cases)
    shuffled = [patients[i] for i in np.random.default_rng(seed).permutation(len(patients))]
    with_clot = [own for own in shuffled if clot_voxels(own)]
    order = [*with_clot[1:2], *(own for own in shuffled if own not in with_clot[:2])]
    aside = [case for own in order[: max(1, round(share * len(patients)))] for case in own]
    return [case for case in cases if case not in aside], aside
