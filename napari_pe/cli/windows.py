"""Commands that open the viewer."""

import os
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_pe.base.errors import InputError, PEError
from napari_pe.cli.options import (
    SCAN_HELP,
    DeviceOption,
    ModelOption,
    ReviewsOption,
    SeriesOption,
    TruthOption,
)

if TYPE_CHECKING:
    from napari_pe.viewer.panels import Panel


def demo(model: ModelOption = None, device: DeviceOption = "auto") -> None:
    """Open the viewer on a synthetic scan, and run all the members."""
    session = _window(model, device).session
    from napari_pe.pipeline.opening import open_sample
    from napari_pe.viewer.launch import run

    session.open(open_sample, then=session.run)
    run()


def view(
    scan: Annotated[
        Path | None, typer.Argument(help=f"{SCAN_HELP} Or a folder of studies.")
    ] = None,
    truth: TruthOption = None,
    series: SeriesOption = None,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    run: Annotated[bool, typer.Option("--run", help="Run all the members at once.")] = False,
    blind: Annotated[
        bool, typer.Option("--blind", help="Ask for a first impression first.")
    ] = False,
    reader: Annotated[str | None, typer.Option(help="Who reads. Default: your login.")] = None,
    reviews: ReviewsOption = None,
    results: Annotated[
        Path | None, typer.Option(help="Hunt this folder of results' failures.")
    ] = None,
    table: Annotated[Path | None, typer.Option(help="A table to fill the findings from.")] = None,
    tabular_model: Annotated[Path | None, typer.Option(help="A tabular model folder.")] = None,
) -> None:
    """Open the viewer: on a scan, on a worklist, or on the failures of a cohort."""
    from napari_pe.io.dicom.series import SeveralSeries
    from napari_pe.pipeline.opening import open_study, studies_at

    if truth and not scan:
        raise InputError("--truth needs the scan that it belongs to.")
    sources = studies_at([scan] if scan else [], truth=truth, series=series)
    source = partial(open_study, sources[0]) if len(sources) == 1 else None
    try:
        opened = source and source()  # Now, so that a refusal needs no window.
    except SeveralSeries:
        if truth or series:
            raise
        opened = None
    panel = _window(model, device, reviews, reader)
    desk, session = panel.desk, panel.session
    from napari_pe.viewer import launch

    session.set_blind(blind)
    if tabular_model:
        desk.findings.load_model(tabular_model)
    if table:
        desk.findings.open_table(table)
    if source:
        session.open(
            (lambda: opened) if opened else source, then=session.run if run else lambda: None
        )
    elif sources:
        desk.worklist.start(sources)
    if results:
        desk.hunt.open_cohort(results)
        panel.show_tab("Hunt")
    launch.run()


def _window(
    model: Path | None, device: str, reviews: Path | None = None, reader: str | None = None
) -> "Panel":
    """Refuse in words where Qt would abort."""
    if not any(map(find_spec, ("PyQt6", "PyQt5", "PySide6"))) or not find_spec("napari"):
        raise PEError('The viewer is not installed. In the project\'s folder: pip install ".[gui]"')
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, screens)):
        raise PEError("There is no display to open a window on. `napari-pe predict` needs none.")
    from napari_pe.segmentation.model import Model
    from napari_pe.storage.reviews import Store
    from napari_pe.viewer.launch import open_window

    return open_window(Model.load(model), device, Store(reviews), reader)
