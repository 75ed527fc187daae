"""The lesion list as a table."""

import pandas as pd

from napari_pe.review.review import Review

_COLUMNS = (
    *("study", "lesion", "verdict", "side", "level", "first_slice", "last_slice", "volume_ml"),
    *("diameter_mm", "mean_hu", "votes", "voters", "k", "seen_by", "painted", "adjoins_judged"),
    *("x_mm", "y_mm", "z_mm", "model", "reader", "signed", "conclusion", "note"),
    *("first_image", "last_image", "threshold_step", "outside_voters"),
)


def lesion_table(review: Review) -> pd.DataFrame:
    """Return one row for each lesion, rejected ones included.

    The study is named by its identity, and positions are in DICOM's patient space.
    """
    study, record = review.study, review.record
    rows = [
        (
            *(record.identity, row.number, row.verdict, row.side, row.level or "", *row.slices),
            *(round(row.volume_mm3 / 1000, 4), round(row.diameter_mm, 1), round(row.mean_hu)),
            *(row.votes, len(study.voters), study.k, " ".join(row.seen_by), row.drawn),
            row.adjoins,
            *study.scan.geometry.to_patient(row.centre)[::-1].round(2),
            study.model_info.name if study.voters else "",
            record.reader,
            record.signed.when if record.signed else "",
            *(record.conclusion or "", record.note),
            *sorted(map(study.scan.image_number, row.slices)),
            study.threshold_step,
            " ".join(voter.name for voter in study.outside_voters),
        )
        for row in review.lesions.rows
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)
