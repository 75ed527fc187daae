"""Finding a cohort's studies, in a folder or a table, without reading their images."""

import logging
from pathlib import Path

from napari_pe.base.files import TABLE_SUFFIXES, existing
from napari_pe.io.cohort_folder import studies_under
from napari_pe.io.dicom.headers import disc_of
from napari_pe.io.received import WORKLIST, received_studies
from napari_pe.io.studies import OnPassedOver, PassedOver, StudyFiles


def log_passed_over(what: PassedOver) -> None:
    """Say on standard error, unless the program has set up logging, what was passed over."""
    logging.getLogger("napari_pe").warning("%s", what)


def find_studies(path: str | Path, passed_over: OnPassedOver = log_passed_over) -> list[StudyFiles]:
    """Return the studies of a folder or of a table of paths. Anything else is one study.

    `passed_over` hears of whatever might have been a study, or a column, and was not used.
    """
    path = disc_of(existing(path))
    if (path / WORKLIST).is_file():
        return received_studies(path, passed_over)
    if path.is_dir():
        return studies_under(path, passed_over)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return [StudyFiles(path)]
    from napari_pe.io.cohort_table import read_cohort_table  # pandas takes a while to load.

    return read_cohort_table(path, passed_over)
