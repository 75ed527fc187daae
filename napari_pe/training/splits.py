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


def never_scored(cases: Sequence[Case], share: float, scored_first: Sequence[Case]) -> list[Case]:
    """Return a share of the clot-free patients, spread over the cohort, for all folds to train on.

    Those among `scored_first` are the last to be taken.
    """
    free = [own for own in by_patient(cases) if not clot_voxels(own)]
    count = int(share * len(free))
    spare = [own for own in free if not set(own) & set(scored_first)]
    spare = spare if len(spare) >= count else [*spare, *(o for o in free if o not in spare)][:count]
    return [case for i in range(count) for case in spare[i * len(spare) // count]]


def set_aside(cases: Sequence[Case], share: float, seed: int) -> tuple[list[Case], list[Case]]:
    """Return the kept cases and a random share. Clot goes to both, and to the kept ones first."""
    patients = by_patient(cases)
    shuffled = [patients[i] for i in np.random.default_rng(seed).permutation(len(patients))]
    with_clot = [own for own in shuffled if clot_voxels(own)]
    order = [*with_clot[1:2], *(own for own in shuffled if own not in with_clot[:2])]
    aside = [case for own in order[: max(1, round(share * len(patients)))] for case in own]
    return [case for case in cases if case not in aside], aside
