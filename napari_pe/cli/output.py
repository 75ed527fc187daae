"""Refusals and progress bars, both on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)

from napari_pe.base.errors import explain

if TYPE_CHECKING:
    from napari_pe.base.workers import Reporter
    from napari_pe.pipeline.summary import Outcome


def refuse(error: BaseException) -> None:
    """Print an error as one line, without a traceback."""
    typer.echo(f"Error: {explain(error)}", err=True)


def say_if_failed(outcome: "Outcome") -> None:
    """Print why a cohort's study failed or was passed over, if it did or was."""
    if outcome.status == "passed over":
        print(f"Passed over {outcome.study.path}: {outcome.error}", file=sys.stderr)
    elif outcome.error:
        say_failure(outcome.study.path, outcome.error, outcome.study.name)


def say_failure(path: Path, reason: str, name: str | None = None) -> None:
    """Print why a study failed, after its path unless `reason` has its name, or else its file's."""
    named = (path.name if name is None else name) in reason
    print(f"Error: {'' if named else f'{path}: '}{reason}", file=sys.stderr)


@contextmanager
def progress_bars(*, log: bool = False) -> Iterator["Reporter"]:
    """Yield a function of (name, done, total) that keeps one bar for each name.

    Where there is no terminal to draw on, `log` prints a line for each tenth instead.
    """
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bars = Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        speed_estimate_period=3600,
        disable=not console.is_terminal,
    )
    tasks: dict[str, TaskID] = {}
    logged: set[str] = set()

    def report(name: str, done: float, total: float) -> None:
        if name not in tasks:
            tasks[name] = bars.add_task(name, completed=int(done))
        bars.update(tasks[name], completed=done, total=total)
        line = f"{name}: {int(10 * done / total) * 10}%"
        if log and bars.disable and line not in logged:
            logged.add(line)
            typer.echo(line, err=True)

    with bars:
        yield report
