"""Output for people, pipes and files. A file name may hold anything, and must stay text."""

import codecs
import json
import os
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from ..reports import (
    answer_rows,
    as_csv,
    attribute_text,
    hit_as_json,
    listing_as_csv,
    member_as_json,
    printable,
    sections_as_csv,
    sections_of,
    sets_as_csv,
    sets_as_text,
    tag_as_json,
    tags_as_csv,
    verdict_of,
)

if TYPE_CHECKING:
    from ..index import DuplicateSet, Hit, Skipped, Tag, UpdateReport

MAX_NAMED = 10


def note(message: str) -> None:
    from .._progress import Progress

    with Progress.external_write_mode(sys.stderr):  # Any bar makes way for the line.
        click.echo(printable(message), err=True)


def note_skipped(skipped: "list[Skipped]") -> None:
    _note_each("Skipped", [(item.path, item.reason) for item in skipped])


def note_report(report: "UpdateReport") -> None:
    note_skipped(report.skipped)
    _note_each("Note on", [(item.path, item.text) for item in report.notes])


def _note_each(verb: str, remarks: list[tuple[Path, str]]) -> None:
    """Name the first few files of each remark, and count the rest."""
    counts: Counter[str] = Counter()
    for path, text in remarks:
        counts[text] += 1
        if counts[text] <= MAX_NAMED:
            note(f"{verb} {path}: {text}")
    for text, n in counts.items():
        if n > MAX_NAMED:
            note(f"{verb} {n - MAX_NAMED:,} more, {n:,} in all: {text}")


def summary(report: "UpdateReport") -> str:
    missing = f" ({report.missing} of them missing)" if report.missing else ""
    return (
        f"{report.added} added, {report.changed} changed, {report.removed} removed, "
        f"{report.unchanged} unchanged{missing}, {len(report.skipped)} skipped"
    )


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, default=os.fspath))


def print_groups(groups: list[list[Path]], style: str) -> None:
    if style == "json":
        print_json(groups)
    elif groups:
        click.echo("\n\n".join("\n".join(printable(str(p)) for p in paths) for paths in groups))


def print_sets(sets: "list[DuplicateSet]", style: str, spare_only: bool, similar: bool) -> None:
    spare = [path for found in sets for path in found[1:]]
    if style == "json" and similar:
        print_json([[{"path": m.path} | member_as_json(m) for m in s.members] for s in sets])
    elif style == "json":
        print_json(spare if spare_only else sets)
    elif style == "csv":
        click.echo(sets_as_csv(sets, spare_only), nl=False)
    elif spare_only:
        for path in spare:
            _print_path(path, style)
    elif sets:
        click.echo(sets_as_text(sets))


def print_hits(hits: "list[Hit]", style: str, is_matching: bool = False) -> None:
    if style == "json":
        print_json(list(map(hit_as_json, hits)))
    elif style == "csv":
        click.echo(sections_as_csv(sections_of(hits)), nl=False)
    elif style == "text":
        has_verdicts = is_matching or any(hit.by_name for hit in hits)
        for hit in hits:
            click.echo(_hit_line(hit, has_verdicts))
    else:
        for hit in hits:
            _print_path(hit.path, style)


def print_listing(hits: "list[Hit]", style: str) -> None:
    if style == "csv":
        click.echo(listing_as_csv(hits), nl=False)
    elif style == "text":
        for hit in hits:
            click.echo(
                printable(f"{_as_argument(hit.path)}  {attribute_text(hit.attributes)}".strip())
            )
    else:
        print_hits(hits, style)


class AnswerPrinter:
    """Prints the hits of several queries, each with its query, as soon as they are known.

    ``texts`` are all that may be printed. A CSV must say at its start whether they are ASCII.
    """

    def __init__(
        self,
        style: str,
        is_matching: bool,
        queries: list[str],
        columns: list[str],
        texts: Iterable[str],
    ) -> None:
        self._style, self._is_matching, self._columns = style, is_matching, columns
        self._width = max(map(len, map(printable, queries)), default=0)
        self._start = b"" if all(map(str.isascii, texts)) else codecs.BOM_UTF8
        self._n_printed = 0

    def print(self, query: str, hits: "list[Hit]") -> None:
        if not hits:
            note(f"No hit for {query}: no picture passes")
        if self._style == "csv":
            rows = answer_rows(query, hits, self._columns)[bool(self._n_printed) :]
            click.echo(self._start + as_csv(rows).removeprefix(codecs.BOM_UTF8), nl=False)
            self._start, self._n_printed = b"", 1
            return
        for hit in hits:
            if self._style == "json":
                text = textwrap.indent(
                    json.dumps({"query": query} | hit_as_json(hit), indent=2), "  "
                )
                click.echo((",\n" if self._n_printed else "[\n") + text, nl=False)
            elif self._style == "text":
                click.echo(f"{printable(query):<{self._width}}{_hit_line(hit, self._is_matching)}")
            else:
                _print_path(hit.path, self._style)
            self._n_printed += 1

    def close(self) -> None:
        if self._style == "json":
            click.echo("\n]" if self._n_printed else "[]")


def print_tags(tags: "list[tuple[str, Tag]]", column: str, style: str) -> None:
    if style == "json":
        print_json([{"file": name} | tag_as_json(tag) for name, tag in tags])
    else:
        click.echo(tags_as_csv(tags, column), nl=False)


def _hit_line(hit: "Hit", has_verdict: bool) -> str:
    verdict = f"{verdict_of(hit):<7}" if has_verdict else ""
    line = f"{hit.rank:>3}  {hit.distance:7.4f}  {verdict}{_as_argument(hit.path)}"
    return printable("  ".join(filter(None, [line, attribute_text(hit.attributes)])))


def _print_path(path: Path | None, style: str) -> None:
    text = _as_argument(path)
    if style == "paths0":
        click.echo(os.fsencode(text) + b"\0", nl=False)
    else:  # A pipe gets the name's own bytes, unless they would break the line.
        is_exact = not sys.stdout.isatty() and min(text) >= " "
        click.echo(os.fsencode(text) if is_exact else printable(text))


def _as_argument(path: Path | None) -> str:
    """The next program would take a path that starts with a dash for an option."""
    return os.path.join(os.curdir, str(path)) if str(path).startswith("-") else str(path)


@contextmanager
def replacing(file: Path) -> Iterator[IO[bytes]]:
    """Open a draft that takes the file's place on success, so a failure spares the old file."""
    target = file.resolve()
    draft = target.with_name(f".sktexton-{os.getpid()}.part")
    try:
        with draft.open("xb") as output:
            yield output
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from error
    finally:
        draft.unlink(missing_ok=True)


def write_page(file: Path, page: str) -> None:
    with replacing(file) as output:
        output.write(page.encode())
