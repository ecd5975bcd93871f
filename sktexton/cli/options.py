"""The arguments that commands share, and their checks."""

import glob
import os
from pathlib import Path
from typing import Any

import click

from ..pipelines import METHODS
from ..reports import parse_box

FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
IMAGE = click.Path(exists=True, dir_okay=False, allow_dash=True)
METHOD = click.Choice(list(METHODS))

folder_argument = click.argument("folder", type=FOLDER)
index_option = click.option(
    "--index", "index_file", type=FILE, help="Keep the index here, not in FOLDER/.sktexton.db."
)
exclude_option = click.option(
    "--exclude",
    metavar="GLOB",
    multiple=True,
    help="Leave out matching files and folders, from now on. May be repeated.",
)
update_option = click.option("--no-update", is_flag=True, help="Use the index as it is.")
port_option = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8765,
    show_default=True,
    help="The port to serve on. 0 is any free one.",
)
browser_option = click.option("--no-browser", is_flag=True, help="Only print the link.")


def format_option(*extra: str) -> Any:
    choices = click.Choice(["text", "json", *extra])
    return click.option("--format", "style", type=choices, default="text", show_default=True)


def check_output(context: click.Context, parameter: click.Parameter, path: Path | None) -> Any:
    """Refuse an output name with the wrong ending, such as a query that landed after --html."""
    endings = (".html", ".htm") if parameter.name == "html" else (".npz",)
    if path is not None and path.resolve().suffix.lower() not in endings:
        raise click.BadParameter(f"{str(path)!r} must end in {endings[0]}.")
    if path is not None and not path.parent.is_dir():
        raise click.BadParameter(f"the folder of {str(path)!r} does not exist.")
    return path


html_option = click.option(
    "--html", type=FILE, callback=check_output, help="Also write a page of thumbnails."
)


def check_box(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else parse_box(text)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def check_queries(context: click.Context, parameter: click.Parameter, names: Any) -> Any:
    """Expand * and ?, which the shells of Windows leave to the program. Brackets are letters."""
    found: list[str] = []
    for name in names:
        matches = [] if os.path.exists(name) else glob.glob(name.replace("[", "[[]"))
        found += sorted(matches) or [name]
    return tuple(IMAGE.convert(name, parameter, context) for name in found)
