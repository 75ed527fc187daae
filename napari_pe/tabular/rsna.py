"""The RSNA-STR-PE table: its 13 flags as a form in clinical words, and its rules."""

import itertools

import numpy as np

from napari_pe.tabular.schema import Choice, FormField, Forms, Schema

SLICE_TARGET = "pe_present_on_image"
SLICE_COUNTS = ("n_positive_slices", "n_slices")
"""A table with one row per study gives the slice target as these two counts."""
NOT_FEATURES = (SLICE_TARGET, *SLICE_COUNTS, "n_slices_source", "positive_slice_fraction")
MEANING = "expected share of slices with clot, given the findings; not a probability of PE"


def _choice(
    name: str, label: str, columns: tuple[str, str], choices: dict[str, tuple[int, int]]
) -> FormField:
    options = tuple(Choice(label=text, flags=flags) for text, flags in choices.items())
    return FormField(name=name, label=label, columns=columns, choices=options)


SCHEMA: Schema = (
    _choice(
        "exam",
        "Exam",
        ("negative_exam_for_pe", "indeterminate"),
        {"Positive": (0, 0), "Negative": (1, 0), "Indeterminate": (0, 1)},
    ),
    FormField.flag("rightsided_pe", "Right-sided"),
    FormField.flag("leftsided_pe", "Left-sided"),
    FormField.flag("central_pe", "Central"),
    _choice(
        "rv_lv_ratio",
        "RV/LV ratio",
        ("rv_lv_ratio_lt_1", "rv_lv_ratio_gte_1"),
        {"Under 1": (1, 0), "1 or more": (0, 1)},
    ),
    _choice(
        "chronic_clot",
        "Chronic clot",
        ("chronic_pe", "acute_and_chronic_pe"),
        {"None": (0, 0), "Chronic only": (1, 0), "With acute": (0, 1)},
    ),
    FormField.flag("qa_motion", "Motion"),
    FormField.flag("qa_contrast", "Poor contrast"),
    FormField.flag("flow_artifact", "Flow artefact"),
    FormField.flag("true_filling_defect_not_pe", "Non-PE defect"),
)
COLUMNS = tuple(column for field in SCHEMA for column in field.columns)

PHANTOM_FINDINGS = dict.fromkeys(COLUMNS, 0) | dict.fromkeys(
    ("rightsided_pe", "leftsided_pe", "central_pe", "rv_lv_ratio_lt_1"), 1
)
"""Made-up findings for the sample, which has a saddle embolus and clots on both sides."""


def valid_exams() -> Forms:
    """Return every exam that can be.

    A positive one has a location and an RV/LV ratio. The others have neither, and no chronic clot.
    """
    flags = (0, 1)
    locations = [sites for sites in itertools.product(flags, repeat=3) if any(sites)]
    findings = [(0, *s, rv, chronic) for s in locations for rv in flags for chronic in (0, 1, 2)]
    clear = [(status, 0, 0, 0, np.nan, 0) for status in (1, 2)]
    quality = list(itertools.product(flags, repeat=4))
    return np.array([(*exam, *rest) for exam in (*findings, *clear) for rest in quality], float)
