"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

SCAN_HELP = "A DICOM folder or one of its files, or a NIfTI, NRRD or MHA file."
ModelOption = Annotated[Path | None, Option(help="A model folder. Default: the shipped starter.")]
TruthOption = Annotated[Path | None, Option(help="A ground-truth mask of the scan.")]
DeviceOption = Annotated[str, Option(help="auto, cpu, cuda, mps, or reference for plain PyTorch.")]
