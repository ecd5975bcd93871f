"""The commands and their arguments.

Each command imports what it needs when it runs, so that ``--help`` is instant.
"""

import signal
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import sktexton

from ..pipelines import WITHOUT_DOWNLOAD
from ..reports import HEADINGS, NO_MATCH
from . import terminal
from .app import main
from .options import (
    FILE,
    FOLDER,
    IMAGE,
    METHOD,
    browser_option,
    check_box,
    check_output,
    check_queries,
    exclude_option,
    folder_argument,
    format_option,
    html_option,
    index_option,
    port_option,
    update_option,
)
from .output import replacing

STANDARD_INPUT = "-"


@main.command()
@click.option(
    "--html",
    type=FILE,
    callback=check_output,
    default="sktexton-demo.html",
    show_default=True,
    help="Where to write the page.",
)
@click.option("--serve", is_flag=True, help="Search them in the browser instead.")
@port_option
@browser_option
@format_option()
def demo(html: Path, serve: bool, port: int, no_browser: bool, style: str) -> None:
    """Search the built-in samples, and write a page of the hits."""
    from .demo import lay_out_samples, run_demo

    if not serve:
        return run_demo(html, style)
    with tempfile.TemporaryDirectory() as scratch:
        lay_out_samples(folder := Path(scratch, "samples"))
        _serve(folder, None, port, no_browser)


@main.command()
@folder_argument
@port_option
@browser_option
@index_option
def serve(folder: Path, port: int, no_browser: bool, index_file: Path | None) -> None:
    """Search FOLDER in the browser, on this machine alone, until Ctrl-C."""
    _serve(folder, index_file, port, no_browser)


@main.command()
@folder_argument
@click.option(
    "--method",
    type=METHOD,
    help="The descriptor, which the index remembers.  [default: embedding]",
)
@exclude_option
@click.option("--reset-exclude", is_flag=True, help="Forget the earlier --exclude patterns.")
@click.option("--prune", is_flag=True, help="Erase all that is kept of files that are not there.")
@index_option
@format_option()
def index(
    folder: Path,
    method: str | None,
    exclude: tuple[str, ...],
    reset_exclude: bool,
    prune: bool,
    index_file: Path | None,
    style: str,
) -> None:
    """Build or update the index of FOLDER."""
    image_index = _open(folder, index_file, exclude, method)
    report = image_index.update(prune=prune, reset_exclude=reset_exclude)
    if style == "json":
        terminal.print_json(asdict(report))
    else:
        terminal.note_report(report)
        click.echo(terminal.summary(report))
    if report.skipped and not (report.added or report.changed or report.unchanged):
        raise click.ClickException("Nothing was indexed: every file was skipped.")


@main.command()
@folder_argument
@click.argument("queries", metavar="QUERY...", nargs=-1, required=True, callback=check_queries)
@click.option("-n", type=click.IntRange(1), default=12, show_default=True, help="How many hits.")
@click.option(
    "--unlike",
    metavar="IMAGE",
    type=IMAGE,
    multiple=True,
    help="Move away from this image. May be repeated.",
)
@click.option(
    "--box",
    metavar="LEFT,TOP,RIGHT,BOTTOM",
    callback=check_box,
    help="Search by this part of the first QUERY, in pixels.",
)
@click.option("--no-match", is_flag=True, help="Give look-alikes alone, which is quicker.")
@click.option("--ignore-color", is_flag=True, help="Go by pattern alone.")
@html_option
@update_option
@exclude_option
@index_option
@format_option("csv", "paths", "paths0")
def search(
    folder: Path,
    queries: tuple[str, ...],
    n: int,
    unlike: tuple[str, ...],
    box: tuple[float, float, float, float] | None,
    no_match: bool,
    ignore_color: bool,
    html: Path | None,
    no_update: bool,
    exclude: tuple[str, ...],
    index_file: Path | None,
    style: str,
) -> None:
    """Print the images in FOLDER that show the very thing in a QUERY, and then look-alikes.

    A QUERY of - is read from standard input. --format paths prints one path a line, and paths0
    ends each with a NUL, for xargs -0.
    """
    images = {name: _query(name) for name in dict.fromkeys(queries + unlike)}
    liked, unliked = ([images[name] for name in names] for names in (queries, unlike))
    shown = [_part(liked[0], box) if box else liked[0], *liked[1:], *unliked]
    image_index = _updated(folder, index_file, exclude, no_update)
    hits = image_index.search(
        liked, n, unlike=unliked, box=box, color=not ignore_color, match=not no_match
    )
    if html:
        from ..web.page import hit_sections, inline_card, render

        labels = ["Like" if unliked else ""] * len(liked) + ["Unlike"] * len(unliked)
        labels[0] = "Part of" if box else labels[0]
        names = [Path(name).name for name in queries + unlike]
        examples = list(map(inline_card, shown, names, labels))
        sections = hit_sections(examples, hits, not no_match)
        _write(html, render(f"Search of {folder.resolve().name}", sections, hits.caveat))
    if not no_match and style == "text" and not any(hit.match for hit in hits):
        if hits and hits[0].likely:
            terminal.note(f"No sure match. The first is probably the one. {HEADINGS['likely'][1]}")
        else:
            terminal.note(
                f"{NO_MATCH[0]}: none was found to show the very same thing. {HEADINGS['alike'][1]}"
            )
    terminal.print_hits(hits, style, not no_match)


@main.command()
@folder_argument
@click.option(
    "--similar", is_flag=True, help="List bursts, edits and colourways too. These are no copies."
)
@click.option(
    "--against", metavar="FOLDER", type=FOLDER, help="List the files that this folder has already."
)
@click.option("--against-index", type=FILE, help="Where that folder's index is kept, if not in it.")
@click.option(
    "--spare", is_flag=True, help="List only the files that can go: all but the first of each set."
)
@html_option
@update_option
@exclude_option
@index_option
@format_option("csv", "paths", "paths0")
def duplicates(
    folder: Path,
    similar: bool,
    against: Path | None,
    against_index: Path | None,
    spare: bool,
    html: Path | None,
    style: str,
    **options: Any,
) -> None:
    """List the copies of each picture in FOLDER, the one to keep first. Nothing is deleted."""
    if spare and similar:
        raise click.UsageError("--spare cannot go with --similar: similar pictures are not spare.")
    if style.startswith("paths") and not spare:
        raise click.UsageError(
            f"--format {style} needs --spare, or it would list the files to keep too."
        )
    if against_index and not against:
        raise click.UsageError("--against-index needs --against.")
    if against and against.samefile(folder):
        raise click.UsageError("--against must be another folder than FOLDER.")
    image_index = _updated(folder, **options)
    other = _updated(against, against_index, (), options["no_update"]) if against else None
    sets = image_index.duplicates(similar=similar, against=other)
    title = "Similar pictures" if similar else "Duplicates"
    if html:
        from ..web.page import render, set_sections

        caveat = image_index.status().caveat()
        _write(html, render(f"{title} in {folder.resolve().name}", set_sections(sets), caveat))
    if not sets:
        terminal.note(f"No {title.lower()}.")
    terminal.print_sets(sets, style, spare)


@main.command()
@folder_argument
@html_option
@update_option
@exclude_option
@index_option
@format_option()
def groups(folder: Path, html: Path | None, style: str, **options: Any) -> None:
    """Sort the images in FOLDER by look, the most typical of each group first."""
    image_index = _updated(folder, **options)
    found = image_index.groups()
    if html:
        from ..web.page import group_sections, render

        sections, caveat = group_sections(folder, found), image_index.status().caveat(match=False)
        _write(html, render(f"Groups in {folder.resolve().name}", sections, caveat))
    terminal.print_groups(found, style)


@main.command()
@folder_argument
@click.option(
    "-n",
    type=click.IntRange(1),
    help="The scope of precision and recall.  [default: 12, or fewer for small classes]",
)
@click.option(
    "--method",
    "methods",
    type=METHOD,
    multiple=True,
    default=WITHOUT_DOWNLOAD,
    help="A method to score. May be repeated.  [default: all but hybrid]",
)
@click.option(
    "--labels",
    metavar="FILE.csv",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A table of file names and their labels, in place of subfolders.",
)
@click.option("--label-column", metavar="HEADING", help="Which column of it holds the labels.")
@click.option("--keep-copies", is_flag=True, help="Score the set whole, as it was published.")
@format_option()
def evaluate(
    folder: Path,
    n: int | None,
    methods: tuple[str, ...],
    labels: Path | None,
    label_column: str | None,
    keep_copies: bool,
    style: str,
) -> None:
    """Compare the methods on FOLDER, which has a subfolder for each class, or --labels."""
    from .evaluate import run_evaluation

    if label_column and not labels:
        raise click.UsageError("--label-column needs --labels.")
    run_evaluation(folder, n, methods, labels, label_column, keep_copies, style)


@main.command()
@folder_argument
@click.argument("file", metavar="FILE.npz", type=FILE, callback=check_output)
@update_option
@exclude_option
@index_option
@format_option()
def export(
    folder: Path,
    file: Path,
    no_update: bool,
    exclude: tuple[str, ...],
    index_file: Path | None,
    style: str,
) -> None:
    """Write the arrays 'paths', relative to FOLDER, and 'vectors' for other tools."""
    import numpy as np

    paths, vectors = _updated(folder, index_file, exclude, no_update).vectors()
    with replacing(file) as output:
        np.savez(output, paths=paths, vectors=vectors)
    if style == "json":
        terminal.print_json({"file": file, "images": len(paths), "values": vectors.shape[1]})
    else:
        click.echo(terminal.printable(f"Wrote {len(paths)} vectors to {file}"))


def _serve(folder: Path, index_file: Path | None, port: int, no_browser: bool) -> None:
    from ..web.server import serve

    def announce(link: str) -> None:
        click.echo(f"Open {link}")
        terminal.note("Only this link lets anyone in. Ctrl-C stops the server.")

    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    serve(folder, index_file, port, not no_browser, announce)


def _write(file: Path, page: str) -> None:
    with replacing(file) as output:
        output.write(page.encode())


def _part(source: str | bytes, box: tuple[float, float, float, float]) -> Any:
    from ..images import ImageError, open_picture

    with open_picture(source) as picture:
        try:
            return picture.cropped(box, 500_000)
        except ImageError:
            raise
        except ValueError as error:
            raise click.UsageError(str(error)) from None


def _query(name: str) -> str | bytes:
    """Check a query now: a bad one should fail before a long update, not after it."""
    from ..images import ImageError, open_picture

    source = sys.stdin.buffer.read() if name == STANDARD_INPUT else name
    try:
        with open_picture(source):
            return source
    except ImageError as error:
        raise error if source is name else ImageError("standard input", error.reason) from None


def _open(
    folder: Path, index_file: Path | None, exclude: tuple[str, ...], method: str | None = None
) -> "sktexton.ImageIndex":
    return sktexton.ImageIndex(
        folder, index_file, method=method, exclude=exclude, verbose=sys.stderr.isatty()
    )


def _updated(
    folder: Path, index_file: Path | None, exclude: tuple[str, ...], no_update: bool
) -> "sktexton.ImageIndex":
    from ..index import IndexBusyError

    if exclude and no_update:
        raise click.UsageError("--exclude changes the index, so it cannot go with --no-update.")
    image_index = _open(folder, index_file, exclude)
    if not no_update:
        try:
            report = image_index.update()
        except IndexBusyError as error:
            terminal.note(f"{error} Using what it has finished so far.")
        else:
            terminal.note_report(report)
            if report.added or report.changed or report.removed:
                terminal.note(f"{folder}: {terminal.summary(report)}")
    return image_index
