"""Training rows. Repeats are counted and not kept, which is where the speed comes from."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from napari_pe.tabular.learners import Batch, EncodedData
from napari_pe.tabular.preprocess import Preprocessor
from napari_pe.tabular.schema import Forms, Schema, distinct_forms

Counts = NDArray[np.float64]
Indices = NDArray[np.int64]
_STOPPING_PARTS = 6


@dataclass(frozen=True, eq=False)
class Dataset:
    """A labelled table, with its repeated rows counted.

    A *unit* is all of one study's rows that have the same form. For each unit, `form_of` indexes
    the distinct `forms`, `study_of` numbers its study, and `positives` and `negatives` count rows.
    """

    schema: Schema
    valid_forms: Forms | None
    forms: Forms
    form_of: Indices
    study_of: Indices
    positives: Counts
    negatives: Counts

    @classmethod
    def collapse(
        cls,
        schema: Schema,
        valid_forms: Forms | None,
        forms: Forms,
        studies: Indices,
        positives: Counts,
        negatives: Counts,
    ) -> "Dataset":
        """Merge rows into units. The arguments after the first two have an entry for each row."""
        different, which = distinct_forms(forms)
        units, unit_of = np.unique(studies * len(different) + which, return_inverse=True)
        study_of, form_of = np.divmod(units, len(different))
        counts = (np.bincount(unit_of, rows).astype(float) for rows in (positives, negatives))
        return cls(schema, valid_forms, different, form_of, study_of, *counts)

    @property
    def totals(self) -> Counts:
        """How many rows each unit stands for."""
        return self.positives + self.negatives

    @property
    def studies(self) -> int:
        """The number of different studies."""
        return len(np.unique(self.study_of))

    def where(self, keep: NDArray[np.bool_]) -> "Dataset":
        """Return some of the units, with only their forms."""
        used, form_of = np.unique(self.form_of[keep], return_inverse=True)
        return replace(
            self,
            forms=self.forms[used],
            form_of=form_of,
            study_of=self.study_of[keep],
            positives=self.positives[keep],
            negatives=self.negatives[keep],
        )

    def by_form(self, counts: Counts) -> Counts:
        """Sum a count for each unit into one for each of `forms`."""
        return np.bincount(self.form_of, counts, len(self.forms)).astype(float)

    def folds(self, count: int, seed: int) -> Indices:
        """Give each unit a fold. Whole studies are dealt in order of their share of positives."""
        _, study = np.unique(self.study_of, return_inverse=True)
        share = np.bincount(study, self.positives) / np.bincount(study, self.totals)
        rng = np.random.default_rng(seed)
        ranks = np.lexsort((rng.random(len(share)), -share)).argsort()
        deals = rng.permuted(np.tile(np.arange(count), (len(ranks) // count + 1, 1)), axis=1)
        return np.asarray(deals.ravel()[ranks][study])

    def encode(self, seed: int) -> tuple[Preprocessor, EncodedData]:
        """Fit the preprocessing on these units alone, and encode them."""
        weights, impute = self.by_form(self.totals), self.valid_forms is None
        preprocessor = Preprocessor.fit(self.schema, self.forms, weights, impute=impute)
        stopping = self.folds(_STOPPING_PARTS, seed) == 0
        whole, training, validation = (
            Batch(
                preprocessor.encode(part.forms),
                part.by_form(part.positives),
                part.by_form(part.negatives),
            )
            for part in (self, self.where(~stopping), self.where(stopping))
        )
        return preprocessor, EncodedData(whole, training, validation, preprocessor.widths, seed)
