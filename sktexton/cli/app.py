"""The top of the command: its errors, the options that its subcommands share, and their index."""

import atexit
import gc
import glob
import io
import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import sktexton

from ..pipelines import METHODS
from ..reports import SOME_FOLDER, error_text, in_command_terms, parse_box, parse_where
from . import terminal

if TYPE_CHECKING:
    from ..index import UpdateReport


@contextmanager
def explaining_errors(
    folder: Path | None = SOME_FOLDER, index_file: Path | None = None
) -> Iterator[None]:
    """Make one line of any error, with its advice as a command for this folder and index."""
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
        raise
    except Exception as error:  # Click itself would call an EOFError an interruption.
        if click.get_current_context().find_root().params["show_traceback"]:
            traceback.print_exc()
        message = in_command_terms(error_text(error), folder, index_file)
        raise click.ClickException(message) from error


class Subcommand(click.Command):
    def invoke(self, context: click.Context) -> Any:
        given = context.params
        # With two indexes, advice to prune one must not name the other.
        if "folder" not in given or given.get("against"):
            return super().invoke(context)
        with explaining_errors(given["folder"], given.get("index_file")):
            return super().invoke(context)


class OneLineErrors(click.Group):
    command_class = Subcommand

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # On Windows, Click would take photo[1].jpg for a pattern, and so would --exclude's own.
        kwargs |= {"standalone_mode": False, "windows_expand_args": False}
        try:
            sys.exit(super().main(*args, **kwargs))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(error.exit_code)
        except click.ClickException as error:
            message, status = error.format_message(), error.exit_code
        except click.Abort:
            message, status = "Interrupted.", 130
        terminal.note(f"Error: {message}")
        sys.exit(status)

    def invoke(self, context: click.Context) -> Any:
        with explaining_errors():  # Those of a subcommand's arguments.
            return super().invoke(context)


@click.group(cls=OneLineErrors, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(sktexton.__version__)
@click.option(
    "--traceback",
    "show_traceback",
    is_flag=True,
    envvar="SKTEXTON_TRACEBACK",
    show_envvar=True,
    help="Show where an error came from.",
)
def main(show_traceback: bool) -> None:
    """Search a folder of images by example, and find its duplicates and near-duplicates."""
    # Collecting garbage among the imports' many objects, and again at exit, slows every search.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("always", "This answer is partial")
    note_once = cache(terminal.note)  # Each query of a batch would repeat the same warning.
    warnings.showwarning = lambda message, *_: note_once(in_command_terms(str(message)))
    if not {"-h", "--help"} & set(sys.argv):  # Help must be instant, and this loads Pillow.
        from ..images import silence_decoders

        silence_decoders()


# Shared options


FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
IMAGE = click.Path(exists=True, dir_okay=False, allow_dash=True)
QUERY = click.Path(exists=True, allow_dash=True)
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
where_option = click.option(
    "--where",
    metavar="COLUMN=VALUE",
    multiple=True,
    callback=lambda _, __, texts: _parsed_where(texts),
    help="Keep pictures with this value, or in a range such as 10..20. May be repeated.",
)
per_option = click.option("--per", metavar="COLUMN", help="Give one picture for each value of it.")


column_option = click.option(
    "--file-column", metavar="HEADING", help="Which column of the table names the pictures."
)
encoding_option = click.option(
    "--encoding", metavar="NAME", help="The encoding of a CSV, such as cp1250 or cp932."
)


def table_options(command: Any) -> Any:
    table_option = click.option(
        "--table",
        metavar="FILE",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A CSV or a workbook of the pictures' attributes, which the index remembers.",
    )
    return table_option(column_option(encoding_option(command)))


def updating_options(command: Any) -> Any:
    """Add the options that `updated_index` takes."""
    update_option = click.option("--no-update", is_flag=True, help="Use the index as it is.")
    return update_option(exclude_option(index_option(command)))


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


def check_cutoffs(context: click.Context, parameter: click.Parameter, texts: Any) -> list[int]:
    parts = (part for text in texts for part in text.split(","))
    return [click.IntRange(1).convert(part, parameter, context) for part in parts]


def check_queries(context: click.Context, parameter: click.Parameter, names: Any) -> Any:
    """Expand * and ?, which the shells of Windows leave to the program. Brackets are letters."""
    found: list[str] = []
    for name in names:
        matches = [] if os.path.exists(name) else glob.glob(name.replace("[", "[[]"))
        found += sorted(matches) or [name]
    for name in found:
        if name != "-" and not os.path.exists(name):
            from ..images import shortened

            is_text = context.command.name == "search" and not os.path.splitext(name)[1]
            raise click.UsageError(
                f"{shortened(name)!r} does not exist.{' For a text query, use --text.' * is_text}"
            )
    return tuple(QUERY.convert(name, parameter, context) for name in found)


def _parsed_where(texts: Any) -> Any:
    try:
        return parse_where(texts)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def open_index(
    folder: Path,
    index_file: Path | None,
    exclude: tuple[str, ...],
    table: Path | None = None,
    file_column: str | None = None,
    encoding: str | None = None,
    method: str | None = None,
) -> "sktexton.ImageIndex":
    return sktexton.ImageIndex(
        folder,
        index_file,
        method=method,
        exclude=exclude,
        table=table,
        file_column=file_column,
        encoding=encoding,
        verbose=sys.stderr.isatty(),
    )


def updated_index(
    folder: Path,
    index_file: Path | None,
    exclude: tuple[str, ...],
    no_update: bool,
    table: Path | None = None,
    file_column: str | None = None,
    encoding: str | None = None,
) -> "sktexton.ImageIndex":
    from ..index import IndexBusyError

    if exclude and no_update:
        raise click.UsageError("--exclude changes the index, so it cannot go with --no-update.")
    image_index = open_index(folder, index_file, exclude, table, file_column, encoding)
    if no_update:
        return image_index
    with explaining_errors(folder, index_file):
        try:
            report = advised(image_index.update(), folder, index_file)
        except IndexBusyError as error:
            terminal.note(f"{in_command_terms(str(error))} Using what it has finished so far.")
            return image_index
    terminal.note_report(report)
    if report.added or report.changed or report.removed:
        terminal.note(f"{folder}: {terminal.summary(report)}")
    return image_index


def advised(report: "UpdateReport", folder: Path, index_file: Path | None) -> "UpdateReport":
    """Return a report whose advice is in the command's terms."""
    translated = partial(in_command_terms, folder=folder, index_file=index_file)
    skipped = [replace(each, reason=translated(each.reason)) for each in report.skipped]
    notes = [replace(each, text=translated(each.text)) for each in report.notes]
    return replace(report, skipped=skipped, notes=notes)
