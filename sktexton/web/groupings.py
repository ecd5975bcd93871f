"""Copies, similar pictures and groups: found once, and checked against the folder when shown."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ..index import Catalog, DuplicateSet, ImageIndex, Item, Member

KINDS = "duplicates", "similar", "groups"


class Found(NamedTuple):
    sets: list[DuplicateSet]
    keys: dict[str, str]  # Of each file, as it was then.


def find(kind: str, folder: Path, index_file: Path) -> Found:
    index = ImageIndex(folder, index_file)
    if kind == "groups":
        sets = [DuplicateSet([_member(folder, p) for p in paths], "") for paths in index.groups()]
    else:
        sets = index.duplicates(similar=kind == "similar")
    catalog = Catalog(folder, index_file)
    return Found(sets, {name: key for each in sets for name, key in _keys(catalog, each).items()})


def still_true(
    found: Found, kind: str, unchanged: Callable[[list[str]], dict[str, Item]]
) -> list[DuplicateSet]:
    """Leave out the files that have gone or changed since, as a person who tidies makes them."""
    if kind == "groups":  # They claim nothing, and hold every file.
        return found.sets
    sets = []
    for each in found.sets:
        items = unchanged([member.id for member in each.members])
        kept = [
            m for m in each.members if m.id in items and items[m.id].key == found.keys.get(m.id)
        ]
        # Each copy was checked against the first alone. Without that, it may be the best there is.
        if len(kept) > 1 and (kind == "similar" or kept[0] is each.members[0]):
            sets.append(DuplicateSet(kept, each.reason))
    return sets


def _keys(catalog: Catalog, found: DuplicateSet) -> dict[str, str]:
    return {name: item.key for name, item in catalog.named(m.id for m in found.members).items()}


def _member(folder: Path, path: Path) -> Member:
    return Member(path.relative_to(folder).as_posix(), path, None, None, None)
