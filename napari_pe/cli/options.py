"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from napari_pe.base.errors import InputError

SCAN_HELP = "A DICOM folder, zip or file, or a NIfTI, NRRD or MHA file."
ModelOption = Annotated[Path | None, Option(help="A model folder. Default: the shipped starter.")]
TruthOption = Annotated[
    Path | None, Option(help="A ground-truth mask of the scan. FILE@2 takes its label 2.")
]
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
KOption = Annotated[
    int | None,
    Option(help="Votes that a voxel needs. Default: K*, or the same share of other voters."),
]
AnywayOption = Annotated[
    bool, Option("--anyway", help="Run on an unsuitable scan too, and mark its result.")
]
EverywhereOption = Annotated[
    bool, Option("--everywhere", help="Run the members on more than the screen flags. Slow.")
]
ClotFreeOption = Annotated[
    list[Path] | None,
    Option(help="A folder of scans that have no clot, and so need no masks; repeatable."),
]
SchedulerOption = Annotated[str | None, Option(help="A Dask scheduler's address, to run there.")]
VoterOption = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=PATH",
        help="Add a voter: a mask, a probability map, a folder of them, or a network; repeatable.",
    ),
]


def voters_of(options: list[str] | None) -> dict[str, str]:
    """Return the path that each --voter gives its name."""
    voters: dict[str, str] = {}
    for option in options or ():
        name, _, path = option.partition("=")
        if not (name and path):
            raise InputError(f"--voter {option}: expected NAME=PATH, as in mine=masks.")
        if name in voters:
            raise InputError(f"--voter {name} is given twice. Each voter needs its own name.")
        voters[name] = path
    return voters
