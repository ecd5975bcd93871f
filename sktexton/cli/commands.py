"""The commands that answer from a folder, and their arguments.

Each command imports what it needs when it runs, so that ``--help`` is instant.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ..reports import (
    HEADINGS,
    NO_MATCH,
    NOTHING_FITS,
    approved_match_verdict,
    matches_by_object,
    move_command,
    spare_summary,
)
from . import terminal
from .app import (
    FILE,
    FOLDER,
    IMAGE,
    METHOD,
    advised,
    check_box,
    check_cutoffs,
    check_output,
    check_queries,
    column_option,
    encoding_option,
    exclude_option,
    folder_argument,
    format_option,
    html_option,
    index_option,
    main,
    open_index,
    per_option,
    table_options,
    updated_index,
    updating_options,
    where_option,
)
from .batch import Batch, Call, read_query

MAX_OBJECTS = 48  # The hits that --each looks through for the objects in one photo.


@main.command()
@folder_argument
@click.option(
    "--method",
    type=METHOD,
    help="The descriptor, which is remembered. siglip takes text queries.  [default: embedding]",
)
@exclude_option
@click.option("--reset-exclude", is_flag=True, help="Forget the earlier --exclude patterns.")
@table_options
@click.option("--reset-table", is_flag=True, help="Forget the earlier --table.")
@click.option("--prune", is_flag=True, help="Erase all that is kept of files that are not there.")
@index_option
@format_option()
def index(
    folder: Path,
    method: str | None,
    exclude: tuple[str, ...],
    reset_exclude: bool,
    table: Path | None,
    file_column: str | None,
    encoding: str | None,
    reset_table: bool,
    prune: bool,
    index_file: Path | None,
    style: str,
) -> None:
    """Build or update the index of FOLDER."""
    image_index = open_index(folder, index_file, exclude, table, file_column, encoding, method)
    report = image_index.update(prune=prune, reset_exclude=reset_exclude, reset_table=reset_table)
    report = advised(report, folder, index_file)
    if style == "json":
        terminal.print_json(asdict(report))
    else:
        terminal.note_report(report)
        click.echo(terminal.summary(report))
    if report.skipped and not (report.added or report.changed or report.unchanged):
        raise click.ClickException("Nothing was indexed: every file was skipped.")


@main.command("list")
@folder_argument
@where_option
@per_option
@table_options
@updating_options
@format_option("csv", "paths", "paths0")
def list_pictures(
    folder: Path, where: dict[str, list[Any]], per: str | None, style: str, **options: Any
) -> None:
    """List the pictures in FOLDER with their attributes, in order of name."""
    hits = updated_index(folder, **options).select(where, per=per)
    if not hits:
        terminal.note("No picture passes --where.")
    terminal.print_listing(hits, style)


@main.command()
@folder_argument
@click.option(
    "--similar",
    is_flag=True,
    help="List near-duplicates: smaller copies, edits and bursts. These are not spare.",
)
@click.option(
    "--against", metavar="FOLDER", type=FOLDER, help="List the files that this folder has already."
)
@click.option("--against-index", type=FILE, help="Where that folder's index is kept, if not in it.")
@click.option(
    "--spare", is_flag=True, help="List only the files that can go: all but the first of each set."
)
@html_option
@updating_options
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
    """List the spare copies in FOLDER, each after the file to keep. Nothing is deleted."""
    if spare and similar:
        raise click.UsageError("--spare cannot go with --similar: near-duplicates are not spare.")
    if style.startswith("paths") and not spare:
        raise click.UsageError(
            f"--format {style} needs --spare, or it would list the files to keep too."
        )
    if against_index and not against:
        raise click.UsageError("--against-index needs --against.")
    if against and against.samefile(folder):
        raise click.UsageError("--against must be another folder than FOLDER.")
    image_index = updated_index(folder, **options)
    other = updated_index(against, against_index, (), options["no_update"]) if against else None
    sets = image_index.duplicates(similar=similar, against=other)
    title = "Near-duplicates" if similar else "Duplicates"
    summary = spare_summary(sets) if sets and not similar else ""
    if html:
        from ..web.page import render, set_sections

        places = {"--index": options["index_file"], "--against": against}
        places["--against-index"] = against_index
        flags = [f"{flag}={path.absolute()}" for flag, path in places.items() if path]
        command = move_command(folder.resolve(), flags) if summary else ""
        caveat = f"{image_index.status().caveat()} {sets.caveat}".strip()
        heading = f"{title} in {folder.resolve().name}"
        terminal.write_page(html, render(heading, set_sections(sets), caveat, summary, command))
    terminal.print_sets(sets, style, spare, similar)
    if summary and style == "text" and not spare:
        click.echo(f"\n{summary}")
    elif summary:
        terminal.note(summary)
    elif not sets:
        advice = "" if similar else " --similar lists smaller, recompressed and edited copies."
        terminal.note(f"No {title.lower()}.{advice}")


@main.command()
@folder_argument
@html_option
@updating_options
@format_option()
def groups(folder: Path, html: Path | None, style: str, **options: Any) -> None:
    """Group the visually similar images in FOLDER, the most typical of each group first."""
    image_index = updated_index(folder, **options)
    found = image_index.groups()
    if html:
        from ..web.page import group_sections, render

        sections, caveat = group_sections(folder, found), image_index.status().caveat(match=False)
        terminal.write_page(html, render(f"Groups in {folder.resolve().name}", sections, caveat))
    terminal.print_groups(found, style)


@main.command()
@folder_argument
@click.option(
    "--queries",
    metavar="FOLDER",
    type=FOLDER,
    help="Ask with these pictures. Each is right for the stored one of its name or its class.",
)
@click.option(
    "-n",
    "cutoffs",
    metavar="N[,N...]",
    multiple=True,
    callback=check_cutoffs,
    help="The cut-offs of precision and recall.  [default: 12, or fewer for small classes]",
)
@click.option(
    "--method",
    "methods",
    type=METHOD,
    multiple=True,
    help="A method to score. May be repeated.  [default: all that need no download]",
)
@click.option(
    "--refine",
    type=click.Choice(["graph", "labels", "match"]),
    help="Also score each method with this re-ranking. match is what an index does.",
)
@click.option(
    "--labels",
    "table",
    metavar="FILE.csv",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A table of file names and their labels, in place of subfolders.",
)
@click.option("--label-column", metavar="HEADING", help="Which column of it holds the labels.")
@column_option
@encoding_option
@click.option("--keep-copies", is_flag=True, help="Score the set whole, as it was published.")
@click.option(
    "--vectors",
    "vector_files",
    metavar="FILE.npz",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="Also score these vectors by cosine: arrays as export writes them. May be repeated.",
)
@click.option("--against", metavar="METHOD", help="Test each other method against this one.")
@format_option("markdown", "latex")
def evaluate(**options: Any) -> None:
    """Compare the methods on FOLDER, by its subfolders' classes, --labels or --queries."""
    from .evaluate import run_evaluation

    run_evaluation(**options)


@main.command()
@folder_argument
@click.argument("file", metavar="FILE.npz", type=FILE, callback=check_output)
@updating_options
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

    paths, vectors = updated_index(folder, index_file, exclude, no_update).vectors()
    with terminal.replacing(file) as output:
        np.savez(output, paths=paths, vectors=vectors)
    if style == "json":
        terminal.print_json({"file": file, "images": len(paths), "values": vectors.shape[1]})
    else:
        click.echo(terminal.printable(f"Wrote {len(paths)} vectors to {file}"))


@main.command()
@folder_argument
@click.argument("queries", metavar="[QUERY]...", nargs=-1, callback=check_queries)
@click.option(
    "--text", metavar="TEXT", help="What the hits should show. It needs --method siglip's index."
)
@click.option(
    "--unlike-text", metavar="TEXT", help="What they should not show. So does a -word in --text."
)
@click.option(
    "-n",
    type=click.IntRange(1),
    help="How many hits.  [default: 12, or with --each one for each object]",
)
@click.option("--each", is_flag=True, help="Answer each file, or picture of a folder, by itself.")
@click.option(
    "--unlike",
    metavar="IMAGE",
    type=IMAGE,
    multiple=True,
    help="Relevance feedback: move away from this image. May be repeated.",
)
@click.option(
    "--box",
    metavar="LEFT,TOP,RIGHT,BOTTOM",
    callback=check_box,
    help="Search by this part of the first QUERY, in pixels.",
)
@click.option("--no-match", is_flag=True, help="Skip geometric verification, which is quicker.")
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
    unlike_text: str | None,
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
    """Print the images in FOLDER that show the same object as a QUERY, then visually similar ones.

    With --text, a QUERY is optional. A QUERY of - is read from standard input. --format paths
    prints one path a line, and paths0 ends each with a NUL, for xargs -0.
    """
    if not queries and (box or each or not (text or "").strip()):
        needed = "a QUERY" if box or each else "a QUERY, or --text TEXT"
        raise click.UsageError(f"Give {needed}.")
    if box and each:
        raise click.UsageError("--box is a part of one query, so it cannot go with --each.")
    if not each and (folders := [name for name in queries if Path(name).is_dir()]):
        raise click.UsageError(
            f"{folders[0]!r} is a folder. --each searches by each picture in it."
        )
    images = {
        name: read_query(name) for name in dict.fromkeys(unlike if each else queries + unlike)
    }
    examples = [(name, images[name], "Unlike") for name in unlike]
    options: dict[str, Any] = {
        "unlike": [images[name] for name in unlike],
        "text": text,
        "unlike_text": unlike_text,
        "box": box,
        "color": not ignore_color,
    }
    options |= {"match": not no_match, "where": where, "per": per, "labels": labels}
    is_matching = bool(queries) and not no_match
    if each:
        batch = Batch(queries)
        answers = _search_each(updated_index(folder, **updating), batch, n, options, style)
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
            _note_if_no_match(hits, bool(where))
        terminal.print_hits(hits, style, is_matching)
        searches = [(liked + examples, hits)]
    if html:
        from ..web.page import search_page

        terminal.write_page(html, search_page(folder, searches, is_matching, text))


@main.command()
@folder_argument
@click.argument("photos", metavar="[PHOTO]...", nargs=-1, callback=check_queries)
@click.option("--column", required=True, help="The column whose value to propose.")
@click.option("--ignore-color", is_flag=True, help="Go by pattern alone.")
@where_option
@table_options
@updating_options
@click.option(
    "--format", "style", type=click.Choice(["csv", "json"]), default="csv", show_default=True
)
def tag(
    folder: Path,
    photos: tuple[str, ...],
    column: str,
    ignore_color: bool,
    where: dict[str, list[Any]],
    style: str,
    **updating: Any,
) -> None:
    """Propose a value for each PHOTO or folder of them, or else for FOLDER's pictures with none.

    The value is blank where it is unsure. No file is changed.
    """
    options: dict[str, Any] = {"column": column, "color": not ignore_color, "where": where}
    batch = Batch(photos)
    index = updated_index(folder, **updating)
    if photos:
        answers = batch.answers(index, lambda call, photo: call("tag", [photo], **options), False)
        tags = [(name, found) for name, _, [found] in answers]
    else:
        tags = [(str(found.id), found) for found in index.tag(None, **options)]
    terminal.print_tags(tags, column, style)
    terminal.note(f"Tagged {sum(found.label is not None for _, found in tags):,} of {len(tags):,}.")


def _search_each(
    index: Any, batch: Batch, n: int | None, options: dict[str, Any], style: str
) -> list[tuple[str, str | bytes, Any]]:
    """With no ``n``, give the best hit for each object that is matched, or else the first hit."""

    def answer(call: Call, source: str | bytes) -> Any:
        hits = call("search", [source], n or MAX_OBJECTS, **options)
        if n is None:
            hits[:] = [matches[0] for matches in matches_by_object(hits)] or hits[:1]
        return hits

    listed = index.select() if style == "csv" else []
    columns = list(dict.fromkeys(name for hit in listed for name in hit.attributes))
    texts = [*batch.files, *(f"{hit.path}{hit.attributes}" for hit in listed)]
    printer = terminal.AnswerPrinter(style, options["match"], batch.files, columns, texts)
    answers = []
    for name, source, hits in batch.answers(index, answer, is_streamed=True):
        printer.print(name, hits)
        answers.append((name, source, hits))
    printer.close()
    return answers


def _note_if_no_match(hits: Any, is_filtered: bool) -> None:
    if any(hit.match for hit in hits):
        return
    if hits.approved_matches:
        terminal.note(". ".join(approved_match_verdict(hits.approved_matches)))
    elif likely := next((hit for hit in hits if hit.likely), None):
        chance = f"Hit {likely.rank} is {likely.confidence:.0%} likely to be the one."
        terminal.note(f"No sure match. {chance} {HEADINGS['likely'][1]}")
    else:
        none = "none that passes --where" if is_filtered else "none"
        terminal.note(
            f"{NO_MATCH[0]}: {none} was found to show the same object. {HEADINGS['alike'][1]}"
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
