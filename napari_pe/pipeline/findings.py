"""One study's form: filling it, and what the tabular model makes of it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from napari_pe.base.tables import Table
from napari_pe.imaging.scan import Scan
from napari_pe.io.dicom.tags import read_tags
from napari_pe.pipeline.opening import SAMPLE_NAME
from napari_pe.review.lesions import LABELS
from napari_pe.review.review import Review
from napari_pe.tabular import rsna
from napari_pe.tabular.explain import base_value, shap_values
from napari_pe.tabular.forms import read_forms
from napari_pe.tabular.lookup import form_from_tags, form_of_study
from napari_pe.tabular.model import TabularModel
from napari_pe.tabular.schema import Forms


@dataclass(frozen=True, eq=False)
class Explanation:
    """A form's score, each learner's own, and how much each field adds to it.

    `base` plus the sum of `shap` is `score`. `seen` is `Exams.share_range`.
    """

    score: float
    learners: NDArray[np.float64]
    base: float
    shap: NDArray[np.float64]
    seen: tuple[int, int, int] | None


def explain_form(model: TabularModel, form: Forms) -> Explanation:
    """Score one form, and work out its SHAP values."""
    scores = model.score(form[None])[0]
    seen = model.exams.share_range(form) if model.exams and model.card.is_slice_share else None
    return Explanation(
        scores[0], scores[1:], base_value(model), shap_values(model, form[None])[0], seen
    )


def sample_table() -> pd.DataFrame:
    """Return made-up findings for the sample and for its small copy."""
    return pd.DataFrame(
        [{"Study": name, **rsna.PHANTOM_FINDINGS} for name in (SAMPLE_NAME, "phantom")]
    )


def sample_form(model: TabularModel) -> Forms:
    """Return the sample's made-up findings as a form of this model."""
    return np.asarray(read_forms(Table.of(sample_table()), model.card.fields)[0])


def fill_from_tags(model: TabularModel, scan: Scan) -> Forms:
    """Return a form with only the age and sex from the scan's DICOM header."""
    tags = read_tags(scan)
    return form_from_tags(model.card.fields, tags.age, tags.sex)


def fill_from_table(model: TabularModel, scan: Scan, table: Table) -> tuple[Forms, str]:
    """Return the form in the scan's row, and which row that is."""
    return form_of_study(table, model, {"study UID": read_tags(scan).study_uid, "name": scan.name})


def share_of_slices(review: Review) -> float | None:
    """Return the share of slices with a lesion that is not rejected, once the search is whole."""
    if review.study.share_searched < 1:
        return None
    voxels, labels = review.lesions.labels
    slices = voxels.where(labels != LABELS["rejected"]).slice_numbers()
    return len(np.unique(slices)) / len(review.study.scan.hu)
