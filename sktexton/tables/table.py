"""Finds a sheet's headings, and the columns that name pictures, and links its rows to them."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from .links import Finder, Link, references_in
from .sheets import Row, Sheet, sheets_in
from .values import plain

FILE_HEADINGS = {"file", "filename", "file name", "image", "path", "photo", "picture"}
ABOUT_PICTURES = re.compile("im[a]?g|photo|foto|pic|bild|file|thumb|gallery|media", re.IGNORECASE)
ABOUT_OTHERS = re.compile("relat|similar|sell|see also|recommend", re.IGNORECASE)
BARE_NUMBER = re.compile(r"\d+(\.0+)?")
RIVAL_SHARE = 0.6  # A column of codes that names this share as many pictures may be the one meant.
MAX_TITLE_ROWS = 100
NO_PICTURE = "it names no image of the folder; give their paths from there, or their codes"


class Table:
    """The rows below any title and headings.

    Attributes
    ----------
    headings : list of str, or None if it has none.
    columns : the positions of those that name the pictures.
    names_files : whether they do so by file names, and not by codes or subfolders.
    notes : what its user should know.
    """

    def __init__(self, sheet: Sheet, finder: Finder, file_column: str | None) -> None:
        self._links = cache(finder.links)
        self.notes: list[str] = []
        self.headings: list[str] | None = None
        self.rows, self.n_columns = sheet, 0
        self._find_headings(file_column)
        self.columns = self._picture_columns(file_column)
        self.names_files = any(
            references_in(row.cells[i]) for row in self.rows for i in self.columns
        )
        if self.headings:
            self._check_cells()
            self._leave_out_short_rows()
        self._sources = self._closest_sources()

    def named(self, row: Row, column: int | None = None) -> list[str]:
        """Return the pictures that a row names, and its subfolders, with a last slash."""
        links = self._links_in(row, self.columns if column is None else [column])
        found = (link.name for link in links if link.source in self._sources[link.name])
        return list(dict.fromkeys(found))

    def absent(self) -> list[str]:
        """Return the names that are not in the folder. Among files, "Total" is no name."""
        cells = dict.fromkeys(row.cells[i] for row in self.rows for i in self.columns)
        names = (name for c in cells for name in (references_in(c) if self.names_files else [c]))
        return list(dict.fromkeys(name for name in names if name and not self._links(name)))

    def heading(self, column: int) -> str:
        return (
            repr(self.headings[column])
            if self.headings and self.headings[column]
            else f"number {column + 1}"
        )

    def _check_cells(self) -> None:
        """Refuse cells past the headings, and a cell that holds later rows."""
        for line, cells, _ in self.rows:
            if any(cells[self.n_columns :]):
                raise ValueError(f"line {line} has more cells than the headings; add quotes")
            for cell in (cell for cell in cells if "\n" in cell and not references_in(cell)):
                later = (re.split("[,;\t|]", text) for text in cell.splitlines()[1:])
                names = (each[self.columns[0]] for each in later if len(each) >= self.n_columns)
                if any(map(self._could_name, names)):
                    start = line - sum(cell.count("\n") for cell in cells)
                    raise ValueError(f"near line {start}, a quote is left open")

    def _could_name(self, cell: str) -> bool:
        try:
            return bool(self._links(cell))
        except ValueError:  # It could be either of two.
            return True

    def _links_in(self, row: Row, columns: list[int]) -> list[Link]:
        try:
            return [link for i in columns for link in self._links(row.cells[i])]
        except ValueError as error:
            raise ValueError(f"line {row.line}: {error}") from None

    def _find_headings(self, file_column: str | None) -> None:
        """They are the fullest row above the pictures, since a title has fewer cells."""

        def is_data(cells: list[str]) -> bool:
            # A heading can be a subfolder's name, and a title's year a picture's.
            words = [cell for cell in cells if not BARE_NUMBER.fullmatch(cell)]
            return any(map(references_in, words)) or self._could_name(cells[0])

        def merit(i: int) -> tuple[int, bool, bool]:
            """A note beside the table does not count, and a blank line may follow a title."""
            cells = [rows[i].cells[column] for column in used]
            is_joined = i + 1 < len(rows) and rows[i + 1].line == rows[i].line + 1
            return 1 + sum(map(bool, cells)), not any(map(BARE_NUMBER.fullmatch, cells)), is_joined

        rows, wanted = self.rows, {plain(file_column)} if file_column else FILE_HEADINGS
        first = next((i for i, row in enumerate(rows) if is_data(row.cells)), len(rows))
        by_column = enumerate(zip(*(row.cells for row in rows), strict=True))
        used = [i for i, cells in by_column if i and (cells[0] or sum(map(bool, cells)) > 1)]
        above = range(min(first, MAX_TITLE_ROWS))
        named = [i for i in above if wanted & {*map(plain, rows[i].cells)}]
        if rows and not first and not any(map(references_in, rows[0].cells)):
            named = [0] if wanted & {*map(plain, rows[0].cells)} else []
        top = max(named or [i for i in above if merit(i)[0] > 1], key=merit, default=None)
        if top is None:
            self.rows = rows[first if first < len(rows) else 0 :]
        else:
            self.headings = [" ".join(cell.split()) for cell in rows[top].cells]
            self.rows, self.n_columns = rows[top + 1 :], rows[top].n_written

    def _picture_columns(self, file_column: str | None) -> list[int]:
        """Go by the best evidence there is: file names, a heading, codes, or else bare numbers."""
        headings = list(map(plain, self.headings or []))
        if file_column is not None:
            if plain(file_column) not in headings:
                raise _NoPictures(f"it has no column {file_column!r}")
            return [headings.index(plain(file_column))]
        by_column = list(zip(*(row.cells for row in self.rows), strict=True))
        has_files = [i for i, cells in enumerate(by_column) if any(map(references_in, cells))]
        named = {i: set(filter(self._could_name, set(cells))) for i, cells in enumerate(by_column)}
        named = {i: cells for i, cells in named.items() if cells}
        if files := [i for i in has_files if any(map(references_in, named.get(i, ())))]:
            return self._without_doubt(files)
        if headed := [i for i in named if headings and headings[i] in FILE_HEADINGS]:
            return headed[:1]
        codes = [i for i, cells in named.items() if not all(map(BARE_NUMBER.fullmatch, cells))]
        most = max((len(named[i]) for i in codes), default=0)
        choices = [i for i in codes if len(named[i]) >= RIVAL_SHARE * most]
        if not choices and not has_files:
            choices = list(named)
        elif choices:  # One word that is also a name must not outweigh a column of numbered codes.
            choices += [i for i in named if RIVAL_SHARE * len(named[i]) > most]
        if not choices:
            raise _NoPictures(NO_PICTURE)
        for other in choices[1:]:
            if list(map(plain, by_column[other])) != list(map(plain, by_column[choices[0]])):
                raise self._doubt(choices[0], other)
        return choices[:1]

    def _without_doubt(self, columns: list[int]) -> list[int]:
        """A column of other rows' pictures, as of related products, is left out or refused."""

        def names_in(row: Row, column: int) -> set[str]:
            return {link.name for link in self._links_in(row, [column])}

        first, *others = columns
        main = {name for row in self.rows for name in names_in(row, first)}
        for i in list(others):
            heading = self.headings[i] if self.headings else ""
            if ABOUT_OTHERS.search(heading):
                others.remove(i)
            elif not ABOUT_PICTURES.search(heading) and any(
                main & (names_in(row, i) - names_in(row, first)) for row in self.rows
            ):
                raise self._doubt(first, i)
        return [first, *others]

    def _doubt(self, a: int, b: int) -> ValueError:
        return ValueError(
            f"two columns could be the files, {self.heading(a)} and {self.heading(b)}; name the "
            "right one with --file-column or file_column"
        )

    def _leave_out_short_rows(self) -> None:
        """Which cell is missing cannot be told, so any value could be under the wrong heading."""
        n_needed = max(
            (i + 1 for i, heading in enumerate(self.headings or []) if heading), default=0
        )
        for line, cells, n_written in self.rows:
            if n_written < n_needed and any(map(self._could_name, cells)):
                self.notes.append(
                    f"line {line} has too few cells, {n_written} of {n_needed}, and is left out"
                )
        self.rows = [row for row in self.rows if row.n_written >= n_needed]

    def _closest_sources(self) -> dict[str, set[str]]:
        """Return the paths and codes that lead to each picture, unless another does so better."""
        claims: dict[str, dict[str, float]] = defaultdict(dict)
        for row in self.rows:
            for name, source, closeness in self._links_in(row, self.columns):
                claims[name][source] = closeness
        sources = {}
        for name, found in claims.items():
            best = max(found.values())
            sources[name] = {source for source, closeness in found.items() if closeness == best}
            if best < float("inf") and len(sources[name]) > 1:
                a, b, *_ = sorted(sources[name])
                self.notes.append(f"{name!r} could be {a!r} or {b!r}, and is given neither's row")
                sources[name] = set()
        return sources


@contextmanager
def read_table(
    source: Path | Sheet, names: Iterable[str], file_column: str | None = None
) -> Iterator[Table]:
    """Open a table about some pictures. A ValueError within is given the file's name.

    Of a workbook, that is the first sheet that names any.
    """
    try:
        yield _first_table(
            sheets_in(source) if isinstance(source, Path) else [source], Finder(names), file_column
        )
    except (ValueError, csv.Error) as error:
        name = repr(str(source)) if isinstance(source, Path) else "the data frame"
        raise ValueError(f"Cannot use {name}: {error}.") from None


def _first_table(sheets: Iterable[Sheet], finder: Finder, file_column: str | None) -> Table:
    cause = NO_PICTURE
    for sheet in sheets:
        try:
            table = Table(sheet, finder, file_column)
        except _NoPictures as error:
            cause = str(error)
        else:
            if any(map(table.named, table.rows)) or table.notes:
                return table
    raise ValueError(cause)


class _NoPictures(ValueError):
    """This sheet is about something else."""
