"""A made-up clinical table, and results whose clot volume tells its outcome."""

import numpy as np
import pandas as pd

from napari_pe.pipeline.prediction import Prediction
from napari_pe.review.study import Study
from napari_pe.storage.results import RESULT

COUNT = 120


def study_of(made_up, k=None):
    study = Study(made_up.scan, made_up.model_info)
    study.use_model(study.model_info, made_up.votes, k=k, anatomy=made_up.anatomy)
    return study


def write_cohort(folder, made_up):
    """Write `results` and `outcomes.csv`, whose last row has no result. Return the table."""
    rng, template = np.random.default_rng(0), Prediction(study_of(made_up), "cpu").result()
    icu = np.arange(COUNT + 1) % 2
    table = pd.DataFrame({"Study": [f"Secret-{i}" for i in range(COUNT + 1)], "ICU": icu})
    table["Age"], volumes = rng.integers(30, 90, COUNT + 1), rng.normal(5 + 2 * icu, 1.5).clip(0.1)
    for i in range(COUNT):
        study = {"name": table.Study[i], "identity": f"{i:032x}"}
        lesions = template.lesions[rng.integers(len(template.lesions) + 1) :]
        changes = {"study": study, "volume_ml": volumes[i], "lesions": lesions}
        template.model_copy(update=changes).save(folder / "results" / table.Study[i] / RESULT)
    table.to_csv(folder / "outcomes.csv", index=False)
    return table.assign(volume=volumes)
