"""Compares the methods on a folder whose images have labels."""

import sys
import zipfile
from collections import Counter
from pathlib import Path
from textwrap import shorten
from typing import Any

import click
import numpy as np

from ..datasets import read_labels
from ..images import list_images, reason_for, try_reading
from ..index import Skipped
from ..metrics import Evaluation, evaluate
from ..pipelines import METHODS, make_retrieval_pipeline, working_area
from ..reports import printable
from . import terminal

MAX_QUERIES = 1000  # Each query ranks the whole folder, so all of them would take quadratic time.
MEANS = {
    "precision": "precision",
    "recall": "recall",
    "average_precision": "mean_average_precision",
    "nmrr": "anmrr",
}


def run_evaluation(
    folder: Path,
    r: int | None,
    methods: tuple[str, ...],
    table: Path | None,
    heading: str | None,
    keep_copies: bool,
    vector_files: tuple[Path, ...],
    against: str | None,
    style: str,
) -> None:
    known = [*methods, *(file.stem for file in vector_files)]
    if len(set(known)) < len(set(methods)) + len(vector_files):
        raise click.UsageError("Vectors are known by their file's name, so each needs its own.")
    if against not in (None, *known):
        raise click.UsageError(f"--against must be one of the methods: {', '.join(known)}.")
    listing = list_images(folder)
    reasons = {name: reason_for(error) for name, error in listing.unreadable.items()}
    if table is None:
        labels = {name: name.partition("/")[0] for name in listing.images if "/" in name}
    else:
        labels, absent = read_labels(table, listing.images, heading)
        reasons |= dict.fromkeys(absent, f"it is in {table.name}, but not in the folder")
        reasons |= dict.fromkeys(listing.images.keys() - labels, f"it has no label in {table.name}")
    names, areas = sorted(labels), {}
    min_side = max(METHODS[method].descriptor().min_side() for method in methods)
    for name, outcome in zip(
        names, try_reading([folder / n for n in names], min_side), strict=True
    ):
        if isinstance(outcome, str):
            reasons[name] = outcome
        else:
            areas[name] = outcome
    terminal.note_skipped([Skipped(folder / name, reasons[name]) for name in sorted(reasons)])
    sizes = Counter(labels[name] for name in areas)
    if len(sizes) < 2:
        raise ValueError(
            f"{str(folder)!r} needs images of two classes: two subfolders, or --labels FILE.csv."
        )
    if lone := [repr(label) for label, size in sizes.items() if size == 1]:  # Perhaps misspelt.
        terminal.note(f"Classes of one image give no query: {shorten(', '.join(lone), 200)}")

    pipelines = {
        method: make_retrieval_pipeline(method, n_jobs=-1).set_params(
            describe__n_pixels=working_area(METHODS[method].descriptor(), areas.values()),
            describe__verbose=sys.stderr.isatty(),
        )
        for method in methods
    }
    pipelines |= {file.stem: _vectors(file, list(areas)) for file in vector_files}
    paths, y = [folder / name for name in areas], [labels[name] for name in areas]
    options: dict[str, Any] = {"r": r, "drop_copies": not keep_copies, "max_queries": MAX_QUERIES}
    _print(evaluate(pipelines, paths, y, **options, n_jobs=-1), against, style)


def _vectors(file: Path, names: list[str]) -> np.ndarray:
    """Read what `export` writes, in the order of some names."""
    try:
        with np.load(file) as arrays:
            by_name = dict(zip(arrays["paths"].tolist(), arrays["vectors"], strict=True))
    except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile):
        raise ValueError(
            f"{str(file)!r} must be an .npz file of 'paths', as strings, and as many 'vectors'."
        ) from None
    if lacking := [name for name in names if name not in by_name]:
        raise ValueError(f"{str(file)!r} has no vector for {lacking[0]!r}.")
    return np.array([by_name[name] for name in names])


def _print(rows: Evaluation, against: str | None, style: str) -> None:
    if style == "json":
        terminal.print_json(_as_json(rows, against))
    elif style == "text":
        cells = [list(map(printable, row)) for row in rows.cells(against)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        click.echo(f"{rows.caption(against)}\n")
        for name, *figures in cells:
            aligned = map(str.rjust, figures, widths[1:])
            click.echo("  ".join([name.ljust(widths[0]), *aligned]).rstrip())
    else:
        click.echo(rows.to_markdown(against) if style == "markdown" else rows.to_latex(against))


def _as_json(rows: Evaluation, against: str | None) -> dict[str, Any]:
    results: dict[str, dict] = {}
    for row in rows.summary():
        result = results.setdefault(row["method"], {"method": row["method"], "intervals": {}})
        result[MEANS[row["measure"]]] = row["mean"]
        result["intervals"][MEANS[row["measure"]]] = row["low"], row["high"]
    facts = {"protocol": rows.protocol, "r": rows.r, "copies": len(rows.copies)}
    tests = {} if against is None else {"against": against, "tests": rows.compare(against)}
    return facts | {"results": list(results.values())} | tests
