"""Gives each picture the rows of a table that are about it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple, TypeVar

from .links import subfolders_of
from .sheets import Sheet
from .shops import Cells, Entry, products_in
from .table import Table, read_table
from .values import is_damaged, plain

T = TypeVar("T")
MAX_ROWS = 10_000  # Of one picture, when its own rows are paired with those of its subfolders.


class Linked(NamedTuple):
    headings: list[str]
    rows: dict[str, list[Cells]]  # Of each picture that has any.
    absent: list[str]  # The names that are not in the folder.
    notes: list[str]


def read_attributes(source: Path | Sheet, names: list[str], file_column: str | None) -> Linked:
    """A picture has the cells of its subfolders' rows too, unless a nearer row fills a column."""
    with read_table(source, names, file_column) as table:
        headings = _headings(table)
        by_name: dict[str, list[Cells]] = defaultdict(list)
        for entry in products_in(table, headings):
            for name, cells in _rows_of(entry):
                by_name[name].append(cells)
        rows = {name: _combined(name, levels) for name, levels in spread(by_name, names)}
        used = ", ".join(map(table.heading, table.columns))
        notes = [f"its pictures are named in the column{'s' * (len(table.columns) > 1)} {used}"]
        notes += [*table.notes, *_damaged(table, headings)]
        found = (heading for each in by_name.values() for cells in each for heading in cells)
        return Linked(
            list(dict.fromkeys([*headings.values(), *found])), rows, table.absent(), notes
        )


def spread(by_name: dict[str, T], names: list[str]) -> Iterator[tuple[str, list[T]]]:
    """Yield each picture that has any values: those of its subfolders, and then its own."""
    for name in names:
        if values := [by_name[each] for each in [*subfolders_of(name), name] if each in by_name]:
            yield name, values


def _headings(table: Table) -> dict[int, str]:
    """Return those of the attributes. A code is one too, but a file's name is not."""
    if table.headings is None:
        raise ValueError("its first row must be the columns' headings")
    left_out = table.columns if table.names_files else []
    headings = {i: text for i, text in enumerate(table.headings) if text and i not in left_out}
    for heading, n_columns in Counter(map(plain, headings.values())).items():
        if n_columns > 1:
            raise ValueError(f"{n_columns} columns have the one heading {heading!r}")
    return headings


def _rows_of(entry: Entry) -> Iterator[tuple[str, Cells]]:
    """A product's picture is each variant's too, unless it shows some that have their own."""
    shown = {name for variant in entry.variants for name in variant.names}
    for name in dict.fromkeys(entry.names):
        if entry.cells or not entry.variants:
            yield name, entry.cells
    for variant in entry.variants:
        shared = (name for name in entry.names if not (variant.names and name in shown))
        for name in dict.fromkeys([*variant.names, *shared]):
            yield name, variant.cells


def _combined(name: str, levels: list[list[Cells]]) -> list[Cells]:
    if len(levels) == 1:
        return levels[0]
    rows = []
    for parts in product(*levels):
        rows.append({heading: cell for cells in parts for heading, cell in cells.items()})
        if len(rows) > MAX_ROWS:
            raise ValueError(f"{name!r} and its subfolders have over {MAX_ROWS:,} rows together")
    return rows


def _damaged(table: Table, headings: dict[int, str]) -> Iterator[str]:
    for i, heading in headings.items():
        if rows := [row for row in table.rows if is_damaged(row.cells[i])]:
            yield (
                f"{len(rows):,} of {heading!r} are damaged, first {rows[0].cells[i]!r} on line "
                f"{rows[0].line}: a spreadsheet has rounded them. Give the workbook itself"
            )
