"""Reads a table of file names and labels, as people and spreadsheets save one."""

import csv
import io
import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import charset_normalizer

from ..images import is_image_name

LABEL_HEADINGS = {"label", "labels", "class", "category", "target", "type", "kind"}
NO_LABEL = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null"}
Row = tuple[int, list[str]]  # A line's number, and its cells.


def read_labels(
    file: Path, folder: Path, names: Iterable[str], heading: str | None = None
) -> tuple[dict[str, str], list[str]]:
    """Return the label of each named image that has one, and the listed images that are not there.

    The columns are told by what they hold, so their order, their headings and any title are free.
    """
    text = str(charset_normalizer.from_path(file).best() or "").replace("\0", "")
    find = _Finder(folder, names)
    tables = [_rows(text, delimiter) for delimiter in ",;\t|"]
    columns = [(rows, i) for rows in tables for i in range(len(rows[0][1]) if rows else 0)]
    n_named = [len({find(cells[i]) for _, cells in rows} - {()}) for rows, i in columns]
    if not any(n_named):
        raise ValueError(f"{str(file)!r} is not a CSV that names any image in {str(folder)!r}.")
    rows, paths = columns[n_named.index(max(n_named))]

    listed = [row for row in rows if find(row[1][paths]) or is_image_name(_last(row[1][paths]))]
    above = [cells for line, cells in rows if line < listed[0][0] and sum(map(bool, cells)) > 1]
    labels: dict[str, str] = {}
    spellings: dict[str, str] = {}
    try:
        column = _label_column(listed, paths, above[-1] if above else None, heading)
        for line, cells in listed:
            found, label = find(cells[paths]), " ".join(cells[column].split())
            if len(found) > 1:
                raise ValueError(
                    f"line {line}: {cells[paths]!r} could be {found[0]!r} or {found[1]!r}"
                )
            if found and _plain(label) not in NO_LABEL:
                # "Silk" is "silk", but the letter "A" is not "a".
                label = spellings.setdefault(
                    _plain(label).rstrip(".") if label[1:] else label, label
                )
                if labels.setdefault(found[0], label) != label:
                    raise ValueError(
                        f"line {line}: {cells[paths]!r} is already {labels[found[0]]!r}"
                    )
    except ValueError as error:
        raise ValueError(f"Cannot use {str(file)!r}: {error}.") from None
    return labels, [cells[paths] for _, cells in listed if not find(cells[paths])]


class _Finder:
    """Gives the images that a cell may mean: by its path, or the end of it, in any spelling."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self.names, self.by_ending = set(names), defaultdict(list)
        self.top = _plain(Path(os.path.abspath(folder)).name)
        for name in sorted(self.names):
            parts = ["", *_plain(name).split("/")]  # A whole path starts with a slash.
            for ending in ("/".join(parts[start:]) for start in range(len(parts))):
                for key in {ending, posixpath.splitext(ending)[0]}:
                    self.by_ending[key].append(name)

    def __call__(self, cell: str) -> tuple[str, ...]:
        path = posixpath.normpath(cell.replace("\\", "/"))
        if path in self.names:
            return (path,)
        path = _plain(path)
        within = f"/{path}".partition(f"/{self.top}/")[2]  # It may start above the folder.
        keys = (key for key in (f"/{path}", f"/{within}", path) if key in self.by_ending)
        return tuple(self.by_ending.get(next(keys, ""), ()))


def _rows(text: str, delimiter: str) -> list[Row]:
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error:
        return []
    width = max((len(cells) for _, cells in rows), default=0)
    return [(line, cells + [""] * (width - len(cells))) for line, cells in rows if any(cells)]


def _label_column(rows: list[Row], paths: int, header: list[str] | None, wanted: str | None) -> int:
    filled = [i for i in range(len(rows[0][1])) if i != paths and any(row[1][i] for row in rows)]
    if not filled:
        raise ValueError("it has no column of labels")
    headings = [_plain(cell) for cell in header or [""] * len(rows[0][1])]
    last = max((i for i, heading in enumerate(headings) if heading), default=len(headings))
    for line, cells in rows:
        if any(cells[last + 1 :]) and len(filled) > 1:
            raise ValueError(f"line {line} has more cells than the headings; quote its label")
    named = [i for i in filled if headings[i] in ({_plain(wanted)} if wanted else LABEL_HEADINGS)]
    if len(named) == 1 or (len(filled) == 1 and not wanted):
        return (named or filled)[0]
    choices = ", ".join(repr(header[i]) for i in filled) if header else "it has no headings"
    raise ValueError(f"name the column of labels with --label-column ({choices})")


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _last(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
