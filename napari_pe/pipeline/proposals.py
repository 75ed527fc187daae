"""What a review suggests for the form of findings."""

import numpy as np

from napari_pe.base.tables import name_key
from napari_pe.review.record import FindingValues
from napari_pe.review.review import Review
from napari_pe.tabular.exams import completions
from napari_pe.tabular.model import TabularModel
from napari_pe.tabular.schema import Forms, Schema


def proposed(review: Review) -> dict[str, tuple[float | str, ...]]:
    """Return values by field, the surest first. A field may take a choice or a number."""
    values: dict[str, tuple[float | str, ...]] = {}
    record = review.record
    accepted = review.lesions.having("accepted") if record.marks else []
    if record.conclusion or accepted:
        values["exam"] = (record.conclusion or "positive",)
    if accepted:
        undecided = review.lesions.having("unreviewed", "unsure")
        for side in ("right", "left"):
            if any(row.side in (side, "both") for row in accepted):
                values[f"{side}sided_pe"] = ("yes",)
            elif not any(row.side in (side, "both") for row in undecided):
                values[f"{side}sided_pe"] = ("no",)
        if any(
            row.level == "central" or (row.side == "both" and not row.level) for row in accepted
        ):
            values["central_pe"] = ("yes",)
        elif all(row.level for row in accepted) and not undecided:
            values["central_pe"] = ("no",)
    if ratio := record.rv_lv_ratio:
        ratio = round(ratio, 2)
        values["rv_lv_ratio"] = ("1 or more" if ratio >= 1 else "under 1", ratio)
    return values


def with_proposals(model: TabularModel, own: Forms, review: Review) -> Forms:
    """Fill the gaps of a form with whatever the review suggests and the form allows."""
    form, fields = own.copy(), model.card.fields
    for name, values in proposed(review).items():
        for value in values:
            trial = np.where(
                np.isnan(form), restored(fields, np.full_like(form, np.nan), {name: value}), form
            )
            if model.valid_forms is None or completions(trial[None], model.valid_forms).any():
                form = trial
    return form


def stored(schema: Schema, form: Forms) -> FindingValues:
    """Return a form by its fields' names and choices' labels, which outlast the model."""
    return {
        field.name: None if np.isnan(v) else field.choices[int(v)].label if field.choices else v
        for field, v in zip(schema, form.tolist(), strict=True)
    }


def restored(schema: Schema, form: Forms, values: FindingValues) -> Forms:
    """Return `form` with those of `values` that its schema has a place for."""
    form, known = form.copy(), {name_key(name): value for name, value in values.items()}
    for i, field in enumerate(schema):
        labels = [choice.label.casefold() for choice in field.choices]
        value = known.get(name_key(field.name), "")
        if value is None:
            form[i] = np.nan
        elif isinstance(value, str) and value.casefold() in labels:
            form[i] = labels.index(value.casefold())
        elif not isinstance(value, str) and not labels:
            form[i] = value
    return form
