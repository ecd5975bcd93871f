"""Lists what an index holds, a page at a time, without loading its vectors."""

import os
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from ._connection import reading
from ._keypoints import features_where
from ._ownership import path_in
from ._results import Item
from ._store import Store

SEARCHABLE = "SELECT name, size, mtime_ns, image FROM files WHERE image NOT NULL AND is_missing = 0"


class Catalog:
    """The searchable files of a folder's index. Each call sees the index as it is by then."""

    def __init__(self, folder: Path, index_file: Path) -> None:
        self.folder, self.index_file = folder, index_file

    def revision(self) -> str:
        """Return a text that changes whenever the index does."""
        with reading(self.index_file) as store:
            return store.get("revision")

    def page(self, start: int, length: int) -> list[Item]:
        """Return a run of the files, in the order of their names."""
        with reading(self.index_file) as store:
            return self._items(store, "ORDER BY name LIMIT ? OFFSET ?", length, start)

    def named(self, ids: Iterable[str]) -> dict[str, Item]:
        """Look files up by their relative paths, and leave out any that have gone."""
        with reading(self.index_file) as store:
            found = (self._items(store, "AND name = ?", os.fsencode(name)) for name in ids)
            return {item.id: item for items in found for item in items}

    def keyed(self, key: str) -> Item | None:
        """Return the file that has this `Item.key`, by any name, unless it has changed or gone."""
        if not (parts := re.fullmatch("([0-9]{1,18})-[0-9a-f]{8}-[0-9a-f]{8}", key)):
            return None
        with reading(self.index_file) as store:
            copies = self._items(store, "AND image = ?", int(parts[1]))
        renamed = [item for item in copies if item.key[:-8] == key[:-8]]
        return min(renamed, key=lambda item: item.key != key, default=None)

    def _items(self, store: Store, clause: str, *values: object) -> list[Item]:
        items = []
        for name, n_bytes, time, image in store.db.execute(f"{SEARCHABLE} {clause}", values):
            with store.distrust("a name"):
                # An index that is built afresh numbers anew, and identical files share an image.
                stamp = zlib.crc32(b"%d %d" % (n_bytes, time))
                key = f"{image}-{stamp:08x}-{zlib.crc32(name):08x}"
                name = os.fsdecode(name)
            sizes = (features.size for _, features in features_where(store, "image = ?", image))
            path = path_in(self.folder, name, self.index_file)
            items.append(Item(name, path, key, n_bytes, next(sizes, None)))
        return items
