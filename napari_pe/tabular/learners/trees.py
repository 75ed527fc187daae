"""XGBoost and LightGBM, saved in their own text formats.

Neither samples or counts rows, only their weights, so collapsing repeated rows changes nothing.
"""

from functools import lru_cache
from typing import Any

import lightgbm
import numpy as np
import xgboost

from napari_pe.base.errors import InputError
from napari_pe.tabular.learners import EncodedData, Logits, Matrix, Settings


def fit(learner: str, settings: Settings, encoded: EncodedData) -> bytes:
    """Fit XGBoost or LightGBM, and return the bytes of its file."""
    matrix, labels, weights = encoded.whole.labelled()
    prevalence = np.average(labels, weights=weights)
    # The penalties are shares of the whole table's curvature, so one range suits any table.
    curvature = weights.sum() * prevalence * (1 - prevalence)
    shared = {
        "learning_rate": settings["rate"],
        "max_depth": int(settings["depth"]),
        "min_child_weight": settings["leaf_share"] * curvature,
        "reg_lambda": settings["l2_share"] * curvature,
        "colsample_bytree": settings["columns"],
        "seed": encoded.seed,
        "nthread": 1,
    }
    rounds = int(settings["rounds"])
    if learner == "XGBoost":
        own = {"objective": "binary:logistic", "base_score": prevalence, "verbosity": 0}
        booster = xgboost.train(
            shared | own, xgboost.DMatrix(matrix, labels, weight=weights), rounds
        )
        return bytes(booster.save_raw("json"))
    own = {"objective": "binary", "min_data_in_leaf": 0, "min_data_in_bin": 1, "verbosity": -1}
    data = lightgbm.Dataset(matrix, labels, weight=weights)
    return lightgbm.train(shared | own, data, rounds).model_to_string().encode()


def predict(learner: str, saved: bytes, matrix: Matrix) -> Logits:
    """Return a saved booster's logit for each row."""
    try:
        booster = _load(learner, saved)
        if learner == "XGBoost":
            return np.asarray(booster.inplace_predict(matrix, predict_type="margin"), float)
        return np.asarray(booster.predict(matrix, raw_score=True, num_threads=1), float)
    except (ValueError, lightgbm.basic.LightGBMError) as error:
        raise InputError(
            f"The model's {learner} file is damaged or does not fit its card."
        ) from error


@lru_cache(4)
def _load(learner: str, saved: bytes) -> Any:
    if learner == "XGBoost":
        return xgboost.Booster({"nthread": 1}, model_file=bytearray(saved))
    # The file lists its trees' lengths, so line ends that Git changed would abort the process.
    return lightgbm.Booster(model_str=saved.decode().replace("\r\n", "\n"))
