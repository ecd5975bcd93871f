"""Keeps a folder from taking another folder's index for its own."""

import os
from collections.abc import Mapping
from pathlib import Path

from ..images import Listing, list_images
from ._errors import DEFAULT_NAME, IndexFileError, damaged
from .storage import files
from .storage.database import Database
from .storage.files import Entry, State


def path_in(folder: Path, name: str, index_file: Path) -> Path:
    """Return where a stored name lies. The index may be a stranger's."""
    if Path(name).anchor or ".." in Path(name).parts or "\0" in name:
        raise damaged(index_file, "a path leads out of the folder")
    return folder / name


def check_kind(db: Database, has_folder: bool) -> None:
    if db.get("has_folder", has_folder) != has_folder:
        kind = "a store of images by id, with no folder" if has_folder else "a folder's index"
        raise IndexFileError(f"{str(db.file)!r} is {kind}. It was left untouched.")


def check_folder(
    db: Database,
    folder: Path,
    entries: Mapping[str, Entry] | None = None,
    listing: Listing | None = None,
) -> None:
    """Accept the folder that the index was made for or lies in, and one that is that one moved."""
    recorded = db.get("folder")
    if recorded == os.path.realpath(folder) or _is_same(db.file, folder / DEFAULT_NAME):
        return
    if recorded is not None and _is_same(recorded, folder):
        return
    entries = files.entries(db) if entries is None else entries
    listing = listing or list_images(folder, db.get("exclude", []))
    if recorded is None and not listing.images:  # Format 1 named no folder; this may be unmounted.
        return
    # While the first folder is still there, another may take over only if nothing is lost by it.
    is_there = recorded is not None and os.path.isdir(recorded) and bool(os.listdir(recorded))
    if not _holds(listing, entries, 1.0 if is_there else 0.5):
        owner = "another folder" if recorded is None else f"another folder, {recorded!r}"
        n_images = sum(entry.is_held for entry in entries.values())
        raise IndexFileError(
            f"{str(db.file)!r} is the index of {owner}. Its {n_images} images are kept. Give "
            f"{str(folder)!r} an index of its own, or drop them with "
            f'`sktexton index "{folder}" --index "{db.file}" --prune`.'
        )


def _holds(listing: Listing, entries: Mapping[str, Entry], share: float) -> bool:
    """Tell whether a folder holds this share of an index's images, by name and size."""
    held = {name: entry for name, entry in entries.items() if entry.is_held}
    held = {name: entry for name, entry in held.items() if entry.state == State.PRESENT} or held
    found = [name for name in held if name in listing.images]
    n_same = sum(listing.images[name].size == held[name].stamp.size for name in found)
    return n_same >= share * len(held)


def _is_same(first: str | Path, second: str | Path) -> bool:
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)
