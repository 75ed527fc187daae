"""DICOM: finding a series, placing its slices and decoding them."""
