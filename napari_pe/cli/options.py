"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

SCAN_HELP = "A DICOM folder, zip or file, or a NIfTI, NRRD or MHA file."
ModelOption = Annotated[Path | None, Option(help="A model folder. Default: the shipped starter.")]
TruthOption = Annotated[Path | None, Option(help="A ground-truth mask of the scan.")]
DeviceOption = Annotated[str, Option(help="auto, cpu, cuda, mps, or reference for plain PyTorch.")]
SeriesOption = Annotated[
    str | None, Option(help="Of several DICOM series: its number, or part of its description.")
]
ReviewsOption = Annotated[
    Path | None, Option(help="Where reviews are kept. Default: your user data folder.")
]
SettingsOption = Annotated[
    list[str] | None,
    Option("--set", help="Change the recipe, as in training.steps=100; repeatable."),
]
KOption = Annotated[int | None, Option(help="Votes that a voxel needs. Default: K*.")]
AnywayOption = Annotated[
    bool, Option("--anyway", help="Run on an unsuitable scan too, and mark its result.")
]
ClotFreeOption = Annotated[
    list[Path] | None,
    Option(help="A folder of scans that have no clot, and so need no masks; repeatable."),
]
SchedulerOption = Annotated[str | None, Option(help="A Dask scheduler's address, to run there.")]
