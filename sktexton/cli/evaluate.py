"""Finds the labels of the images in a folder, and compares the methods on them."""

import os
import re
import sys
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten
from typing import Any

import click
import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from .._progress import showing_progress
from ..datasets import read_labels
from ..images import list_images, reason_for, try_reading
from ..index import Skipped
from ..metrics import Evaluation, evaluate
from ..pipelines import METHODS, WITHOUT_DOWNLOAD, make_retrieval_pipeline, working_area
from ..reports import printable
from . import terminal

MAX_QUERIES = 1000  # Each query ranks the whole folder, so all of them would take quadratic time.
SPLIT_NAME = re.compile(
    r"(.*[\W_])?((train|test)(ing)?|val(id|idation)?|quer(y|ies)|ref(erence)?s?|gallery|stored)"
    r"(set)?([\W_\d].*)?",
    re.IGNORECASE,
)
MEANS = {"average_precision": "mean_average_precision", "nmrr": "anmrr"}

Labels = dict[Path, str]
Reading = tuple[str | None, ...]  # How to read a table: its label column, file column and encoding.


def run_evaluation(
    folder: Path,
    queries: Path | None,
    cutoffs: list[int],
    methods: Sequence[str],
    refine: str | None,
    table: Path | None,
    label_column: str | None,
    file_column: str | None,
    encoding: str | None,
    keep_copies: bool,
    vector_files: tuple[Path, ...],
    against: str | None,
    style: str,
) -> None:
    methods = methods or (["embedding"] if refine == "match" else WITHOUT_DOWNLOAD)
    variants = {f"{m}+{way}" if way else m: (m, way) for m in methods for way in (None, refine)}
    pipelines = {name: make_retrieval_pipeline(*each, n_jobs=-1) for name, each in variants.items()}
    known = [*variants, *(file.stem for file in vector_files)]
    if len(set(known)) < len(known):
        raise click.UsageError("Vectors are known by their file's name, so each needs its own.")
    if against not in (None, *known):
        raise click.UsageError(f"--against must be one of the methods: {', '.join(known)}.")
    reading = label_column, file_column, encoding
    if any(reading) and not table:
        raise click.UsageError("--label-column, --file-column and --encoding need --labels.")
    if queries and vector_files:
        raise click.UsageError("--vectors are of one folder, so they cannot go with --queries.")
    if refine == "labels" and not queries:
        raise click.UsageError("--refine labels needs --queries, whose labels it has not seen.")

    found = Labelling(folder, queries, table, reading)
    labels = found.stored | found.asked
    min_side = max(METHODS[method].descriptor().min_side() for method in methods)
    with showing_progress(sys.stderr.isatty()):
        outcomes = dict(zip(labels, try_reading(list(labels), min_side), strict=True))
    areas = {path: area for path, area in outcomes.items() if isinstance(area, int)}
    reasons = found.reasons | {path: str(outcomes[path]) for path in outcomes.keys() - areas}
    terminal.note_skipped([Skipped(path, reasons[path]) for path in sorted(reasons)])
    stored = [path for path in found.stored if path in areas]
    if queries and len(stored) == len(areas):
        raise ValueError(f"No picture in {str(queries)!r} has a stored one's name or class.")
    _check_classes(folder, Counter(labels[path] for path in stored), has_queries=bool(queries))

    for name, (method, _) in variants.items():
        n_pixels = working_area(METHODS[method].descriptor(), [areas[path] for path in stored])
        pipelines[name].set_params(describe__n_pixels=n_pixels)
    names = [path.relative_to(folder).as_posix() for path in stored]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UndefinedMetricWarning)  # The notes above have said it.
        rows = evaluate(
            pipelines | {file.stem: _vectors(file, names) for file in vector_files},
            list(areas),
            [labels[path] for path in areas],
            r=cutoffs if cutoffs[1:] else next(iter(cutoffs), None),
            cv=[np.split(np.arange(len(areas)), [len(stored)])] if queries else None,
            drop_copies=not keep_copies,
            max_queries=MAX_QUERIES,
            n_jobs=-1,
            verbose=sys.stderr.isatty(),
        )
    _print(rows, against, style)


def _check_classes(folder: Path, sizes: Counter[str], has_queries: bool) -> None:
    if len(sizes) < 2:
        raise ValueError(
            f"{str(folder)!r} needs images of two classes: two subfolders, or --labels FILE.csv."
        )
    if has_queries:
        return
    if 2 * len(parts := list(filter(SPLIT_NAME.fullmatch, sizes))) >= len(sizes):
        terminal.note(
            f"The classes look like the parts of a split ({', '.join(parts)}), and then these "
            "figures mean nothing. Give the stored part as FOLDER, and the other as --queries."
        )
    if lone := [repr(label) for label, size in sizes.items() if size == 1]:  # Perhaps misspelt.
        terminal.note(f"Classes of one image give no query: {shorten(', '.join(lone), 200)}")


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
        name = MEANS.get(row["measure"], row["measure"])
        result[name], result["intervals"][name] = row["mean"], (row["low"], row["high"])
    facts = {"protocol": rows.protocol, "r": rows.r, "copies": len(rows.copies)}
    tests = {} if against is None else {"against": against, "tests": rows.compare(against)}
    return facts | {"results": list(results.values())} | tests


class Labelling:
    """The labels of the stored pictures and of any queries, and why other files have none.

    Classes come from a table, or else from subfolders. Where the queries have none, each stored
    picture is a class of its own.
    """

    def __init__(
        self, folder: Path, queries: Path | None, table: Path | None, reading: Reading
    ) -> None:
        self.reasons: dict[Path, str] = {}
        self._folder, self._queries = folder, queries or folder
        asked, stored = self._pictures_in(queries) if queries else [], self._pictures_in(folder)
        if apart := {path.resolve() for path in asked}:  # Their folder may lie within the other.
            stored = [path for path in stored if path.resolve() not in apart]
        if asked and not stored:
            raise ValueError("FOLDER must have pictures that are not among the --queries.")
        sorted_queries = _subfolders(self._queries, asked)
        if table is not None:
            listed = stored + [path for path in asked if path not in sorted_queries]
            labels = self._from_table(table, reading, listed)
        else:
            labels = _subfolders(folder, stored)
        # Folders that differ in case alone would be one on most disks.
        classes = {label.casefold(): label for label in labels.values()}
        labels |= {
            path: classes[name.casefold()]
            for path, name in sorted_queries.items()
            if name.casefold() in classes
        }
        if asked and table is None and labels.keys().isdisjoint(asked):
            labels = self._by_name(stored, asked, sorted_queries)
        self.stored = {path: labels[path] for path in stored if path in labels}
        self.asked = {path: labels[path] for path in asked if path in labels}
        for path in set(asked) - labels.keys():
            self.reasons.setdefault(path, "no stored picture has its name or its class")

    def _pictures_in(self, folder: Path) -> list[Path]:
        listing = list_images(folder)
        self.reasons |= {folder / n: reason_for(error) for n, error in listing.unreadable.items()}
        return [folder / name for name in sorted(listing.images)]

    def _from_table(self, table: Path, reading: Reading, paths: list[Path]) -> Labels:
        """One table is about both folders, so a name that both have must start with its own."""
        has_queries = not all(path.is_relative_to(self._folder) for path in paths)
        both = map(os.path.abspath, (self._folder, self._queries))
        top = Path(os.path.commonpath(list(both))) if has_queries else self._folder
        named = {Path(os.path.relpath(path, top)).as_posix(): path for path in paths}
        labels, absent = read_labels(table, list(named), *reading)
        self.reasons |= {
            top / name: f"it is in {table.name}, but not in the folder" for name in absent
        }
        self.reasons |= {
            named[name]: f"it has no label in {table.name}" for name in named.keys() - labels
        }
        return {named[name]: label for name, label in labels.items()}

    def _by_name(self, stored: list[Path], asked: list[Path], subfolders: Labels) -> Labels:
        """A query's subfolder names a stored picture, or its own name starts with that of one."""
        counts, labels = Counter(path.stem for path in stored), {path: str(path) for path in stored}
        of_name = {path.stem: str(path) for path in stored}
        for path in asked:
            starts = [path.stem[: gap.start()] for gap in re.finditer(r"[\W_]|$", path.stem)]
            for name in filter(of_name.__contains__, [subfolders.get(path, ""), *starts[::-1]]):
                if counts[name] > 1:
                    raise ValueError(
                        f"{counts[name]} stored pictures are named {name!r}, so {str(path)!r} "
                        "could be of any. Sort the queries into subfolders, one for each class."
                    )
                labels[path] = of_name[name]
                break
        return labels


def _subfolders(folder: Path, paths: list[Path]) -> Labels:
    return {path: path.relative_to(folder).parts[0] for path in paths if path.parent != folder}
