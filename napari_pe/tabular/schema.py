"""A model's form: its fields, and the table columns that each stands for.

A *form* is one float per field: a number, the index of a choice, or NaN where it is missing.
"""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from napari_pe.base.files import Record

Forms = NDArray[np.float64]


class Choice(Record):
    """One answer that a field offers.

    `flags` has a 1 or 0 for each of the field's columns. Without them, a cell holds the label.
    """

    label: str
    flags: tuple[int, ...] = ()


class FormField(Record):
    """One question of a form, and the table columns that hold its answer.

    It is a number if it has no choices. `span` is roughly the range that training saw.
    """

    name: str
    label: str
    columns: tuple[str, ...]
    choices: tuple[Choice, ...] = ()
    span: tuple[float, float] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.columns or any(
            len(c.flags) not in (0, len(self.columns)) for c in self.choices
        ):
            raise ValueError(f"the choices of {self.name} do not fit its columns")
        return self

    @classmethod
    def flag(cls, column: str, label: str | None = None) -> "FormField":
        """Make a yes-or-no field of one column."""
        choices = Choice(label="No", flags=(0,)), Choice(label="Yes", flags=(1,))
        return cls(name=column, label=label or column, columns=(column,), choices=choices)


Schema = tuple[FormField, ...]


def distinct_forms(forms: Forms) -> tuple[Forms, NDArray[np.int64]]:
    """Return the different forms, and which of them each one is."""
    which = np.zeros(len(forms), np.int64)
    for field in forms.T:
        values, codes = np.unique(field, return_inverse=True)
        _, which = np.unique(which * len(values) + codes, return_inverse=True)
    return forms[np.unique(which, return_index=True)[1]], which
