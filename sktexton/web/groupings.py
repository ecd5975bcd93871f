"""Copies, similar pictures and groups: found once, and checked against the folder when shown."""

from pathlib import Path
from typing import NamedTuple

from ..index import Catalog, DuplicateSet, ImageIndex, Member


class Found(NamedTuple):
    sets: list[DuplicateSet]
    keys: dict[str, str]  # Of each file, as it was then.


def find(kind: str, folder: Path, index_file: Path) -> Found:
    index = ImageIndex(folder, index_file)
    if kind == "groups":
        groups = ([_member(folder, path) for path in paths] for paths in index.groups())
        return Found([DuplicateSet(members, "") for members in groups], {})
    sets = index.duplicates(similar=kind == "similar")
    items = Catalog(folder, index_file).named(m.id for each in sets for m in each.members)
    return Found(sets, {name: item.key for name, item in items.items()})


def still_true(found: Found, kind: str, catalog: Catalog) -> list[DuplicateSet]:
    """Leave out the files that have gone or changed since, as a person who tidies makes them."""
    if kind == "groups":  # They claim nothing, and hold every file.
        return found.sets
    items, sets = catalog.unchanged(found.keys), []
    for each in found.sets:
        kept = [m for m in each.members if m.id in items and items[m.id].key == found.keys[m.id]]
        # Each copy was checked against the first alone. Without that, it may be the best there is.
        if len(kept) > 1 and (kind == "similar" or kept[0] is each.members[0]):
            sets.append(DuplicateSet(kept, each.reason))
    return sets


def _member(folder: Path, path: Path) -> Member:
    return Member(path.relative_to(folder).as_posix(), path, None, None, None)
