"""Output for people and for pipes. A file name may hold anything, and must stay text."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..web.text import hit_as_json, hits_as_csv, printable

if TYPE_CHECKING:
    from ..index import Hit, Skipped, UpdateReport


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def note_skipped(skipped: "list[Skipped]") -> None:
    for item in skipped:
        note(f"Skipped {item.path}: {item.reason}")


def note_report(report: "UpdateReport") -> None:
    note_skipped(report.skipped)
    for item in report.notes:
        note(f"Note on {item.path}: {item.text}")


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


def print_hits(hits: "list[Hit]", style: str, is_matching: bool = False) -> None:
    if style == "json":
        print_json(list(map(hit_as_json, hits)))
        return
    if style == "csv":
        click.echo(hits_as_csv(hits), nl=False)
        return
    for hit in hits:
        path = str(hit.path)
        if path.startswith("-"):  # The next program would take it for an option.
            path = os.path.join(os.curdir, path)
        if style == "text":
            verdict = ("match  " if hit.match else "alike  ") if is_matching else ""
            click.echo(f"{hit.rank:>3}  {hit.distance:7.4f}  {verdict}{printable(path)}")
        elif style == "paths0":
            click.echo(os.fsencode(path) + b"\0", nl=False)
        else:  # A pipe gets the name's own bytes, unless they would break the line.
            is_exact = not sys.stdout.isatty() and min(path) >= " "
            click.echo(os.fsencode(path) if is_exact else printable(path))
