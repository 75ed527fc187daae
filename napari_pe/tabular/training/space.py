"""What tuning may choose. A position has one number from -1 to 1 for each setting.

The origin, to which MPA is drawn, is the untuned model. Each setting is a short list, so that
tuning comes back to learners that it has already fitted.
"""

from dataclasses import dataclass

import numpy as np

from napari_pe.base.errors import InputError
from napari_pe.tabular import budget
from napari_pe.tabular.learners import LEARNERS
from napari_pe.tabular.training.mpa import Position

STACKER = "Stacker"
SearchSpace = dict[str, dict[str, tuple[float, ...]]]
Hyperparameters = dict[str, dict[str, float]]

_TREES: dict[str, tuple[float, ...]] = {
    "rounds": (40, 80, 160),
    "rate": (0.04, 0.07, 0.1, 0.2, 0.3),
    "depth": (1, 2, 3, 4, 6),
    "leaf_share": (0.001, 0.003, 0.01, 0.03, 0.06),
    "l2_share": (0.0001, 0.001, 0.01, 0.05, 0.2),
    "columns": (0.4, 0.7, 1.0),
}
_DEFAULT: SearchSpace = {
    "XGBoost": _TREES,
    "LightGBM": _TREES,
    "MLP": {
        "width": (16, 32, 64),
        "depth": (1, 2),
        "dropout": (0.1, 0.3),
        "rate": (0.003, 0.01, 0.03),
    },
    "SAINT": {
        "width": (16, 32),
        "depth": (1, 2),
        "heads": (4,),
        "dropout": (0.1,),
        "rate": (0.003, 0.01),
    },
    # Each learner's weight scales its logit before the L2 penalty, whose inverse strength is `c`.
    STACKER: {
        **dict.fromkeys(LEARNERS, (0.0, 0.1, 0.3, 1.0, 1.5, 2.0, 3.0)),
        "c": (0.01, 0.03, 0.1, 0.3, 1.0),
    },
}
_PAPER: SearchSpace = _DEFAULT | {
    "MLP": _DEFAULT["MLP"] | {"rate": (0.001,)},
    "SAINT": {"width": (128,), "depth": (4,), "heads": (8,), "dropout": (0.1,), "rate": (0.001,)},
}


_RECIPES = {"default": (_DEFAULT, "log loss"), "paper": (_PAPER, "accuracy")}


@dataclass(frozen=True)
class Tuning:
    """The search space and budget of hyperparameter tuning.

    Each search stops at `evaluations` or after `seconds` of fitting, whichever comes first.
    """

    recipe: str = "default"
    evaluations: int = budget.EVALUATIONS
    seconds: float = budget.SECONDS
    seed: int = 0

    def __post_init__(self) -> None:
        if self.recipe not in _RECIPES:
            raise InputError(f"Unknown recipe {self.recipe!r}. Choose from: {', '.join(_RECIPES)}.")
        if self.evaluations < 1 or not self.seconds > 0 or self.seed < 0:
            raise InputError("Tuning needs 1 evaluation or more, some seconds, and a seed from 0.")

    @property
    def options(self) -> SearchSpace:
        """The values that each learner's and the stacker's settings may take."""
        return _RECIPES[self.recipe][0]

    @property
    def fitness(self) -> str:
        """What tuning judges by: "log loss" or "accuracy"."""
        return _RECIPES[self.recipe][1]

    @property
    def untuned(self) -> Position:
        """The position of the untuned model, where every search starts."""
        return np.zeros(sum(map(len, self.options.values())))

    def choose(self, position: Position) -> Hyperparameters:
        """Return the hyperparameters that a position stands for."""
        shares = iter((position + 1) / 2)
        return {
            part: {
                name: values[max(0, int(np.ceil(next(shares) * len(values))) - 1)]
                for name, values in settings.items()
            }
            for part, settings in self.options.items()
        }
