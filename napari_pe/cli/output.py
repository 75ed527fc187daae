"""Refusals and progress bars, both on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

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


def refuse(error: BaseException) -> None:
    typer.echo(f"Error: {explain(error)}", err=True)


@contextmanager
def progress_bars(*, log: bool = False) -> Iterator[Callable[[str, float, float], None]]:
    """Yield a function of (name, done, total) that keeps one bar for each name.

    Where there is no terminal to draw on, `log` prints a line for each step instead.
    """
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bars = Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        speed_estimate_period=3600,
        disable=not console.is_terminal,
    )
    tasks: dict[str, TaskID] = {}
    logged: set[str] = set()

    def report(name: str, done: float, total: float) -> None:
        if name not in tasks:
            tasks[name] = bars.add_task(name, completed=int(done))
        bars.update(tasks[name], completed=done, total=total)
        line = f"{name}: {int(done)} of {total}"
        if log and bars.disable and line not in logged:
            logged.add(line)
            typer.echo(line, err=True)

    with bars:
        yield report
