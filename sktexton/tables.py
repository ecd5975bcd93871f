"""Reads a user's table of pictures, as people and spreadsheets save one."""

import csv
import io
import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from .images import is_image_name

T = TypeVar("T")
MAX_BYTES = 256 * 2**20
N_SAMPLED = 2000  # The rows that tell the delimiter and the column of names.
FILE_HEADINGS = {"file", "filename", "file name", "image", "path", "photo", "picture"}
RIVAL_SHARE = 0.6  # Another column that names this share as many pictures may be the one meant.
BLANKS = {"", "-", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}


class Row(NamedTuple):
    line: int
    cells: list[str]
    n_written: int  # Its cells, before blank ones were added.


@dataclass
class Table:
    """The rows below any title and headings. All have the same number of cells."""

    headings: list[str] | None
    rows: list[Row]
    name_column: int
    find: Callable[[str], tuple[str, ...]]
    n_columns: int = 0  # In the row of headings, blank ones too.

    @cached_property
    def names_files(self) -> bool:
        """Tell whether the names have extensions. If not, they may be codes, or subfolders."""
        return any(_is_file_name(row.cells[self.name_column]) for row in self.rows[:N_SAMPLED])

    def named(self, row: Row) -> str | None:
        """Return the picture that a row names, or its subfolder with a last slash."""
        cell = row.cells[self.name_column]
        found = self.find(cell)
        if len(found) > 1:
            raise ValueError(f"line {row.line}: {cell!r} could be {found[0]!r} or {found[1]!r}")
        return found[0] if found else None

    def absent(self) -> list[str]:
        """Return the names that are not in the folder. Among files, "Total" is no name."""
        cells = (row.cells[self.name_column] for row in self.rows)
        lost = (cell for cell in cells if cell and not self.find(cell))
        return [cell for cell in lost if _is_file_name(cell) or not self.names_files]

    def check_widths(self) -> None:
        """Refuse cells past the headings, which come from a delimiter inside a cell."""
        for line, cells, _ in self.rows:
            if any(cells[self.n_columns :]):
                raise ValueError(f"line {line} has more cells than the headings; add quotes")

    def check_quotes(self) -> None:
        """Refuse a cell that holds later rows. One with a few lines of text is fine."""
        for line, cells, _ in self.rows:
            for rest in (cell.partition("\n")[2] for cell in cells if "\n" in cell):
                later = (re.split("[,;\t|]", text) for text in rest.splitlines())
                names = (each[self.name_column] for each in later if len(each) >= self.n_columns)
                if any(map(self.find, names)):
                    start = line - sum(cell.count("\n") for cell in cells)
                    raise ValueError(f"near line {start}, a quote is left open")


@contextmanager
def read_table(file: Path, folder: Path, names: Iterable[str]) -> Iterator[Table]:
    """Open a CSV about a folder's pictures. A ValueError within is given the file's name.

    The column of names is told by what it holds, so the columns' order and any title are free.
    """
    from bs4 import UnicodeDammit  # Slow to load, and most searches have no table.

    try:
        if file.stat().st_size > MAX_BYTES or not file.is_file():
            raise ValueError(f"it is not a file of up to {MAX_BYTES // 2**20} MB")
        data = file.read_bytes()
        if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise ValueError("it is a workbook; save it as CSV UTF-8")
        text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
        yield _parse(text.replace("\0", ""), _Finder(folder, names))
    except (ValueError, csv.Error) as error:
        raise ValueError(f"Cannot use {str(file)!r}: {error}.") from None


def read_attributes(
    file: Path, folder: Path, names: list[str]
) -> tuple[list[str], dict[str, dict[str, str]], list[str]]:
    """Return the headings, the cells of each picture that has a row, and the names not found.

    A picture has the cells of its subfolders' rows too, unless a nearer row fills the same column.
    """
    with read_table(file, folder, names) as table:
        if table.headings is None:
            raise ValueError("its first row must be the columns' headings")
        table.check_widths()
        table.check_quotes()
        columns = {
            i: " ".join(heading.split()) for i, heading in enumerate(table.headings) if heading
        }
        if table.names_files:
            columns.pop(table.name_column, None)
        for heading, n_columns in Counter(map(plain, columns.values())).items():
            if n_columns > 1:
                raise ValueError(f"{n_columns} columns have the one heading {heading!r}")
        by_name: dict[str, dict[str, str]] = {}
        for row in table.rows:
            if name := table.named(row):
                cells = {heading: row.cells[i] for i, heading in columns.items() if row.cells[i]}
                if (known := by_name.setdefault(name, cells)) is not cells:
                    _merge(known, cells, f"line {row.line}: {name!r}")
    attributes = {
        name: {heading: cell for cells in rows for heading, cell in cells.items()}
        for name, rows in spread(by_name, names)
    }
    return list(columns.values()), attributes, table.absent()


def spread(by_name: dict[str, T], names: list[str]) -> Iterator[tuple[str, list[T]]]:
    """Yield each picture that has any values: those of its subfolders, and then its own."""
    has_subfolders = any(name.endswith("/") for name in by_name)
    for name in names:
        sources = [*_subfolders(name), name] if has_subfolders else [name]
        if values := [by_name[source] for source in sources if source in by_name]:
            yield name, values


def plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def value_key(text: str) -> str:
    """Return what tells values apart. "Silk" is "silk" and 1.0 is 1, but "A" is not "a"."""
    text = " ".join(text.split())
    return re.sub(r"\.0*$", "", plain(text)) if text[1:] else text


def _merge(known: dict[str, str], cells: dict[str, str], place: str) -> None:
    for heading, cell in cells.items():
        if value_key(known.setdefault(heading, cell)) != value_key(cell):
            raise ValueError(f"{place} already has the {heading} {known[heading]!r}")


class _Finder:
    """Gives the pictures or subfolders that a cell may mean, by a path or the end of one."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self.names = set(names)
        self.top = plain(Path(os.path.abspath(folder)).name)

    @cached_property
    def by_last_part(self) -> dict[str, list[str]]:
        subfolders = {above for name in self.names for above in _subfolders(name)}
        found = defaultdict(list)
        for name in [*sorted(self.names), *sorted(subfolders)]:
            found[_stem(plain(name.rstrip("/").rpartition("/")[2]))].append(name)
        return found

    def __call__(self, cell: str) -> tuple[str, ...]:
        if cell in self.names:
            return (cell,)
        path = posixpath.normpath(cell.replace("\\", "/"))
        if path in self.names:
            return (path,)
        path = plain(path)
        candidates = self.by_last_part.get(_stem(path.rpartition("/")[2]), [])
        within = f"/{path}".partition(f"/{self.top}/")[2]  # It may start above the folder.
        # A spreadsheet saves 098 as 98, and pandas as 98.0.
        for spell in (plain, _without_zeros) if candidates else ():
            spelt = [(name, spell(form)) for name in candidates for form in _forms(name)]
            whole, inner = spell(f"/{path}"), spell(f"/{within}")
            for found in (
                [name for name, form in spelt if form == whole],
                [name for name, form in spelt if form == inner],
                [name for name, form in spelt if form.endswith(whole)],
            ):
                if found:
                    return tuple(dict.fromkeys(found))
        return ()


def _forms(name: str) -> set[str]:
    """Return a name from the top of the folder, and a file's also without its extension."""
    path = f"/{plain(name)}"
    return {path.rstrip("/")} if name.endswith("/") else {path, posixpath.splitext(path)[0]}


def _stem(part: str) -> str:
    return _without_zeros("/" + (posixpath.splitext(part)[0] if is_image_name(part) else part))


def _without_zeros(path: str) -> str:
    return re.sub(r"/0*(\d+)(\.0+)?$", r"/\1", path)


def _subfolders(name: str) -> list[str]:
    return [name[: slash.end()] for slash in re.finditer("/", name)]


def _parse(text: str, find: _Finder) -> Table:
    delimiter, column = _name_column(text, find)
    rows = _padded(_rows(text, delimiter))
    names = (cells[column] for _, cells, _ in rows)
    first = next(i for i, name in enumerate(names) if find(name) or _is_file_name(name))
    # Titles have fewer cells than the headings, and rows without a picture come after them.
    widths = [1 + sum(map(bool, cells[1:])) for _, cells, _ in rows[:first]]
    if max(widths, default=0) < 2:
        return Table(None, rows[first:], column, find)
    fullest = [i for i, width in enumerate(widths) if width == max(widths)]
    top = fullest[-1 if _is_file_name(rows[first].cells[column]) else 0]
    top = next((i for i in range(first) if plain(rows[i].cells[column]) in FILE_HEADINGS), top)
    return Table(rows[top].cells, rows[top + 1 :], column, find, rows[top].n_written)


def _name_column(text: str, find: _Finder, n_rows: int | None = N_SAMPLED) -> tuple[str, int]:
    """Return the delimiter, and the column that names most. Row numbers can name some too."""
    columns: dict[tuple[str, int], list[tuple[str, ...]]] = {}
    merits = {}
    for delimiter in ",;\t|":
        try:
            rows = _padded(islice(_rows(text, delimiter), n_rows))
        except csv.Error:
            continue
        for i, cells in enumerate(zip(*(row.cells for row in rows), strict=True)):
            found = columns[delimiter, i] = list(map(find, cells))
            are_files = any(_is_file_name(c) for c, f in zip(cells, found, strict=True) if f)
            is_headed = not FILE_HEADINGS.isdisjoint(map(plain, cells[:20]))
            if n_named := len(set(found) - {()}):
                merits[delimiter, i] = is_headed, are_files, n_named
    if not merits and n_rows and text.count("\n") > n_rows:  # Few of its rows may have a picture.
        return _name_column(text, find, None)
    if not merits:
        raise ValueError(
            "it names no image of the folder; save it as CSV UTF-8, with paths from there"
        )
    best = max(merits, key=merits.__getitem__)
    least = *merits[best][:2], RIVAL_SHARE * merits[best][2]
    rivals = (key for key in merits if key[0] == best[0] and merits[key] >= least)
    if any(columns[key] != columns[best] for key in rivals):
        raise ValueError("two columns could be the files; give the right one the heading 'file'")
    return best


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = (Row(reader.line_num, [cell.strip() for cell in cells], len(cells)) for cells in reader)
    return (row for row in rows if any(row.cells))


def _padded(found: Iterable[Row]) -> list[Row]:
    rows = list(found)
    width = max((len(row.cells) for row in rows), default=0)
    for row in rows:
        row.cells.extend([""] * (width - len(row.cells)))
    return rows


def _is_file_name(cell: str) -> bool:
    return is_image_name(cell.replace("\\", "/").rpartition("/")[2])
