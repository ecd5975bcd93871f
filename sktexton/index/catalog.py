"""Lists what an index holds, a page at a time, without loading its vectors."""

import os
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from ._ownership import path_in
from ._results import Item
from .storage import features, files
from .storage.connection import IndexFile
from .storage.store import Store


class Catalog:
    """The searchable files of a folder's index. Each call sees the index as it is by then."""

    def __init__(self, folder: Path, index_file: Path) -> None:
        self.folder, self._file = folder, IndexFile(index_file.absolute())

    def revision(self) -> str:
        """Return a text that changes whenever the index does."""
        with self._file.reading() as store:
            return store.get("revision")

    def page(self, start: int, length: int) -> list[Item]:
        """Return a run of the files, in the order of their names."""
        with self._file.reading() as store:
            return self._items(store, files.page(store, start, length))

    def named(self, ids: Iterable[str]) -> dict[str, Item]:
        """Look files up by their relative paths, and leave out any that have gone."""
        with self._file.reading() as store:
            found = (self._items(store, files.named(store, name)) for name in ids)
            return {item.id: item for items in found for item in items}

    def keyed(self, key: str) -> Item | None:
        """Return the file that has this `Item.key`, by any name, unless it has changed or gone."""
        if not (parts := re.fullmatch("([0-9]{1,18})-[0-9a-f]{8}-[0-9a-f]{8}", key)):
            return None
        with self._file.reading() as store:
            copies = self._items(store, files.of_image(store, int(parts[1])))
        renamed = [item for item in copies if item.key[:-8] == key[:-8]]
        return min(renamed, key=lambda item: item.key != key, default=None)

    def _items(self, store: Store, rows: list[files.Row]) -> list[Item]:
        items = []
        for row in rows:
            with store.parsing("a name"):
                # An index that is built afresh numbers anew, and identical files share an image.
                stamp = zlib.crc32(b"%d %d" % (row.n_bytes, row.mtime_ns))
                key = f"{row.image}-{stamp:08x}-{zlib.crc32(row.name):08x}"
                name = os.fsdecode(row.name)
            found, path = features.intact(store, row.image), path_in(self.folder, name, store.file)
            items.append(Item(name, path, key, row.n_bytes, found[1].size if found else None))
        return items
