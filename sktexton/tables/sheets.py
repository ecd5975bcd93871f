"""Turns a CSV, a workbook or a data frame into rows of text."""

import csv
import datetime
import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

from .values import TrueNumber

MAX_BYTES = 256 * 2**20  # Of a file, and of a workbook as it is unpacked.
MAX_CELLS = 20_000_000  # From a sheet's first cell to its last, the empty ones too.
N_SAMPLED = 2000  # The rows that tell the delimiter.
ZIP, COMPOUND_FILE = b"PK\3\4", b"\xd0\xcf\x11\xe0"
FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?r="([A-Z]+)(\d+)"[^>/]*>')
# Windows-1252 reads almost any bytes. No language that uses it has so many accents in a row.
OTHER_ALPHABET = re.compile(r"[^\W\x00-\x7f]{4}")


class Row(NamedTuple):
    line: int
    cells: list[str]
    n_written: int  # Its cells, before blank ones were added.


Sheet = list[Row]  # All have the same number of cells, and none is blank.


def sheets_in(file: Path) -> Iterator[Sheet]:
    if file.stat().st_size > MAX_BYTES or not file.is_file():
        raise ValueError(f"it is not a file of up to {MAX_BYTES // 2**20} MB")
    data = file.read_bytes()
    if data.startswith((ZIP, COMPOUND_FILE)):
        yield from _workbook(data)
    else:
        yield _csv(_decoded(data))


def sheet_of_frame(frame: Any) -> Sheet:
    """An index that has a name, or is of text, is a column like any other."""
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.apply(lambda c: c.astype(str).astype(float) if c.dtype == "float32" else c)
    values = frame.astype(object).where(frame.notna(), "").to_numpy()
    return _sheet(enumerate([frame.columns, *values], 1))


def _decoded(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))  # UTF-8, 16 or 32, by its first bytes.
    except UnicodeDecodeError:
        text = data.decode("windows-1252", "replace")
    if "\N{REPLACEMENT CHARACTER}" in text or OTHER_ALPHABET.search(text):
        raise ValueError(
            "its encoding is neither UTF-8 nor Windows-1252; give the workbook itself (.xlsx, "
            ".xls or .ods), or save it as CSV UTF-8"
        )
    return text


def _csv(text: str) -> Sheet:
    """The delimiter is the one that cuts the most rows into the same number of cells."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # A description can be long.
    text = text.replace("\0", "")

    def rows(delimiter: str) -> Iterator[tuple[int, list[str]]]:
        lines = io.StringIO(text, newline=None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        return ((reader.line_num, cells) for cells in reader)

    def merit(delimiter: str) -> float:
        widths = [len(cells) for _, cells in islice(rows(delimiter), N_SAMPLED) if cells]
        counts = Counter(width for width in widths if width > 1)
        return max(counts.values(), default=0) + counts.total()

    return _sheet(rows(max("\t;,|", key=merit)))


def _workbook(data: bytes) -> Iterator[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if data.startswith(ZIP):
            _check_unpacked(zipfile.ZipFile(io.BytesIO(data)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for each in book.sheets_metadata:
            if each.visible == SheetVisibleEnum.Visible:
                sheet = book.get_sheet_by_name(each.name)
                _check_cells(sheet.total_height * sheet.total_width)
                yield _sheet(enumerate(sheet.to_python(skip_empty_area=False), 1))
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise ValueError(f"it is a damaged or protected workbook, or none ({error})") from None


def _check_unpacked(archive: zipfile.ZipFile) -> None:
    """The reader sets memory aside for every cell up to the last, before it can be asked."""
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise ValueError(f"it unpacks to over {MAX_BYTES // 2**20} MB")
    for name in archive.namelist():
        if name == "content.xml":
            _check_repeats(archive.open(name))
        elif "worksheets/" in name:
            n_rows, letters = 0, b""
            for cell in FILLED_CELL.finditer(archive.read(name)):
                n_rows = max(n_rows, int(cell[2]))
                letters = max(letters, cell[1], key=lambda each: (len(each), each))
            _check_cells(n_rows * sum(26**i * (c - 64) for i, c in enumerate(letters[::-1])))


def _check_repeats(content: IO[bytes]) -> None:
    """OpenDocument writes equal rows and cells once, with a count, so a tiny file can be vast."""
    row = width = n_bytes = 0
    for _, element in ElementTree.iterparse(content):
        if element.tag.endswith("}table"):
            row = width = 0
        elif element.tag.endswith("}table-row"):
            row, column, is_filled = row + _repeats(element), 0, False
            for cell in element:
                column += _repeats(cell)
                if any(key.endswith("value-type") for key in cell.attrib):
                    width, is_filled = max(width, column), True
                    n_bytes += _repeats(element) * _repeats(cell) * sum(map(len, cell.itertext()))
            _check_cells(row * width * is_filled)
            if n_bytes > MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES // 2**20} MB")
            element.clear()


def _repeats(element: ElementTree.Element) -> int:
    return next((int(n) for key, n in element.items() if key.endswith("-repeated")), 1)


def _check_cells(n_cells: int) -> None:
    if n_cells > MAX_CELLS:
        raise ValueError(f"a sheet spans over {MAX_CELLS:,} cells; clear any that lie far out")


def _sheet(numbered: Iterable[tuple[int, Any]]) -> Sheet:
    rows = [Row(line, list(map(_text, cells)), len(cells)) for line, cells in numbered]
    rows = [row for row in rows if any(row.cells)]
    width = max((row.n_written for row in rows), default=0)
    _check_cells(sum(width - row.n_written for row in rows))
    for row in rows:
        row.cells.extend([""] * (width - row.n_written))
    return rows


def _text(cell: Any) -> str:
    """Write a workbook's number or date as its spreadsheet shows it, with all its digits."""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else TrueNumber(f"{cell:.15g}")
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell).strip()
