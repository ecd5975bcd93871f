"""Takes one column of a user's table as the pictures' labels."""

from collections.abc import Iterable
from pathlib import Path

from ..tables import BLANKS, Table, plain, read_table, spread, value_key

LABEL_HEADINGS = {"label", "class", "category"}


def read_labels(
    file: Path, folder: Path, names: Iterable[str], heading: str | None = None
) -> tuple[dict[str, str], list[str]]:
    """Return the label of each named image that has one, and the listed ones that are not there."""
    names = list(names)
    labels: dict[str, str] = {}
    spellings: dict[str, str] = {}
    with read_table(file, folder, names) as table:
        column = _label_column(table, heading)
        for row in table.rows:
            name, label = table.named(row), " ".join(row.cells[column].split())
            if "\n" in row.cells[column]:
                raise ValueError(f"line {row.line}: a label runs over lines; is a quote left open?")
            if name and label not in BLANKS:
                label = spellings.setdefault(value_key(label), label)
                if labels.setdefault(name, label) != label:
                    cell = row.cells[table.name_column]
                    raise ValueError(f"line {row.line}: {cell!r} is already {labels[name]!r}")
    return {name: found[-1] for name, found in spread(labels, names)}, table.absent()


def _label_column(table: Table, wanted: str | None) -> int:
    rows = [row.cells for row in table.rows if table.named(row)]
    filled = [i for i in range(len(rows[0])) if any(cells[i] for cells in rows)]
    if not wanted or table.names_files:  # A column of subfolders may itself be the labels.
        filled.remove(table.name_column)
    firsts = {cells[0] for cells in rows}
    are_numbered = len(firsts) == len(rows) and all(map(str.isdigit, firsts))
    if filled[1:] and table.name_column and are_numbered:
        filled.remove(0)  # pandas and R put row numbers first.
    if not filled:
        raise ValueError("it has no column of labels")
    if len(filled) == 1 and not wanted:
        return filled[0]
    if table.headings is None:
        raise ValueError("name the column of labels with --label-column (it has no headings)")
    table.check_widths()
    headings = {plain(wanted)} if wanted else LABEL_HEADINGS
    named = [i for i in filled if plain(table.headings[i]) in headings]
    if len(named) == 1:
        return named[0]
    choices = ", ".join(repr(table.headings[i]) for i in filled)
    raise ValueError(f"name the column of labels with --label-column ({choices})")
