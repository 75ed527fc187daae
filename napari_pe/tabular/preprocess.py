"""From forms to the learners' matrix: median or mode for gaps, z-scores, and one-hot choices."""

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.files import Record
from napari_pe.tabular.schema import Forms, Schema

_FARTHEST_Z = 8


class Scaling(Record):
    """How one field is encoded. With no `typical` value, a gap sets none of its choices."""

    choices: int
    typical: float | None
    mean: float = 0
    deviation: float = 1


class Preprocessor(Record):
    """Turns forms into the learners' input, with one `Scaling` for each field."""

    fields: tuple[Scaling, ...]

    @classmethod
    def fit(
        cls, schema: Schema, forms: Forms, weights: NDArray[np.float64], *, impute: bool
    ) -> "Preprocessor":
        """Learn from weighted forms. With `impute`, a missing choice is taken as the commonest."""
        fields = []
        for field, values in zip(schema, forms.T, strict=True):
            known = ~np.isnan(values)
            seen, weight = (
                (values[known], weights[known]) if known.any() else (np.zeros(1), np.ones(1))
            )
            if field.choices:
                mode = float(np.bincount(seen.astype(int), weight).argmax())
                fields.append(Scaling(choices=len(field.choices), typical=mode if impute else None))
                continue
            mean = np.average(seen, weights=weight)
            deviation = np.sqrt(np.average((seen - mean) ** 2, weights=weight)) or 1
            median = np.quantile(seen, 0.5, weights=weight, method="inverted_cdf")
            fields.append(Scaling(choices=0, typical=median, mean=mean, deviation=deviation))
        return cls(fields=tuple(fields))

    @property
    def typical(self) -> Forms:
        """The form that an empty one is taken as."""
        return np.array([field.typical for field in self.fields], float)

    @property
    def widths(self) -> tuple[int, ...]:
        """How many of the matrix's columns each field has."""
        return tuple(field.choices or 1 for field in self.fields)

    def encode(self, forms: Forms) -> NDArray[np.float32]:
        """Return (form, column): a z-score for each number, and one-hot columns for each choice."""
        filled = np.where(np.isnan(forms), self.typical, forms)
        blocks = [
            values[:, None] == np.arange(field.choices)
            if field.choices
            else np.clip(
                (values[:, None] - field.mean) / field.deviation, -_FARTHEST_Z, _FARTHEST_Z
            )
            for field, values in zip(self.fields, filled.T, strict=True)
        ]
        return np.hstack(blocks, dtype=np.float32)
