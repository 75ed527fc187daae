"""How the files that we write name their maker."""

from importlib.metadata import version

NAME = "napari-pe"
VERSION = version(NAME)
SOFTWARE = f"{NAME} {VERSION}, for research use only"
