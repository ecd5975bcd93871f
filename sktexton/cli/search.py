"""The commands that take photos: search and tag."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ..reports import HEADINGS, NO_MATCH, NOTHING_FITS, things_of
from . import terminal
from .app import main
from .options import (
    IMAGE,
    check_box,
    check_queries,
    folder_argument,
    format_option,
    html_option,
    per_option,
    table_options,
    updated_index,
    updating_options,
    where_option,
)
from .output import write_page

STANDARD_INPUT = "-"
MAX_THINGS = 48  # The hits that --each looks through for the things in one photo.


@main.command()
@folder_argument
@click.argument("queries", metavar="[QUERY]...", nargs=-1, callback=check_queries)
@click.option(
    "--text", metavar="WORDS", help="What the hits should show. It needs --method siglip's index."
)
@click.option(
    "-n",
    type=click.IntRange(1),
    help="How many hits.  [default: 12, or with --each one for each thing]",
)
@click.option("--each", is_flag=True, help="Answer each file, or picture of a folder, by itself.")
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
@where_option
@per_option
@click.option("--labels", metavar="COLUMN", help="Re-rank by a vote of this column's values.")
@table_options
@html_option
@updating_options
@format_option("csv", "paths", "paths0")
def search(
    folder: Path,
    queries: tuple[str, ...],
    text: str | None,
    n: int | None,
    each: bool,
    unlike: tuple[str, ...],
    box: tuple[float, float, float, float] | None,
    no_match: bool,
    ignore_color: bool,
    where: dict[str, list[Any]],
    per: str | None,
    labels: str | None,
    html: Path | None,
    style: str,
    **updating: Any,
) -> None:
    """Print the images in FOLDER that show the very thing in a QUERY, and then look-alikes.

    With --text, a QUERY is optional. A QUERY of - is read from standard input. --format paths
    prints one path a line, and paths0 ends each with a NUL, for xargs -0.
    """
    if not queries and (box or each or not (text or "").strip()):
        needed = "a QUERY" if box or each else "a QUERY, or --text WORDS"
        raise click.UsageError(f"Give {needed}.")
    if box and each:
        raise click.UsageError("--box is a part of one query, so it cannot go with --each.")
    if not each and (folders := [name for name in queries if Path(name).is_dir()]):
        raise click.UsageError(
            f"{folders[0]!r} is a folder. --each searches by each picture in it."
        )
    images = {name: _query(name) for name in dict.fromkeys(unlike if each else queries + unlike)}
    examples = [(name, images[name], "Unlike") for name in unlike]
    options: dict[str, Any] = {
        "unlike": [images[name] for name in unlike],
        "text": text,
        "box": box,
        "color": not ignore_color,
    }
    options |= {"match": not no_match, "where": where, "per": per, "labels": labels}
    is_matching = bool(queries) and not no_match
    if each:
        index = updated_index(folder, **updating)
        answers = _search_each(index, _files_in(queries), n, options, style)
        searches = [([(name, source, ""), *examples], hits) for name, source, hits in answers]
    else:
        liked = [(name, images[name], "Like" if unlike else "") for name in queries]
        if box:
            liked[0] = queries[0], _part(images[queries[0]], box), "Part of"
        index = updated_index(folder, **updating)
        hits = index.search([images[name] for name in queries], n or 12, **options)
        if where and not hits:
            terminal.note("No picture passes --where.")
        elif hits.nothing_fits:
            terminal.note(NOTHING_FITS)
        elif is_matching and style == "text":
            _note_if_no_match(hits)
        terminal.print_hits(hits, style, is_matching)
        searches = [(liked + examples, hits)]
    if html:
        from ..web.page import search_page

        write_page(html, search_page(folder, searches, is_matching, text))


@main.command()
@folder_argument
@click.argument("photos", metavar="[PHOTO]...", nargs=-1, callback=check_queries)
@click.option("--column", required=True, help="The column whose value to propose.")
@table_options
@updating_options
@click.option(
    "--format", "style", type=click.Choice(["csv", "json"]), default="csv", show_default=True
)
def tag(folder: Path, photos: tuple[str, ...], column: str, style: str, **updating: Any) -> None:
    """Propose a value for each PHOTO or folder of them, or else for FOLDER's pictures with none.

    The value is blank where it is unsure. No file is changed.
    """
    index = updated_index(folder, **updating)
    if photos:
        answers = _for_each(_files_in(photos), lambda source: index.tag([source], column)[0])
        tags = [(name, found) for name, _, found in answers]
    else:
        tags = [(str(found.id), found) for found in index.tag(None, column)]
    terminal.print_tags(tags, column, style)
    terminal.note(f"Tagged {sum(found.label is not None for _, found in tags):,} of {len(tags):,}.")


def _search_each(
    index: Any, files: list[str], n: int | None, options: dict[str, Any], style: str
) -> list[tuple[str, str | bytes, Any]]:
    """With no ``n``, give the best hit for each thing that is matched, or else the first hit."""

    def answer(source: str | bytes) -> Any:
        hits = index.search([source], n or MAX_THINGS, **options)
        if n is None:
            hits[:] = [thing[0] for thing in things_of(hits)] or hits[:1]
        return hits

    listed = index.select() if style == "csv" else []
    columns = list(dict.fromkeys(name for hit in listed for name in hit.attributes))
    texts = [*files, *(f"{hit.path}{hit.attributes}" for hit in listed)]
    printer = terminal.AnswerPrinter(style, options["match"], files, columns, texts)
    answers = []
    for name, source, hits in _for_each(files, answer):
        printer.print(name, hits)
        answers.append((name, source, hits))
    printer.close()
    return answers


def _files_in(names: tuple[str, ...]) -> list[str]:
    from ..images import list_images

    files = []
    for name in names:
        inside = sorted(list_images(name).images) if Path(name).is_dir() else None
        files += [name] if inside is None else [str(Path(name, each)) for each in inside]
    return files


def _for_each(files: list[str], answer: Any) -> Iterator[tuple[str, str | bytes, Any]]:
    """Answer each file. One that cannot be read is reported."""
    from .._progress import Progress
    from ..images import ImageError, reason_for
    from ..index import Skipped

    # On a terminal, the answers themselves show the progress.
    has_bar = sys.stderr.isatty() and not sys.stdout.isatty()
    skipped = []
    for name in Progress(files, unit="query", leave=False, disable=not has_bar):
        try:
            source = _query(name)
        except (ImageError, OSError) as error:
            reason = error.reason if isinstance(error, ImageError) else reason_for(error)
            skipped.append(Skipped(Path(name), reason))
            continue
        try:
            yield name, source, answer(source)
        except ImageError as error:
            skipped.append(Skipped(Path(name), error.reason))
    terminal.note_skipped(skipped)
    if len(skipped) == len(files):
        raise click.ClickException("There is no picture to search by.")


def _note_if_no_match(hits: list[Any]) -> None:
    if any(hit.match for hit in hits):
        return
    if likely := next((hit for hit in hits if hit.likely), None):
        chance = f"Hit {likely.rank} is {likely.confidence:.0%} likely to be the one."
        terminal.note(f"No sure match. {chance} {HEADINGS['likely'][1]}")
    else:
        terminal.note(
            f"{NO_MATCH[0]}: none was found to show the very same thing. {HEADINGS['alike'][1]}"
        )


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
