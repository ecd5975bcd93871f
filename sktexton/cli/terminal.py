"""Output for people and for pipes. A file name may hold anything, and must stay text."""

import json
import os
import sys
import unicodedata
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ..index import Hit, Skipped, UpdateReport

DIRECTION_OVERRIDES = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: str) -> str:
    """Spell out control codes, undecodable bytes and the marks that reverse a line's direction."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(character) in DIRECTION_OVERRIDES
        else character
        for character in text
    )


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def note_skipped(skipped: "list[Skipped]") -> None:
    for item in skipped:
        note(f"Skipped {item.path}: {item.reason}")


def summary(report: "UpdateReport") -> str:
    return (
        f"{report.added} added, {report.changed} changed, {report.removed} removed, "
        f"{report.unchanged} unchanged, {len(report.skipped)} skipped"
    )


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, default=os.fspath))


def print_hits(hits: "list[Hit]", style: str) -> None:
    if style == "json":
        print_json([asdict(hit) for hit in hits])
        return
    for hit in hits:
        path = str(hit.path)
        if path.startswith("-"):  # The next program would take it for an option.
            path = os.path.join(os.curdir, path)
        if style == "text":
            click.echo(f"{hit.rank:>3}  {hit.distance:7.4f}  {printable(path)}")
        elif style == "paths0":
            click.echo(os.fsencode(path) + b"\0", nl=False)
        else:  # A pipe gets the name's own bytes, unless they would break the line.
            is_exact = not sys.stdout.isatty() and min(path) >= " "
            click.echo(os.fsencode(path) if is_exact else printable(path))
