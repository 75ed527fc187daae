"""Print what a release's docs show, and its options and arguments. Run it in that checkout."""

import inspect
import json

import typer

import napari_pe
from napari_pe.cli import app
from tests.commands import PAGES, blocks, commands_of


def options(command, name=""):
    if hasattr(command, "commands"):
        for word, part in command.commands.items():
            yield from options(part, f"{name} {word}".strip())
    else:
        yield name, [o for param in command.params for o in param.opts if o.startswith("--")]


def interface():
    public = {name: getattr(napari_pe, name) for name in napari_pe.__all__}
    return {
        "pages": {
            page.stem: {"commands": commands_of(page), "snippets": blocks(page, "python")}
            for page in PAGES
        },
        "options": dict(options(typer.main.get_command(app))),
        "arguments": {
            name: list(inspect.signature(value).parameters) if inspect.isfunction(value) else []
            for name, value in public.items()
        },
    }


if __name__ == "__main__":
    print(json.dumps(interface(), indent=1))
