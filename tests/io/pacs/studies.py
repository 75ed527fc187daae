"""Small DICOM studies with real UIDs, and a stand-in for the model."""

import numpy as np

from napari_pe import Model
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.pipeline.prediction import Prediction, model_info_of
from napari_pe.review.review import Review
from napari_pe.review.study import Study
from tests.files import write_dicom

MARKED_HU = 2000


def study_uid(patient):
    return f"2.25.77.{patient}"


def write_study(folder, scan, patient, *, series=1, marked=0, order=None, **tags):
    """Write one series of a patient, with so many voxels `marked` for `thresholded` to find."""

    def edit(file, z):
        file.SpecificCharacterSet = "ISO_IR 192"
        file.PatientName, file.PatientID = f"Phantom^{patient}", f"ID-{patient}"
        file.AccessionNumber, file.StudyDate = f"A{patient}", "20260301"
        file.SeriesInstanceUID, file.SeriesNumber = f"{study_uid(patient)}.{series}", series
        file.SOPInstanceUID, file.InstanceNumber = f"{file.SeriesInstanceUID}.{z + 1}", z + 1
        file.FrameOfReferenceUID = f"{study_uid(patient)}.0"
        file.update(tags)

    hu = scan.hu.copy()
    hu[0, 0, 0] = -1000 + patient  # No two patients have one identity.
    hu[len(hu) // 2, 30, 20 : 20 + marked] = MARKED_HU
    return write_dicom(folder, scan, hu=hu, order=order, edit=edit, uid=study_uid(patient))


def thresholded(predictor, read):
    """In place of `Predictor.predict`: every member marks the voxels of `MARKED_HU`."""
    scan = read().scan
    study = Study(scan, info := model_info_of(predictor.model, scan))
    marks = Mask.from_dense(scan.hu == MARKED_HU)
    study.use_model(info, Votes.from_masks(dict.fromkeys(info.members, marks)))
    return Prediction(study, "none")


def sign_a_read(scan, store, reader=None):
    """Paint a lesion on a scan and sign it. Return the review and the lesion."""
    review = Review(Study(scan, model_info_of(Model.load(), scan)), store, reader)
    review.study.tick(())
    painted = np.zeros(scan.hu.shape, bool)
    z, y, x = np.array(painted.shape) // 2
    painted[z : z + 2, y - 3 : y + 2, x - 9 : x - 2] = True
    review.paint(Mask.from_dense(painted))
    review.conclude("positive")
    review.sign()
    return review, painted
