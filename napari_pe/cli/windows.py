"""Commands that open the viewer."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_pe.base.errors import InputError, PEError
from napari_pe.cli.imports import lasting_imports
from napari_pe.cli.options import (
    SCAN_HELP,
    DeviceOption,
    ModelOption,
    ReviewsOption,
    SeriesOption,
    TruthOption,
    VoterOption,
    voters_of,
)

if TYPE_CHECKING:
    from napari_pe.viewer.panels.dock import Panel


def demo(model: ModelOption = None, device: DeviceOption = "auto") -> None:
    """Open the viewer on a synthetic scan, and run all the members."""
    with lasting_imports():
        session = _window(model, device).session
    from napari_pe.pipeline.opening import open_sample
    from napari_pe.session.opening import OpenRequest
    from napari_pe.viewer import launch

    session.opening.open(OpenRequest(open_sample, then=session.inference.run))
    launch.run()


def view(
    scan: Annotated[
        Path | None, typer.Argument(help=f"{SCAN_HELP} Or a folder of studies.")
    ] = None,
    truth: TruthOption = None,
    series: SeriesOption = None,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    voter: VoterOption = None,
    run: Annotated[bool, typer.Option("--run", help="Run all the members at once.")] = False,
    blind: Annotated[
        bool | None,
        typer.Option(help="Ask for a first impression first. Default: as this reader last read."),
    ] = None,
    reader: Annotated[str | None, typer.Option(help="Who reads. Default: your login.")] = None,
    reviews: ReviewsOption = None,
    results: Annotated[
        Path | None, typer.Option(help="Hunt this folder of results' failures.")
    ] = None,
    table: Annotated[Path | None, typer.Option(help="A table to fill the findings from.")] = None,
    tabular_model: Annotated[Path | None, typer.Option(help="A tabular model folder.")] = None,
) -> None:
    """Open the viewer: on a scan, on a worklist, or on the failures of a cohort."""
    with lasting_imports():
        from napari_pe.base.files import existing
        from napari_pe.io.cohorts import log_passed_over
        from napari_pe.io.studies import PassedOver, with_labels
        from napari_pe.pipeline.listing import studies_at
        from napari_pe.pipeline.voters import check_cohort, named_voters
        from napari_pe.segmentation.model import Model

        if truth and not scan:
            raise InputError("--truth needs the scan that it belongs to.")
        for path in filter(
            None, (scan, truth and with_labels(truth)[0], results, table, tabular_model)
        ):
            existing(path)  # A mistyped path needs no window to be refused.
        passed_over: list[PassedOver] = []
        paths = [scan] if scan else []
        studies = studies_at(paths, truth=truth, series=series, passed_over=passed_over.append)
        for what in passed_over:
            log_passed_over(what)
        voters = named_voters(voters_of(voter), Model.load(model).card.selectable) if voter else ()
        check_cohort(voters, studies)
        if (masks := [one for one in voters if not one.serves_any_scan]) and len(studies) != 1:
            raise InputError(
                f"The voter {masks[0].name} is a mask, and needs the scan that it is of."
            )
        panel = _window(model, device, reviews, reader)
    session = panel.session
    from napari_pe.viewer import launch

    if blind is not None:
        session.set_blind(blind)
    if tabular_model:
        session.findings.load_model(tabular_model)
    if table:
        session.findings.open_table(table)
    for standing in (one for one in voters if one.serves_any_scan):
        session.voters.use(standing)

    def opened() -> None:
        for mask in masks:
            session.voters.use(mask)
        if run:
            session.inference.run()

    if len(studies) == 1:
        session.opening.open_study(studies[0], then=opened)
    elif studies:
        session.worklist.start(studies, passed_over)
    if results:
        session.hunt.open_cohort(results)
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
    from napari_pe.session.searcher import Searcher
    from napari_pe.session.session import Session
    from napari_pe.storage.reviews import Store
    from napari_pe.viewer.launch import open_window

    store, searcher = Store(reviews), Searcher(device)
    return open_window(Session(Model.load(model), store=store, reader=reader, searcher=searcher))
