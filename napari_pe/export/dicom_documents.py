"""The report's PDF and its key images as DICOM, which every PACS can show."""

from typing import Any

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian

from napari_pe.export.dicom_uids import Edition

_REPORT = Code("18748-4", "LN", "Diagnostic imaging study")


def encapsulated_pdf(pdf: bytes, source: Dataset, edition: Edition) -> Any:
    """Return a PDF as an object of the study that `source` is an image of."""
    document = hd.SOPClass(
        study_instance_uid=source.StudyInstanceUID,
        sop_class_uid=EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **edition.new_instance("pdf", "PE report"),
    )
    document.copy_patient_and_study_information(source)
    document.ConversionType, document.BurnedInAnnotation = "WSD", "YES"
    document.AcquisitionDateTime, document.DocumentTitle = "", document.SeriesDescription
    document.ConceptNameCodeSequence = [hd.sr.CodedConcept.from_code(_REPORT)]
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    document.EncapsulatedDocumentLength = len(pdf)
    edition.stamp(document)
    edition.refer_to_replaced(document, "pdf")
    return document


def secondary_capture(
    rgb: NDArray[np.uint8], caption: str, number: int, source: Dataset, edition: Edition
) -> Any:
    """Return a picture (row, column, RGB) as an image of the study of `source`."""
    image = hd.sc.SCImage(
        np.ascontiguousarray(rgb),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        study_instance_uid=source.StudyInstanceUID,
        patient_orientation=("L", "P"),
        **edition.new_instance("key images", "PE key images", number),
    )
    image.copy_patient_and_study_information(source)
    image.PatientOrientation = ""  # It may be of any plane, and its letters are drawn on it.
    image.ImageComments, image.BodyPartExamined = caption, "CHEST"
    edition.stamp(image)
    return image
