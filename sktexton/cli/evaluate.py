"""Compares the methods on a folder whose images have labels."""

import sys
from collections import Counter
from pathlib import Path
from textwrap import shorten
from typing import Any

import click

from ..datasets import read_labels
from ..images import list_images, reason_for, try_reading
from ..index import Skipped
from ..metrics import Evaluation, evaluate
from ..pipelines import METHODS, make_retrieval_pipeline, working_area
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
    style: str,
) -> None:
    listing = list_images(folder)
    reasons = {name: reason_for(error) for name, error in listing.unreadable.items()}
    if table is None:
        labels = {name: name.partition("/")[0] for name in listing.images if "/" in name}
    else:
        labels, absent = read_labels(table, folder, listing.images, heading)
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
    paths, y = [folder / name for name in areas], [labels[name] for name in areas]
    options: dict[str, Any] = {"r": r, "drop_copies": not keep_copies, "max_queries": MAX_QUERIES}
    _print(evaluate(pipelines, paths, y, **options, n_jobs=-1), style)


def _print(rows: Evaluation, style: str) -> None:
    results: dict[str, dict] = {}
    for row in rows.summary():
        result = results.setdefault(row["method"], {"method": row["method"], "intervals": {}})
        result[MEANS[row["measure"]]] = row["mean"]
        result["intervals"][MEANS[row["measure"]]] = row["low"], row["high"]
    if style == "json":
        facts = {"protocol": rows.protocol, "r": rows.r, "copies": len(rows.copies)}
        return terminal.print_json(facts | {"results": list(results.values())})
    titles = "".join(
        f"{title:>8}{'':14}" for title in (f"P@{rows.r}", f"R@{rows.r}", "mAP", "ANMRR")
    )
    click.echo(f"{rows.protocol}\nIn brackets are 95% intervals. A lower ANMRR is better.\n")
    click.echo(f"{'method':<10}{titles}".rstrip())
    for method, result in results.items():
        cells = (
            f"{result[name]:8.1%}" + f" ({100 * low:.1f}-{100 * high:.1f})".ljust(14)
            for name, (low, high) in result["intervals"].items()
        )
        click.echo(f"{method:<10}{''.join(cells)}".rstrip())
