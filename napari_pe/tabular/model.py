"""A fitted tabular model, and its folder."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from scipy.special import expit

from napari_pe.base.errors import InputError
from napari_pe.base.files import replacing_files, write_file
from napari_pe.tabular.card import TabularCard
from napari_pe.tabular.exams import Exams
from napari_pe.tabular.learners import predict_all
from napari_pe.tabular.schema import Forms, distinct_forms

SHIPPED = Path(__file__).parents[1] / "models" / "rsna"
CARD = "tabular-card.json"
_EXAMS = "exams.safetensors"
_FILES = {
    "XGBoost": "xgboost.json",
    "LightGBM": "lightgbm.txt",
    "MLP": "mlp.safetensors",
    "SAINT": "saint.safetensors",
}


@dataclass(frozen=True, eq=False)
class TabularModel:
    """A fitted ensemble: its card, and each learner as the bytes of its file.

    With `exams`, the learners' answers to every valid form are at hand, and no worker starts.
    """

    card: TabularCard
    learners: dict[str, bytes]
    exams: Exams | None = None

    @classmethod
    def load(cls, folder: str | Path | None = None) -> "TabularModel":
        """Load a model folder, by default the shipped one."""
        folder = SHIPPED if folder is None else Path(folder).expanduser()
        if not (folder / CARD).is_file():
            raise InputError(f"{folder}: not a tabular model's folder, because it has no {CARD}.")
        card = TabularCard.load(folder / CARD)
        try:
            learners = {name: (folder / file).read_bytes() for name, file in _FILES.items()}
            exams = Exams(**load_file(folder / _EXAMS)) if card.lists_exams else None
        except (OSError, SafetensorError, TypeError) as error:
            raise InputError(
                f"{folder}: one of this model's files is missing or damaged."
            ) from error
        return cls(card, learners, exams)

    def save(self, folder: Path) -> None:
        """Write the folder. A failure leaves any model that was there whole."""
        with replacing_files(folder, [CARD, *_FILES.values(), _EXAMS]) as scratch:
            for name, file in _FILES.items():
                write_file(scratch / file, self.learners[name])
            if self.exams:
                write_file(scratch / _EXAMS, save(vars(self.exams)))
            self.card.save(scratch / CARD)

    def annotated(self, **changes: object) -> "TabularModel":
        """Return this model with other entries in its card."""
        return replace(self, card=self.card.model_copy(update=changes))

    @property
    def valid_forms(self) -> Forms | None:
        """Every complete form that can occur, or None if any combination can."""
        return self.exams.forms if self.exams else None

    def score(self, forms: Forms) -> NDArray[np.float64]:
        """Return, for each form, the ensemble's score and then each learner's."""
        different, which = distinct_forms(forms)
        return (self.exams.score(different) if self.exams else self.ask_learners(different))[which]

    def ask_learners(self, forms: Forms) -> NDArray[np.float64]:
        """Score forms as `score` does, but by running the learners even if there are `exams`."""
        logits = predict_all(self.learners, self.card.preprocessor.encode(forms))
        return np.column_stack([self.card.stacker.score(logits), expit(logits)])
