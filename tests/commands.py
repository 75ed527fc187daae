"""The commands that the docs show, and running one in this process."""

import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

from napari_pe.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def commands_of(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.startswith("napari-pe ")]


def documented(start):
    """Return the one command of the docs that starts so."""
    (found,) = {
        tuple(c) for page in PAGES for c in commands_of(page) if " ".join(c).startswith(start)
    }
    return list(found)


def run(command, *more, code=0):
    done = CliRunner().invoke(app, [*command[1:], *map(str, more)], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output
