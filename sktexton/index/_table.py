"""A folder's table. The user's CSV stays the truth, so the index keeps only its path."""

import os
from pathlib import Path

from ..tables import read_attributes
from ._results import Note
from .storage import files
from .storage.store import Store


def remembered_table(store: Store, folder: Path) -> Path | None:
    with store.parsing("a setting"):
        return (path := store.get("table")) and folder / path


def remember_table(store: Store, folder: Path, table: Path | None) -> None:
    """Keep a path within the folder as a relative one, which moves with it."""
    path = table and Path(os.path.realpath(table.parent), table.name)
    if path and path.is_relative_to(top := os.path.realpath(folder)):
        path = path.relative_to(top)
    store.set("table", path and path.as_posix())


def stamp_of(table: Path) -> tuple[int, ...]:
    try:
        status = table.stat()
    except FileNotFoundError:
        raise ValueError(f"The table {str(table)!r} is not there.") from None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def table_notes(store: Store, folder: Path, table: Path) -> list[Note]:
    """Tell of rows without pictures, and of pictures without rows."""
    stamp_of(table)
    names = list(map(os.fsdecode, files.names_by_image(store)[1]))
    _, rows, absent = read_attributes(table, folder, names)
    return [
        *(Note(folder / name, f"it is in {table.name}, but not in the folder") for name in absent),
        *(
            Note(folder / name, f"it has no row in {table.name}")
            for name in sorted({*names} - {*rows})
        ),
    ]
