"""A tabular model's card."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator
from scipy.special import expit

from napari_pe.base.files import Migration, Record, VersionedFile
from napari_pe.tabular.learners import LEARNERS, Logits
from napari_pe.tabular.preprocess import Preprocessor
from napari_pe.tabular.schema import Schema


def leak_notice(schema: Schema, kept: tuple[str, ...]) -> str:
    """Warn that the `kept` fields give the target away, or return "" if there are none."""
    labels = ", ".join(field.label for field in schema if field.name in kept)
    return (
        labels and f"Not an independent prediction, as these fields give its target away: {labels}."
    )


class Stacker(Record):
    """A logistic regression on the learners' logits."""

    coefficients: tuple[float, ...]
    intercept: float

    def score(self, logits: Logits) -> NDArray[np.float64]:
        """Turn logits, as (row, learner), into one score from 0 to 1 for each row."""
        return np.asarray(expit((logits * self.coefficients).sum(axis=1) + self.intercept))


class HeldOutFigures(Record):
    """A model's accuracy on rows that neither training nor tuning saw."""

    folds: int
    auroc: float
    auroc_deviation: float
    mean_score: float
    prevalence: float


class MeasuringVote(Record):
    """The vote that measured scans for a model: a segmentation model, its voters and its K."""

    model: str
    identity: str
    voters: tuple[str, ...]
    k: int
    threshold_step: int
    speck_mm3: float
    networks: tuple[str, ...] = ()
    """The hash of each outside network among the voters, as any network may take any name."""

    def __str__(self) -> str:
        unusual = f", threshold {self.threshold_step:+}" if self.threshold_step else ""
        unusual += "".join(f", with the network {network}" for network in self.networks)
        unusual += "" if self.speck_mm3 else ", with specks"
        return f"{self.model} ({self.identity[:8]}) at K = {self.k} of {len(self.voters)}{unusual}"

    def matches(self, other: "MeasuringVote") -> bool:
        """Say whether both measure alike. A model's name may have changed."""
        return self == other.model_copy(update={"model": self.model})


class TabularCard(VersionedFile):
    """`tabular-card.json`: a model's form, preprocessing, settings, stacker and accuracy."""

    format_version: int = 2
    migrations: ClassVar[Mapping[int, Migration]] = {1: dict}  # Version 2 only adds entries.

    name: str
    target: str
    meaning: str
    """What a score is, in words."""
    is_slice_share: bool
    fields: Schema
    lists_exams: bool
    preprocessor: Preprocessor
    settings: dict[str, dict[str, float]]
    stacker: Stacker
    rows: int
    studies: int
    kept_leaks: tuple[str, ...] = ()
    held_out: HeldOutFigures | None = None
    credit: str = ""
    notes: tuple[str, ...] = ()
    measured: tuple[str, ...] = ()
    """The fields that are measured in the scan, and not read from the user's table."""
    vote: MeasuringVote | None = None
    """What measured them in training."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if [len(f.choices) for f in self.fields] != [f.choices for f in self.preprocessor.fields]:
            raise ValueError("the preprocessor does not fit the fields")
        if len(self.stacker.coefficients) != len(LEARNERS):
            raise ValueError("the stacker needs one coefficient for each learner")
        if self.measured and self.vote is None:
            raise ValueError("measured fields need the vote that measured them")
        return self

    def text(self) -> str:
        """Word the card for a person."""
        lines = [
            f"{self.name}: {', '.join(LEARNERS)}, stacked",
            f"The score is the {self.meaning}.",
            f"Trained on {self.rows:,} rows of {self.studies:,} studies, to predict {self.target}.",
            f"Fields: {', '.join(field.label for field in self.fields)}.",
        ]
        if held := self.held_out:
            lines.append(
                f"On rows that training and tuning never saw ({held.folds} folds): AUROC "
                f"{held.auroc:.4f} (SD over folds {held.auroc_deviation:.4f}), mean score "
                f"{held.mean_score:.4f}, prevalence {held.prevalence:.4f}."
            )
        return "\n".join(
            filter(
                None, [*lines, *self.notes, leak_notice(self.fields, self.kept_leaks), self.credit]
            )
        )
