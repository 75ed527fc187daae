"""What a vote measures in a scan, as fields for the tabular model.

A saved result and the open study go through one function, so that a model gets in the viewer
what it was trained on. Verdicts play no part, as a result has none.
"""

from collections.abc import Sequence
from typing import get_args

from napari_pe.anatomy.tree import Level
from napari_pe.review.figures import anatomy_figures
from napari_pe.review.lesions import Candidate, unreviewed_rows
from napari_pe.review.model_info import search_identity
from napari_pe.review.outside import VoterInfo
from napari_pe.review.record import AnatomyFigures, FindingValues
from napari_pe.review.study import Study
from napari_pe.storage.results import RankedLesion, Result
from napari_pe.tabular.card import MeasuringVote
from napari_pe.tabular.schema import Choice, FormField, Schema

_NONE, _OUTSIDE = "none", "not in artery"


def _field(name: str, label: str, *choices: str) -> FormField:
    """It has every choice, seen in training or not, and no range, as its unit is never in doubt."""
    options = tuple(Choice(label=choice) for choice in choices)
    return FormField(name=name, label=label, columns=(name,), choices=options)


FIELDS: Schema = (
    VOLUME := _field("clot_volume_ml", "Clot volume (mL)"),
    LEVEL := _field("clot_level", "Most proximal clot", *get_args(Level), _OUTSIDE, _NONE),
    SIDES := _field("clot_sides", "Sides with clot", "right", "left", "both", _NONE),
    TRUNK := _field("trunk_mm", "Trunk width (mm)"),
    RV_LV := _field("rv_lv_ratio", "RV/LV ratio"),
)
"""RV/LV comes from a reader's calipers, and the rest from the vote."""


def measure_result(result: Result) -> FindingValues:
    """Return a result's measurements. Those of 0.1.0 and 0.2.0 have only the volume."""
    return _measure(result.volume_ml, result.lesions, result.anatomy)


def measure_study(study: Study) -> FindingValues:
    """Return the measurements at a study's K, or none until the whole scan is searched."""
    if study.share_searched < 1:
        return {}
    volume_ml = study.fusion.volume_ml(study.k)
    return _measure(volume_ml, unreviewed_rows(study), anatomy_figures(study, ()))


def vote_of_result(result: Result) -> MeasuringVote:
    """Say which vote a result's measurements are of."""
    return MeasuringVote(
        model=result.model["name"],
        identity=search_identity(result.model["identity"], unscreened="unscreened" in result.model),
        voters=result.members,
        k=result.k,
        threshold_step=result.threshold_step,
        speck_mm3=result.speck_mm3,
        networks=_networks(result.outside_voters),
    )


def vote_of_study(study: Study) -> MeasuringVote:
    """Say which vote a study's measurements are of."""
    return MeasuringVote(
        model=study.model_info.name,
        identity=study.model_info.search_identity,
        voters=study.voters,
        k=study.k,
        threshold_step=study.threshold_step,
        speck_mm3=study.speck_mm3,
        networks=_networks(study.outside_voters),
    )


def _networks(voters: Sequence[VoterInfo]) -> tuple[str, ...]:
    return tuple(voter.network for voter in voters if voter.network)


def _measure(
    volume_ml: float,
    lesions: Sequence[Candidate] | Sequence[RankedLesion] | None,
    anatomy: AnatomyFigures | None,
) -> FindingValues:
    values: FindingValues = {VOLUME.name: round(volume_ml, 2)}
    if anatomy and anatomy.trunk_mm:
        values[TRUNK.name] = round(anatomy.trunk_mm, 1)
    if lesions is None:
        return values
    sides = {lesion.side for lesion in lesions}
    values[SIDES.name] = "both" if len(sides) > 1 else next(iter(sides), _NONE)
    levels = {lesion.level for lesion in lesions}
    if anatomy and all(lesion.in_artery is not None for lesion in lesions):
        found = (level for level in get_args(Level) if level in levels)
        values[LEVEL.name] = next(found, _OUTSIDE if lesions else _NONE)
    return values
