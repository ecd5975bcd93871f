"""Decides what an update must read, keep and drop. It touches neither files nor the index."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from ..images import READER, Listing
from ._store import Entry


def files_to_read(
    listing: Listing, entries: Mapping[str, Entry], described: Collection[int]
) -> list[str]:
    """Return the files that are new, may have changed, or have no description yet."""

    def is_settled(name: str) -> bool:
        entry = entries.get(name)
        if entry is None or entry.stamp != listing.images[name]:
            return False
        return entry.reader == READER if entry.is_skipped else entry.image in described

    return [name for name in listing.images if not is_settled(name)]


def files_to_keep(
    listing: Listing, entries: Mapping[str, Entry], gone: Iterable[str]
) -> dict[str, str]:
    """Tell which images are probably out of reach, not deleted, and which folder each is lost with.

    They are those under a folder that cannot be read, or that has lost most of its images, as one
    does when its drive is not mounted. An image that was kept once stays kept.
    """
    gone = [
        name
        for name in gone
        if not entries[name].is_skipped and listing.excluded.isdisjoint([name, *_parents(name)])
    ]
    if not gone:
        return {}
    n_lost = Counter(parent for name in gone for parent in _parents(name))
    held = (name for name, entry in entries.items() if not entry.is_skipped)
    n_held = Counter(parent for name in held for parent in _parents(name))
    blocked = {*listing.unreadable, *listing.dangling}
    kept = {}
    for name in gone:
        parents = list(_parents(name))
        # The outermost folder with nothing left says most about the cause.
        causes = [place for place in [*parents, name] if place in blocked]
        causes += [place for place in parents if n_lost[place] == n_held[place]]
        causes += [place for place in parents[::-1] if n_lost[place] > max(n_held[place] / 2, 1)]
        if causes or entries[name].is_missing:
            kept[name] = causes[0] if causes else parents[-1]
    return kept


def is_same_folder(listing: Listing, entries: Mapping[str, Entry], share: float) -> bool:
    """Tell whether a folder holds this share of an index's images, by name and size."""
    held = {name: e for name, e in entries.items() if not (e.is_skipped or e.is_missing)}
    held = held or {name: e for name, e in entries.items() if not e.is_skipped}
    found = [name for name in held if name in listing.images]
    n_same = sum(listing.images[name].size == held[name].stamp.size for name in found)
    return n_same >= share * len(held)


def _parents(name: str) -> Iterator[str]:
    """Yield the folders that hold a file, from the top one, which is the empty string."""
    yield ""
    parts = name.split("/")
    for depth in range(1, len(parts)):
        yield "/".join(parts[:depth])
