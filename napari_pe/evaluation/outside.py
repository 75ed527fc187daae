"""Scoring a cohort in whose vote outside voters took part."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from napari_pe.pipeline.summary import Outcome
from napari_pe.storage.results import ResultFolder


def with_one_vote(outcomes: Sequence[Outcome]) -> tuple[list[Outcome], list[str]]:
    """Fail each study that lacks a voter which another has. Also return cautions for the report.

    Otherwise one row of a table would mix different votes, and two rows different studies.
    """
    runs = {o.folder: ResultFolder(o.folder).provenance() for o in outcomes if o.folder}
    kinds = {voter.name: voter.kind for run in runs.values() for voter in run.outside}
    refusals = Counter(name for run in runs.values() for name in run.refused)
    cautions = [
        f"The voter {name} was refused on {count} of {len(runs)} studies, which are left out."
        if name in kinds
        else f"The voter {name} was refused on every study, so the vote is without it."
        for name, count in refusals.items()
    ]
    if kinds:
        cautions.append(
            f"Outside voters: {', '.join(f'{name} ({kind})' for name, kind in kinds.items())}. "
            "The model's K* does not apply to this vote. What they were trained on is not known, "
            "so a patient who is new to the model may not be new to them."
        )
    lacking = {folder for folder, run in runs.items() if run.refused.keys() & kinds.keys()}
    kept = [
        replace(o, status="failed", folder=None) if o.folder in lacking else o for o in outcomes
    ]
    return kept, cautions
