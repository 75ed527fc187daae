"""Fitting the model that tuning chose."""

from dataclasses import replace

import numpy as np

from napari_pe.tabular import rsna
from napari_pe.tabular.card import TabularCard
from napari_pe.tabular.exams import Exams, completions
from napari_pe.tabular.learners import fit_all
from napari_pe.tabular.model import TabularModel
from napari_pe.tabular.schema import Forms
from napari_pe.tabular.training.dataset import Dataset
from napari_pe.tabular.training.intake import LabelledTable
from napari_pe.tabular.training.space import Hyperparameters
from napari_pe.tabular.training.stacking import Stacking

_UNSEEN_EXAM_STUDIES = 0.01
"""The weight of a valid exam that training never saw, in studies."""


def fit_model(
    intake: LabelledTable, stacking: Stacking, chosen: Hyperparameters, seed: int
) -> TabularModel:
    """Fit the learners on the whole dataset, and the stacker on their out-of-fold predictions."""
    dataset = intake.dataset
    preprocessor, encoded = dataset.encode(seed)
    card = TabularCard(
        name="model",
        target=intake.target,
        meaning=rsna.MEANING
        if intake.is_slice_share
        else f"estimated probability of {intake.target}",
        is_slice_share=intake.is_slice_share,
        fields=dataset.schema,
        lists_exams=dataset.valid_forms is not None,
        preprocessor=preprocessor,
        settings=chosen,
        stacker=stacking.stacker(chosen),
        rows=round(dataset.totals.sum()),
        studies=dataset.studies,
        measured=intake.measured,
        vote=intake.vote,
    )
    model = TabularModel(card, fit_all(chosen, encoded))
    if dataset.valid_forms is None:
        return model
    return replace(model, exams=_list_exams(model, dataset, dataset.valid_forms))


def _list_exams(model: TabularModel, dataset: Dataset, valid: Forms) -> Exams:
    matches = completions(dataset.forms, valid)
    weights = dataset.by_form(dataset.totals) @ (matches / matches.sum(axis=1, keepdims=True))
    weights += _UNSEEN_EXAM_STUDIES * dataset.totals.mean()
    complete = (matches.sum(axis=1) == 1)[dataset.form_of]
    percent = np.rint(100 * dataset.positives / dataset.totals).astype(int)
    studies = np.zeros((len(valid), 101), np.uint32)
    np.add.at(studies, (matches.argmax(axis=1)[dataset.form_of][complete], percent[complete]), 1)
    return Exams(valid, weights, model.ask_learners(valid), studies)
