"""Commands that open the viewer."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from napari_pe.base.errors import InputError, PEError
from napari_pe.cli.options import SCAN_HELP, DeviceOption, ModelOption, TruthOption


def demo(model: ModelOption = None, device: DeviceOption = "auto") -> None:
    """Open the viewer on a synthetic scan, and run all the members."""
    _require_window()
    from napari_pe.viewer.launch import launch
    from napari_pe.workflows.opening import open_sample

    launch(open_sample, model=model, device=device, run=True)


def view(
    scan: Annotated[Path | None, typer.Argument(help=SCAN_HELP)] = None,
    truth: TruthOption = None,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    run: Annotated[bool, typer.Option("--run", help="Run all the members at once.")] = False,
    table: Annotated[Path | None, typer.Option(help="A table to fill the findings from.")] = None,
    tabular_model: Annotated[Path | None, typer.Option(help="A tabular model folder.")] = None,
) -> None:
    """Open the viewer, on a scan if one is given."""
    from napari_pe.workflows.opening import open_scan

    if truth and not scan:
        raise InputError("--truth needs the scan that it belongs to.")
    opened = open_scan(scan, truth) if scan else None
    _require_window()
    from napari_pe.viewer.launch import launch

    launch(
        (lambda: opened) if opened else None,
        model=model,
        device=device,
        run=run,
        table=table,
        tabular_model=tabular_model,
    )


def _require_window() -> None:
    """Refuse in words where Qt would abort."""
    if not any(map(find_spec, ("PyQt6", "PyQt5", "PySide6"))) or not find_spec("napari"):
        raise PEError('The viewer is not installed. In the project\'s folder: pip install ".[gui]"')
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, screens)):
        raise PEError("There is no display to open a window on. `napari-pe predict` needs none.")
