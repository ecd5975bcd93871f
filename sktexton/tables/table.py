"""Gives each picture the rows of a table that are about it.

`read_table` opens a table, checks its rows and links them to pictures. `products_in` joins the
rows over which Shopify, WooCommerce and Magento spread a product. `read_attributes` does both, and
returns each picture's rows.
"""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple, TypeVar

from .layout import NO_PICTURE, Finder, Layout, Link, NoPicturesError, references_in, subfolders_of
from .sheets import COMPOUND_FILE, MAX_BYTES, ZIP, Row, Sheet, read_csv, read_workbook
from .values import ItemsOf, is_damaged, plain, quoted

# ---- The rows and their pictures -----------------------------------------------------------------


class Table:
    """The rows below any title and headings.

    Attributes
    ----------
    headings : list of str, or None if it has none.
    columns : the positions of those that name the pictures.
    names_files : whether they do so by file names, and not by codes or subfolders.
    reading : how it was read, for its user.
    notes : which rows were left out, and why.
    """

    def __init__(self, sheet: Sheet, finder: Finder, layout: Layout) -> None:
        self._finder, self.heading = finder, layout.heading
        self.rows, self.columns = layout.rows, layout.columns
        self.headings = layout.headings or None
        self.reading = list(sheet.notes)
        self.notes: list[str] = []
        self.names_files = any(
            references_in(row.cells[i]) for row in self.rows for i in self.columns
        )
        if layout.top:
            if layout.top is not sheet.rows[0]:
                self.reading.append(f"its headings are on line {layout.top.line}")
            for row in self.rows:
                self._check_cells(row, layout.top.n_written, sheet.delimiter)
            self._leave_out_short_rows()
        links = {link for row in self.rows for link in finder.links_in(row, self.columns)}
        self._strays = self._find_strays(links, layout.is_named_by_user)
        self._sources = self._closest_sources(links - self._strays)

    def named(self, row: Row, column: int | None = None) -> list[str]:
        """Return the pictures that a row names, and its subfolders, with a last slash."""
        links = self._finder.links_in(row, self.columns if column is None else [column])
        found = (link.name for link in links if link.source in self._sources.get(link.name, ()))
        return list(dict.fromkeys(found))

    def absent(self) -> list[str]:
        """Return the names that are not in the folder. Among files, "Total" is no name."""
        every = (row.cells[i] for row in self.rows for i in self.columns)
        cells = dict.fromkeys(cell for cell in every if cell not in self._finder.names)
        names = (name for c in cells for name in (references_in(c) if self.names_files else [c]))
        distinct = filter(None, dict.fromkeys(names))
        return [name for name in distinct if self._strays.issuperset(self._finder.links(name))]

    def _check_cells(self, row: Row, n_columns: int, delimiter: str) -> None:
        """Refuse a cell that holds later rows, and cells past the headings."""
        for column, cell in enumerate(row.cells if delimiter else []):
            if "\n" in cell and self._holds_rows(cell, column, delimiter):
                raise ValueError(f"on line {row.line}, a quote is left open")
        if any(row.cells[n_columns:]):
            raise ValueError(f"line {row.line} has more cells than the headings; add quotes")

    def _holds_rows(self, cell: str, column: int, delimiter: str) -> bool:
        """Two stray quotes make valid CSV, but the cell between them has a picture in its place."""
        if (listed := references_in(cell)) and not any("\n" in each for each in listed):
            return False
        lines = (delimiter * column + cell).split("\n")
        split = (line.split(delimiter) for line in lines if delimiter in line)
        names = (cells[i].strip(' "') for cells in split for i in self.columns if i < len(cells))
        return any(self._finder.could_name(name) or references_in(name) for name in names)

    def _leave_out_short_rows(self) -> None:
        """Which cell is missing cannot be told, so any value could be under the wrong heading."""
        n_needed = max(
            (i + 1 for i, heading in enumerate(self.headings or []) if heading), default=0
        )
        for line, cells, n_written in self.rows:
            if n_written < n_needed and any(map(self._finder.could_name, cells)):
                self.notes.append(
                    f"line {line} has too few cells, {n_written} of {n_needed}, and is left out"
                )
        self.rows = [row for row in self.rows if row.n_written >= n_needed]

    def _find_strays(self, links: set[Link], is_named_by_user: bool) -> set[Link]:
        """Return the links not to follow, since their paths lead into other folders.

        Such a path is followed only if it is a shop's address, or on the user's word.
        """

        def example(among: set[Link]) -> tuple[str, str]:
            return min(among).source, self._finder.path_of(min(among).name)

        wrong, doubtful = self._finder.into_other_folders(links)
        followed = {link for link in doubtful if link.is_at_a_shop or is_named_by_user}
        if followed:
            stated, actual = example(followed)
            self.reading.append(f"its paths have other folders: {stated!r} is taken for {actual!r}")
        if refused := doubtful - followed:
            stated, actual = example(refused)
            cause = f"{stated!r} is not taken for {actual!r}. If the pictures were moved, "
            cause += "name their column with `file_column=`"
            if links <= wrong | refused:
                raise NoPicturesError(cause)
            self.notes.append(cause)
        return wrong | refused

    def _closest_sources(self, links: Iterable[Link]) -> dict[str, set[str]]:
        """Return the paths and codes that lead to each picture, unless another does so better."""
        claims: dict[str, dict[str, float]] = defaultdict(dict)
        for name, source, closeness, _ in sorted(links):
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
    source: Path | Sheet,
    finder: Finder,
    file_column: str | None = None,
    encoding: str | None = None,
    *,
    is_pairs: bool = False,
) -> Iterator[Table]:
    """Open a table about some pictures. A ValueError within is given the file's name.

    Of a workbook, that is the first sheet that names any.
    """
    place = repr(str(source)) if isinstance(source, Path) else "the data frame"
    cause, sheet_name = NO_PICTURE, ""
    try:
        for sheet in _sheets_in(source, encoding) if isinstance(source, Path) else [source]:
            sheet_name = sheet.name
            try:
                table = Table(sheet, finder, Layout(sheet.rows, finder, file_column, is_pairs))
            except NoPicturesError as error:
                cause = max(cause, str(error), key=lambda text: (text != NO_PICTURE, len(text)))
            else:
                if any(map(table.named, table.rows)) or table.notes:
                    yield table
                    return
            sheet_name = ""
        raise ValueError(cause)
    except (ValueError, csv.Error) as error:
        place = f"the sheet {sheet_name!r} of {place}" if sheet_name else place
        raise ValueError(f"Cannot use {place}: {error}.") from None


def _sheets_in(file: Path, encoding: str | None) -> Iterable[Sheet]:
    if file.stat().st_size > MAX_BYTES or not file.is_file():
        raise ValueError(f"it is not a file of up to {MAX_BYTES // 2**20} MB")
    data = file.read_bytes()
    if data.startswith((ZIP, COMPOUND_FILE)):
        return read_workbook(data)
    return [read_csv(data, encoding)]


# ---- Shops' exports ------------------------------------------------------------------------------

Cells = dict[str, str]
# Shopify writes these on a product's first row alone. It has had two sets of headings.
OF_THE_PRODUCT = re.compile(
    r"title|body \(html\)|description|vendor|product category|type|tags|published.*|status"
    r"|collection|gift card|option\d name|seo .*|.*\(product\.metafields.*"
)
OF_SHOPIFY = re.compile("title$|variant |option1 |image src|product image url")
OF_A_VARIANT = re.compile("variant|sku|barcode")
OF_A_PICTURE = "image position", "image alt text"
# The headings of each shop's lists, and what parts the levels of a category in them.
LISTS = {
    "Shopify": (re.compile("tags|product category"), ">"),
    "WooCommerce": (re.compile(r"type|categories|tags|brands|attribute \d+ value\(s\)"), ">"),
    "Magento": (re.compile("categories|product_websites"), "/"),
}
NOT_JOINED = (
    "each row is read by itself, and one that names no picture is left out. Variants are joined "
    "to their product only in exports of Shopify, WooCommerce and Magento with English headings"
)


@dataclass(slots=True)
class ProductRow:
    """A row that is not blank, with the pictures or subfolders that it names."""

    cells: Cells
    names: list[str]
    variants: list["ProductRow"] = field(default_factory=list)


class Products(NamedTuple):
    entries: list[ProductRow]  # Those of a product's variants are inside its own.
    lists: dict[str, ItemsOf]  # By heading.
    notes: list[str]


def products_in(table: Table, headings: dict[int, str]) -> Products:
    spelt = {plain(heading): heading for heading in headings.values()}
    entries = [
        ProductRow({h: row.cells[i] for i, h in headings.items() if row.cells[i]}, table.named(row))
        for row in table.rows
    ]
    handle = spelt.get("handle") or spelt.get("url handle")
    if handle and any(OF_SHOPIFY.match(plain(heading)) for heading in table.headings or []):
        shop, entries = "Shopify", _shopify(table, entries, handle)
    elif {"id", "type", "sku", "parent"} <= spelt.keys():
        shop, entries = (
            "WooCommerce",
            _woocommerce(entries, spelt["id"], spelt["sku"], spelt["parent"]),
        )
    elif {"sku", "store_view_code"} <= spelt.keys():
        shop, entries = "Magento", _magento(entries)
    else:
        # WooCommerce translates its headings, but not the type of a row.
        may_have_variants = any(
            "variation" in row.cells or not any(row.cells[i] for i in table.columns)
            for row, entry in zip(table.rows, entries, strict=True)
            if len(entry.cells) > 1
        )
        return Products(entries, {}, [NOT_JOINED] * may_have_variants)
    is_list, level = LISTS[shop]
    lists: dict[str, ItemsOf] = {
        heading: partial(_items, level=level if "categor" in name else None)
        for name, heading in spelt.items()
        if is_list.fullmatch(name)
    }
    return Products(entries, lists, [f"it is read as an export of {shop}, with variants joined"])


def _items(cell: str, level: str | None) -> list[str]:
    """A product in "Men > Shirts" is in "Men" and in "Shirts" too. A backslash escapes a comma."""
    items = [item.replace("\\,", ",") for item in re.split(r"(?<!\\),", cell)]
    if level is None:
        return items
    paths = [item.split(level) for item in items]
    ends = ((path, i + 1) for path in paths for i in range(len(path)))
    return [name for path, end in ends for name in (path[end - 1], level.join(path[:end]))]


def _shopify(table: Table, entries: list[ProductRow], handle: str) -> list[ProductRow]:
    """A row's main picture is any one of the product's. Only a variant's picture is its own."""
    own = [i for i in table.columns if OF_A_VARIANT.search(plain(table.heading(i)))]
    shared = [i for i in table.columns if i not in own]
    products: dict[object, ProductRow] = {}
    firsts: dict[object, Cells] = {}
    for row, entry in zip(table.rows, entries, strict=True):
        cells = {h: cell for h, cell in entry.cells.items() if plain(h) not in OF_A_PICTURE}
        key = cells.get(handle, row.line)
        product, first = products.setdefault(key, ProductRow({}, [])), firsts.setdefault(key, cells)
        product.names += [name for i in shared for name in table.named(row, i)]
        if cells is first or cells.keys() - {handle}:
            common = {h: cell for h, cell in first.items() if OF_THE_PRODUCT.fullmatch(plain(h))}
            names = [name for i in own for name in table.named(row, i)]
            product.variants.append(ProductRow(common | cells, names))
    return list(products.values())


def _woocommerce(entries: list[ProductRow], number: str, sku: str, parent: str) -> list[ProductRow]:
    """A variation names its product by SKU or as "id:7", and leaves blank what that has."""
    by_key = {f"id:{entry.cells.get(number)}": entry for entry in entries}
    by_key |= {e.cells[sku]: e for e in entries if sku in e.cells and parent not in e.cells}
    products = []
    for entry in entries:
        product = by_key.get(entry.cells.get(parent, ""))
        if product is None or parent in product.cells:
            products.append(entry)
        else:
            product.variants.append(ProductRow(product.cells | entry.cells, entry.names))
    return products


def _magento(entries: list[ProductRow]) -> list[ProductRow]:
    """A store view's row has only what differs. A configurable product lists its variants."""
    by_sku: dict[object, ProductRow] = {}
    for i, entry in enumerate(entries):
        extra = re.findall(
            r'(\w+)=("[^"]*"|.*?)(?=,\w+=|$)', entry.cells.pop("additional_attributes", "")
        )
        entry.cells = entry.cells | {
            name: value.strip('"') for name, value in extra if name not in entry.cells
        }
        if (product := by_sku.setdefault(entry.cells.get("sku", i), entry)) is not entry:
            product.variants.append(ProductRow(product.cells | entry.cells, entry.names))
    for product in by_sku.values():
        for sku in re.findall(r"sku=([^,|]+)", product.cells.get("configurable_variations", "")):
            if variant := by_sku.get(sku):
                product.variants.append(ProductRow(variant.cells, variant.names))
    return list(by_sku.values())


# ---- The attributes of each picture --------------------------------------------------------------

T = TypeVar("T")
MAX_PAIRS = 2_000_000  # Of a picture and a row. A filter looks at each.


class Linked(NamedTuple):
    headings: list[str]
    rows: dict[str, list[Cells]]  # Of each picture that has any.
    absent: list[str]  # The names that are not in the folder.
    notes: list[str]
    lists: dict[str, ItemsOf]  # The columns whose cells list several values.


def read_attributes(
    source: Path | Sheet,
    names: list[str],
    file_column: str | None = None,
    encoding: str | None = None,
    folder_name: str = "",
) -> Linked:
    """A picture has the cells of its subfolders' rows too, unless a nearer row fills a column."""
    with read_table(source, Finder(names, folder_name), file_column, encoding) as table:
        headings = _headings(table)
        products = products_in(table, headings)
        by_name: dict[str, list[Cells]] = defaultdict(list)
        for entry in products.entries:
            for name, cells in _rows_of(entry):
                by_name[name].append(cells)
        used = f"the column{'s' * (len(table.columns) > 1)} "
        used += ", ".join(map(table.heading, table.columns))
        if sum(math.prod(map(len, levels)) for _, levels in spread(by_name, names)) > MAX_PAIRS:
            raise ValueError(
                f"by {used}, its pictures have over {MAX_PAIRS:,} rows in all; name a column "
                "that tells them apart with `file_column=`"
            )
        rows = {name: _combined(levels) for name, levels in spread(by_name, names)}
        notes = [*table.reading, f"its pictures are named in {used}", *table.notes]
        notes += [*_damaged(table, headings), *_unheaded(table), *products.notes]
        found = (heading for each in by_name.values() for cells in each for heading in cells)
        all_headings = list(dict.fromkeys([*headings.values(), *found]))
        return Linked(all_headings, rows, table.absent(), notes, products.lists)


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
    columns: dict[str, int] = {}
    for i, heading in enumerate(table.headings):
        if heading and i not in left_out:
            first = columns.setdefault(plain(heading), i)
            # Cells that are merged across two columns are the same in both.
            if first != i and any(row.cells[i] not in ("", row.cells[first]) for row in table.rows):
                raise ValueError(f"two columns have the one heading {heading!r}")
    return {i: table.headings[i] for i in columns.values()}


def _rows_of(entry: ProductRow) -> Iterator[tuple[str, Cells]]:
    """A product's picture is each variant's too, unless it shows some that have their own."""
    shown = {name for variant in entry.variants for name in variant.names}
    for name in dict.fromkeys(entry.names):
        if entry.cells or not entry.variants:
            yield name, entry.cells
    for variant in entry.variants:
        shared = (name for name in entry.names if not (variant.names and name in shown))
        for name in dict.fromkeys([*variant.names, *shared]):
            yield name, variant.cells


def _combined(levels: list[list[Cells]]) -> list[Cells]:
    if len(levels) == 1:
        return levels[0]
    return [
        {heading: cell for cells in parts for heading, cell in cells.items()}
        for parts in product(*levels)
    ]


def _unheaded(table: Table) -> Iterator[str]:
    """The first column is passed over, since pandas and R put row numbers there."""
    for i, heading in enumerate(table.headings or []):
        if i and not heading and i not in table.columns:
            cells = (row.cells[i] for row in table.rows if row.cells[i] and table.named(row))
            if shown := quoted(cells):
                yield f"a column with no heading is left out, which has {shown}"


def _damaged(table: Table, headings: dict[int, str]) -> Iterator[str]:
    for i, heading in headings.items():
        if damaged := set(filter(is_damaged, {row.cells[i] for row in table.rows})):
            rows = [row for row in table.rows if row.cells[i] in damaged]
            yield (
                f"{len(rows):,} of {heading!r} are damaged, first {rows[0].cells[i]!r} on line "
                f"{rows[0].line}: a spreadsheet has rounded them. Give the workbook itself"
            )
