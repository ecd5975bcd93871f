"""Finds what a sheet has to do with a folder. In doubt, it refuses.

`Finder` tells which of the folder's pictures a cell means, and downloads nothing. `Layout` uses it
to find the sheet's headings, and the columns that name the pictures.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import unquote

from ..images import is_image_name
from .sheets import Row
from .values import is_blank, plain, quoted

# ---- From a cell to its pictures -----------------------------------------------------------------

ADDRESS = re.compile(r"([a-z][a-z0-9+]*:)?[/\\]", re.IGNORECASE)  # A URL, or an absolute path.
# A shop's own folders say nothing of a picture. Magento's are the first two letters of its name.
AT_A_SHOP = re.compile(r"(https?:)?//|/./[^/]/[^/]+$", re.IGNORECASE)
# In a list, a separator follows an extension and any query string. A name itself may hold one.
SEPARATOR = re.compile(r"(\.[a-z0-9]{2,4}(?:\?[^\s,;|]*)?)(?:\s*[,;|\n]\s*|\s+(?=https?:))", re.I)
# These are replaced through functions, since Python 3.11 looks a template up again at each call.
QUERY_STRING = re.compile(r"(\.\w+)[?#].*")
PADDED_NUMBER = re.compile(r"(^|/)0*(\d+)(\.0+)?$")
NUMBERED = re.compile(r"(_\d+|-\d\d?| \(\d+\))$")  # The second picture of S1 may be S1_2.
MAX_LIST = 20_000  # A longer cell is a description.


class Link(NamedTuple):
    name: str  # Of a picture, or of a subfolder with a last slash.
    source: str  # The path or code that leads to it.
    # How many parts of that path agree with it, or infinity for all. A closer link overrules.
    closeness: float
    is_at_a_shop: bool = False  # Its folders are then the shop's own.


def references_in(cell: str) -> list[str]:
    """Return the file names, paths or addresses of pictures, if that is all that a cell holds."""
    if "." not in cell or len(cell) > MAX_LIST or "</" in cell:
        return []
    parts = [part for part in SEPARATOR.sub(lambda end: end[1] + "\0", cell).split("\0") if part]
    is_picture = [is_image_name(_last_part(_path_of(part))) for part in parts]
    # A shop may list a video among a product's pictures.
    is_list = all(ok or ADDRESS.match(part) for ok, part in zip(is_picture, parts, strict=True))
    return [part for ok, part in zip(is_picture, parts, strict=True) if ok and is_list]


def subfolders_of(name: str) -> list[str]:
    return list(accumulate(folder + "/" for folder in name.split("/")[:-1]))


class Finder:
    """Looks cells up among the names of a folder's pictures, each in constant time.

    ``folder_name`` is the last part of the folder's own path, if it is known.
    """

    def __init__(self, names: Iterable[str], folder_name: str = "") -> None:
        self.names, self._folder_name = set(names), folder_name
        self._found: dict[str, list[Link]] = {}
        # Each is keyed by every end of a path, and holds the names that end so.
        self._files: dict[str, list[str]] = defaultdict(list)
        self._codes: dict[str, list[str]] = defaultdict(list)
        self._numbers: dict[str, list[str]] = defaultdict(list)
        self._numbered: dict[str, list[str]] = defaultdict(list)
        folders = {above for name in self.names for above in subfolders_of(name)}
        for name in sorted(self.names | folders):
            for end in _ends(plain(name).rstrip("/")):
                stem = end if name in folders else posixpath.splitext(end)[0]
                self._codes[stem].append(name)
                self._numbers[_without_zeros(stem)].append(name)
                if name not in folders:
                    self._files[end].append(name)
                    if NUMBERED.search(stem):
                        self._numbered[NUMBERED.sub("", stem)].append(name)

    def links(self, cell: str) -> list[Link]:
        """A ValueError names two pictures that it could be."""
        if cell not in self._found:
            self._found[cell] = self._look_up(cell)
        return self._found[cell]

    def links_in(self, row: Row, columns: list[int]) -> list[Link]:
        try:
            return [link for i in columns for link in self.links(row.cells[i])]
        except ValueError as error:
            raise ValueError(f"line {row.line}: {error}") from None

    def could_name(self, cell: str) -> bool:
        """This is asked of every cell of a table, so the answer is not kept."""
        try:
            return bool(self._look_up(cell))
        except ValueError:  # It could be either of two.
            return True

    def into_other_folders(self, links: Iterable[Link]) -> tuple[set[Link], set[Link]]:
        """Return the links whose path has another folder than its picture, as two sets.

        Those of the first are surely wrong, since the table's other paths have the right folders.
        Those of the second may lead to pictures that were moved or downloaded.
        """
        folders = {
            link: (_parent(link.source), _parent(self.path_of(link.name)))
            for link in links
            if "/" in link.source.rstrip("/")
        }
        agreed = {stated for stated, actual in folders.values() if stated == actual}
        differing = {link for link, (stated, actual) in folders.items() if stated != actual}
        wrong = {link for link in differing if agreed.intersection(folders[link])}
        return wrong, {link for link in differing - wrong if folders[link][1]}

    def path_of(self, name: str) -> str:
        """Return a picture's name with that of the folder before it, if that is known."""
        return posixpath.join(self._folder_name, name)

    def _look_up(self, cell: str) -> list[Link]:
        if cell in self.names:
            return [Link(cell, cell, float("inf"))]
        if references := references_in(cell):
            return [link for reference in references for link in self._by_path(reference)]
        return self._by_code(cell) if cell else []

    def _by_path(self, reference: str) -> list[Link]:
        for path in dict.fromkeys([_path_of(reference), unquote(_path_of(reference))]):
            if path in self.names:
                return [Link(path, path, float("inf"))]
            whole, is_at_a_shop = plain(path), bool(AT_A_SHOP.match(reference))
            for end in _ends(whole):
                found = self._files.get(end, [])
                # "blue/1.jpg" is not "red/1.jpg", though a shop's address may have any folders.
                if end != whole and not is_at_a_shop:
                    found = [name for name in found if plain(name) == end]
                if found:
                    closeness = float("inf") if end == whole else end.count("/") + 1
                    found = _one_place(found, end)
                    _refuse_two(reference, found)
                    return [Link(found[0], whole, closeness, is_at_a_shop)]
        return []

    def _by_code(self, cell: str) -> list[Link]:
        code = plain(_path_of(cell))
        exact = self._codes.get(code) or self._numbers.get(_without_zeros(code), [])
        exact = _one_place(exact, code)
        _refuse_two(
            cell, list({posixpath.splitext(name.rstrip("/"))[0]: name for name in exact}.values())
        )
        further = self._numbered.get(code, [])
        _refuse_two(cell, list({posixpath.dirname(name): name for name in further}.values()))
        return [
            *(Link(name, code, float("inf") if code in self._codes else 1) for name in exact),
            *(Link(name, code, 0) for name in further),
        ]


def _one_place(found: list[str], end: str) -> list[str]:
    """Prefer the names that a path gives from the top of the folder."""
    return [name for name in found if name.rstrip("/").count("/") == end.count("/")] or found


def _refuse_two(cell: str, names: list[str]) -> None:
    if names[1:]:
        raise ValueError(f"{cell!r} could be {names[0]!r} or {names[1]!r}")


def _path_of(reference: str) -> str:
    path = QUERY_STRING.sub(lambda found: found[1], reference.strip()).replace("\\", "/")
    return posixpath.normpath(path).lstrip("/")


def _last_part(path: str) -> str:
    return path.rpartition("/")[2]


def _parent(path: str) -> str:
    return plain(_last_part(path.rstrip("/").rpartition("/")[0]))


def _ends(path: str) -> list[str]:
    """Return a path, and then ever shorter ends of it."""
    ends = [path]
    while "/" in ends[-1]:
        ends.append(ends[-1].partition("/")[2])
    return ends


def _without_zeros(code: str) -> str:
    """A spreadsheet saves 098 as 98, and pandas as 98.0."""
    return PADDED_NUMBER.sub(lambda found: found[1] + found[2], code)


# ---- The headings, and the columns of pictures ---------------------------------------------------

PICTURE = r"(file|image|img|path|photo|picture|pic|foto|bild|datei|fichier|imagen|folder)s?"
OF_PICTURES = re.compile(rf"{PICTURE}([ _-]?({PICTURE}|name|id|no|nr|number|#))?[.:]?")
OF_CODES = re.compile(
    r"(variant )?(sku|ean|gtin|upc|isbn|barcode|article|artikel)([ _-]?(no|nr|number|nummer))?\.?"
    r"|(product|item)[ _-]?code"
)
# These tell only which row is the headings.
COMMON_HEADING = re.compile(
    r"id|no\.?|code|ref|reference|name|title|description|product|item|model|style|category|price"
    r"|size|colou?r|stock|date|label"
)
ABOUT_PICTURES = re.compile("im[a]?g|photo|foto|pic|bild|file|thumb|gallery|media", re.IGNORECASE)
ABOUT_OTHERS = re.compile("relat|similar|sell|see also|recommend", re.IGNORECASE)
BARE_NUMBER = re.compile(r"\d+(\.0+)?")
AMOUNT = re.compile(r"\W{0,2}\d[\d.,' ]*\D{0,3}")  # It may have a currency or a unit.
DIGITS, LETTERS = re.compile(r"\d+"), re.compile(r"[^\W\d]+")
YEAR = re.compile(r"(19|20)\d\d")
# A column of codes that names this share as many pictures may be the one meant.
COMPETING_SHARE = 0.6
MIN_MATCHES = 5  # So many codes do not name pictures by chance. It is a judgement, and not tuned.
MAX_TITLE_ROWS = 100
NO_PICTURE = "it names no image of the folder; give their paths from there, or their codes"
COLUMN_ADVICE = "name the column of pictures with `file_column=`, or head it 'file'"


class NoPicturesError(ValueError):
    """This sheet may be about something else."""


class Layout:
    """Where a sheet's headings and pictures are.

    ``is_pairs`` is the user's word that a sheet of two columns has pictures in one of them.

    Attributes
    ----------
    top : the row of headings, or None if it has none.
    headings : their texts.
    rows : those below them.
    columns : the positions of those that name the pictures.
    is_named_by_user : whether ``file_column`` chose them.
    """

    def __init__(
        self, rows: list[Row], finder: Finder, file_column: str | None, is_pairs: bool
    ) -> None:
        self._finder, self.rows = finder, rows
        self.is_named_by_user = file_column is not None
        width = len(rows[0].cells) if rows else 0
        # The cells of each column that could name a picture.
        self._named = [set(filter(finder.could_name, self._distinct(i))) for i in range(width)]
        self._trusts_numbers = is_pairs and width == 2
        top, start = self._find_headings(file_column)
        self.top, self.rows = None if top is None else rows[top], rows[start:]
        self.headings = [" ".join(cell.split()) for cell in self.top.cells] if self.top else []
        if self.top:  # A printed list repeats its headings on each page.
            self.rows = [row for row in self.rows if row.cells != self.top.cells]
        if file_column is None:
            self.columns = self._picture_columns()
        else:
            self.columns = [list(map(_heading, self.headings)).index(_heading(file_column))]
        if self.top:
            self._refuse_second_headings()

    def heading(self, column: int) -> str:
        is_headed = self.headings and self.headings[column]
        return repr(self.headings[column]) if is_headed else f"number {column + 1}"

    def _distinct(self, column: int) -> set[str]:
        return {row.cells[column] for row in self.rows}

    def _find_headings(self, file_column: str | None) -> tuple[int | None, int]:
        """Return their position, if any row above the first picture can be them, and the next."""
        rows, head = self.rows, self.rows[:MAX_TITLE_ROWS]
        column = self._likeliest_column(file_column)
        named = self._named[column]

        def says_so(cell: str) -> bool:
            if file_column is not None:
                return _heading(cell) == _heading(file_column)
            return bool(OF_PICTURES.fullmatch(_heading(cell)))

        def is_data(row: Row) -> bool:
            cell = row.cells[column]  # A heading can be a subfolder's name.
            return (cell in named or bool(references_in(cell))) and not says_so(cell)

        first = next((i for i, row in enumerate(rows) if is_data(row)), len(rows))
        sample = [row.cells for row in rows[first:][:MAX_TITLE_ROWS]] or [r.cells for r in head]
        below = [set(cells) - {""} for cells in zip(*sample, strict=True)]
        shapes = {shape for shape in map(_shape, named) if "0" in shape}

        def merit(i: int) -> tuple[int, ...]:
            """A title has fewer cells, and a row without a picture is like the rows below it."""
            cells = rows[i].cells
            used = [(cell, seen) for cell, seen in zip(cells, below, strict=True) if seen]
            return (
                says_so(cells[column]),
                _shape(cells[column]) not in shapes,
                len({cell for cell, _ in used[1:]} - {""}),  # An index may have no heading.
                not is_blank(cells[column]),
                _is_heading(cells[column]),
                not any(_is_like(cell, seen) for cell, seen in used),
                sum(map(_is_heading, cells)),
                i + 1 < len(rows) and rows[i + 1].line == rows[i].line + 1,
            )

        stated = [i for i, row in enumerate(head) if says_so(row.cells[column])]
        above = [i for i in stated if i < first]
        # A title's year may be a picture's name, so stated headings can follow a bare number.
        if (
            stated
            and not above
            and (file_column or BARE_NUMBER.fullmatch(rows[first].cells[column]))
        ):
            above = stated[:1]
        above = above or [i for i, row in enumerate(head[:first]) if len({*row.cells} - {""}) > 1]
        if not above and first and not rows[0].cells[column]:
            above = [0]  # pandas writes no heading over an index.
        if not above:
            return None, first if first < len(rows) else 0
        best = max(map(merit, above))
        tied = [i for i in above if merit(i) == best]
        is_stated, is_unlike_codes, *_ = best
        # Among names that are plain words, a row without a picture looks like a row of headings.
        if tied[1:] and not (is_stated or shapes or any(map(references_in, named))):
            a, b, *_ = (rows[i].line for i in tied)
            raise ValueError(f"its headings could be on line {a} or on line {b}; {COLUMN_ADVICE}")
        top = tied[-1] if is_unlike_codes else tied[0]
        return top, top + 1

    def _likeliest_column(self, file_column: str | None) -> int:
        """Return the column by which to tell the first row of data from the rows above it."""
        head = self.rows[:MAX_TITLE_ROWS]
        tops = [{_heading(row.cells[i]) for row in head} for i in range(len(self._named))]
        if file_column is None:
            columns = [i for i, cells in enumerate(self._named) if cells]
        else:
            columns = [i for i, cells in enumerate(tops) if _heading(file_column) in cells]
        if not columns:
            raise NoPicturesError(
                NO_PICTURE if file_column is None else f"it has no column {file_column!r}"
            )

        def merit(i: int) -> tuple[int, ...]:
            named = self._named[i]
            return (
                sum(cell in self._finder.names or bool(references_in(cell)) for cell in named),
                bool(named) and any(map(OF_PICTURES.fullmatch, tops[i])),
                any(map(OF_CODES.fullmatch, tops[i])),
                sum(not BARE_NUMBER.fullmatch(cell) for cell in named),
                len(named),
            )

        return max(columns, key=merit)

    def _picture_columns(self) -> list[int]:
        """Go by the best evidence there is: file names, a heading, or else a key."""
        named = {i: cells & self._distinct(i) for i, cells in enumerate(self._named) if cells}
        named = {i: cells for i, cells in named.items() if cells}
        if files := [i for i, cells in named.items() if any(map(references_in, cells))]:
            return self._without_doubt(files)
        faults = {i: self._weakness(i, cells) for i, cells in named.items()}
        if headed := [i for i in named if self._says_pictures(i, named[i])]:
            # A key elsewhere would tell apart the pictures that a weaker column lumps together.
            are_weak = all(faults[i] for i in headed)
            return self._only_one(headed + [i for i in named if are_weak and not faults[i]])
        if not (keys := [i for i in named if not faults[i]]):
            if not named or any(references_in(cell) for row in self.rows for cell in row.cells):
                raise NoPicturesError(NO_PICTURE)
            fault = faults[max(named, key=lambda i: len(named[i]))]
            raise NoPicturesError(
                f"no column surely names the pictures: {fault}; {COLUMN_ADVICE}",
            )
        best = max(keys, key=lambda i: len(named[i]))
        most = len(named[best])
        # One code that is also a name must not outweigh a column that names many more.
        competing = [i for i in named if COMPETING_SHARE * len(named[i]) > most]
        if all(map(BARE_NUMBER.fullmatch, named[best])):
            keys += [i for i in named if all(map(BARE_NUMBER.fullmatch, named[i]))]
        competing = [*(i for i in keys if len(named[i]) >= COMPETING_SHARE * most), *competing]
        columns = self._only_one(competing)
        self._refuse_few_matches(columns[0], named[columns[0]])
        return columns

    def _refuse_few_matches(self, column: int, named: set[str]) -> None:
        """Refuse a key whose few matches may be chance, as that of a size "L" with a subfolder."""
        n_values = sum(not is_blank(cell) for cell in self._distinct(column))
        is_most = 2 * len(named) > min(n_values, len(self._finder.names))
        if not (is_most or len(named) >= MIN_MATCHES or self._says_codes(column)):
            raise NoPicturesError(
                f"no column surely names the pictures: the column {self.heading(column)} names "
                f"only {quoted(sorted(named))}, which may be chance; {COLUMN_ADVICE}"
            )

    def _says_codes(self, column: int) -> bool:
        return bool(self.headings and OF_CODES.fullmatch(_heading(self.headings[column])))

    def _says_pictures(self, column: int, named: set[str]) -> bool:
        heading = _heading(self.headings[column]) if self.headings else ""
        may_count = heading.endswith("s") and _are_mostly_numbers(named)
        return bool(OF_PICTURES.fullmatch(heading)) and not may_count

    def _weakness(self, column: int, named: set[str]) -> str:
        """Tell why a column's cells may be the names of pictures by chance, if they may."""
        if self._says_codes(column):
            return ""
        values = {cell for cell in self._distinct(column) if not is_blank(cell)}
        if (_are_mostly_numbers(named) or _are_mostly_numbers(values)) and not self._trusts_numbers:
            return f"the column {self.heading(column)} has bare numbers, as a count would"
        firsts: dict[str, Row] = {}
        for row in (row for row in self.rows if not is_blank(row.cells[column])):
            first = firsts.setdefault(plain(row.cells[column]), row)
            if first.cells != row.cells:
                return (
                    f"the column {self.heading(column)} has {quoted([row.cells[column]])} on "
                    f"lines {first.line} and {row.line}, as a category would"
                )
        return ""

    def _only_one(self, columns: list[int]) -> list[int]:
        first, *others = columns
        for other in others:
            if any(plain(row.cells[first]) != plain(row.cells[other]) for row in self.rows):
                raise self._doubt(*sorted([first, other]))
        return [first]

    def _without_doubt(self, columns: list[int]) -> list[int]:
        """A column of other rows' pictures, as of related products, is left out or refused."""

        def names_in(row: Row, column: int) -> set[str]:
            return {link.name for link in self._finder.links_in(row, [column])}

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
            f"two columns could be the files, {self.heading(a)} and {self.heading(b)}; "
            f"{COLUMN_ADVICE}"
        )

    def _refuse_second_headings(self) -> None:
        """The rows below a second table's headings would be read under those of the first."""
        known = {_heading(heading) for heading in self.headings} - {""}
        own = {_heading(self.headings[i]) for i in self.columns} - {""}
        pictured = list(filter(self._has_picture, self.rows))
        values_in = cache(lambda column: {row.cells[column] for row in pictured})
        shapes = cache(lambda: {_shape(cell) for i in self.columns for cell in self._named[i]})
        n_above, last_line = 0, self.top.line if self.top else 0
        for row in self.rows:
            if n_above == len(pictured):
                return  # No picture is left that could be misread.
            cells = [row.cells[i] for i in self.columns]
            if row is pictured[n_above]:
                n_above += 1
            elif not any(map(references_in, cells)):
                texts = {*map(_heading, row.cells)} - {""}
                if len(texts) < 2:
                    continue  # The second table's title is part of the gap above it.
                is_headings = len(texts & known) > 1 or texts & own or any(map(_is_heading, cells))
                if not is_headings and _has_only_new_words(row, values_in):
                    # A product with no picture may have "ask" for a price, so that is not enough.
                    stands_out = row.line > last_line + 1 or any(
                        not is_blank(cell) and _shape(cell) not in shapes() for cell in cells
                    )
                    neighbors = pictured[max(n_above - 1, 0) : n_above + 1]
                    is_headings = (stands_out and _has_words_for_numbers(row, neighbors)) or (
                        n_above > 0 and any(map(_is_heading, texts))
                    )
                if is_headings:
                    raise ValueError(
                        f"line {row.line} is a second row of headings, by the look of it; give "
                        "each table a sheet or a file of its own, or else delete that line"
                    )
            last_line = row.line

    def _has_picture(self, row: Row) -> bool:
        return any(row.cells[i] in self._named[i] for i in self.columns)


def _are_mostly_numbers(cells: set[str]) -> bool:
    """A column of counts may have a word among them, such as "sold out"."""
    return 2 * sum(bool(BARE_NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _has_only_new_words(row: Row, values_in: Callable[[int], set[str]]) -> bool:
    """Tell whether a row has no digit, and none of the values that its columns have elsewhere."""
    filled = [(i, cell) for i, cell in enumerate(row.cells) if not is_blank(cell)]
    return not any(re.search(r"\d", cell) or cell in values_in(i) for i, cell in filled)


def _has_words_for_numbers(row: Row, others: list[Row]) -> bool:
    pairs = (pair for other in others for pair in zip(row.cells, other.cells, strict=True))
    return any(not is_blank(ours) and AMOUNT.fullmatch(theirs) for ours, theirs in pairs)


def _is_like(cell: str, column: set[str]) -> bool:
    """Tell whether a cell seems one of a column's values. A year may head other numbers."""
    if YEAR.fullmatch(cell):
        return any(map(YEAR.fullmatch, column))
    return cell in column or bool(re.match(r"\W?\d", cell))


def _is_heading(cell: str) -> bool:
    return any(each.fullmatch(_heading(cell)) for each in (OF_PICTURES, OF_CODES, COMMON_HEADING))


def _heading(cell: str) -> str:
    return plain(" ".join(cell.split()))


def _shape(code: str) -> str:
    """Return "a-0" for "AB-12", which other codes of its kind share."""
    return DIGITS.sub("0", LETTERS.sub("a", code))
