"""The command that checks an install."""

import textwrap

import typer

from napari_pe.cli.options import DeviceOption, ModelOption


def doctor(model: ModelOption = None, device: DeviceOption = "auto") -> None:
    """Check the install and the device, and print what a bug report needs."""
    from napari_pe.pipeline.diagnosis import diagnose
    from napari_pe.segmentation.model import Model

    passed = True
    for check in diagnose(Model.load(model), device):
        start = f"{'ok' if check.passed else 'FAIL':<5}{check.subject:<11}"
        rest = " " * len(start)
        typer.echo(textwrap.fill(check.finding, 100, initial_indent=start, subsequent_indent=rest))
        passed &= check.passed
    raise typer.Exit(int(not passed))
