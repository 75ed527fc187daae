"""Finding, fetching and storing DICOM objects on a server, over DICOMweb or DIMSE."""
