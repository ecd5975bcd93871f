"""Reads a table of file names and labels, as people and spreadsheets save one."""

import csv
import io
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import charset_normalizer

from ..images import is_image_name

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Among more, a guess from a few names is often wrong.
LABEL_HEADINGS = {"label", "class", "category"}
NO_LABEL = {"", "-", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
Row = tuple[int, list[str]]  # A line's number, and its cells.


def read_labels(
    file: Path, folder: Path, names: Iterable[str], heading: str | None = None
) -> tuple[dict[str, str], list[str]]:
    """Return the label of each named image that has one, and the listed images that are not there.

    The columns are told by what they hold, so their order, their headings and any title are free.
    """
    text = str(charset_normalizer.from_path(file, cp_isolation=ENCODINGS).best() or "")
    find = _Finder(folder, names)
    try:
        rows, paths = _name_column(text.replace("\0", ""), find)
        listed = [row for row in rows if find(row[1][paths]) or _is_file_name(row[1][paths])]
        above = [cells for line, cells in rows if line < listed[0][0] and sum(map(bool, cells)) > 1]
        column = _label_column(listed, paths, above[-1] if above else None, heading)
        labels = _labels([(line, cells[paths], cells[column]) for line, cells in listed], find)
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


def _name_column(text: str, find: _Finder) -> tuple[list[Row], int]:
    """Return the rows, and the column that names most images. Row numbers can name some too."""

    def merit(rows: list[Row], column: int) -> tuple[bool, int]:
        cells = [row[1][column] for row in rows if find(row[1][column])]
        return any(map(_is_file_name, cells)), len(set(map(find, cells)))

    tables = [_rows(text, delimiter) for delimiter in ",;\t|"]
    columns = [(rows, i) for rows in tables for i in range(len(rows[0][1]) if rows else 0)]
    merits = [merit(*column) for column in columns]
    best = max(merits, default=(False, 0))
    if not best[1]:
        raise ValueError(
            "it names no image of the folder; save it as CSV UTF-8, with paths from there"
        )
    rows, column = columns[merits.index(best)]
    rivals = (
        i for (table, i), m in zip(columns, merits, strict=True) if table is rows and m == best
    )
    if any(find(cells[i]) != find(cells[column]) for i in rivals for _, cells in rows):
        raise ValueError("two columns could be the files; keep one, or add the files' extensions")
    return rows, column


def _labels(rows: list[tuple[int, str, str]], find: _Finder) -> dict[str, str]:
    labels: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for line, name, cell in rows:
        found, label = find(name), " ".join(cell.split())
        if "\n" in cell:
            raise ValueError(f"line {line}: a label runs over lines; is a quote left open?")
        if len(found) > 1:
            raise ValueError(f"line {line}: {name!r} could be {found[0]!r} or {found[1]!r}")
        if found and label not in NO_LABEL:
            # "Silk" is "silk" and 1.0 is 1, but the letter "A" is not "a".
            key = re.sub(r"\.0*$", "", _plain(label)) if label[1:] else label
            label = spellings.setdefault(key, label)
            if labels.setdefault(found[0], label) != label:
                raise ValueError(f"line {line}: {name!r} is already {labels[found[0]]!r}")
    return labels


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
    firsts = {cells[0] for _, cells in rows}
    if filled[1:] and paths and len(firsts) == len(rows) and all(map(str.isdigit, firsts)):
        filled.remove(0)  # pandas and R put row numbers first.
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


def _is_file_name(cell: str) -> bool:
    return is_image_name(cell.replace("\\", "/").rpartition("/")[2])
