"""Converts older formats. Each conversion is one transaction, and reads no image file."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator

import numpy as np

from ..images import Stamp
from ._errors import damaged
from ._recipes import COLOR, Recipe
from ._schema import create_tables
from ._store import Entry, Store
from ._view import View

FORMAT_1 = (
    """CREATE TABLE models (
    id INTEGER PRIMARY KEY,
    method TEXT NOT NULL,
    state BLOB,
    n_at_fit INTEGER NOT NULL,
    n_read INTEGER NOT NULL
)""",
    """CREATE TABLE images (
    model INTEGER NOT NULL,
    path BLOB NOT NULL,
    size INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    vector BLOB,
    problem TEXT,
    crc INTEGER NOT NULL,
    PRIMARY KEY (model, path)
)""",
)
LARGEST_STATE = 2**27  # Bytes, unpacked.


def from_format_1(store: Store) -> None:
    """Carry over the model that searches used. Its embedding vectors wait to be replaced."""
    db = store.db
    if store.one("PRAGMA quick_check(1)") != "ok":
        raise damaged(store.file, "it fails SQLite's integrity check")
    models = db.execute("SELECT id, method, state FROM models ORDER BY id").fetchall()
    db.execute("DROP TABLE models")
    db.execute("ALTER TABLE images RENAME TO old_images")
    create_tables(db)
    store.set("has_folder", True)
    if models:
        store.set("method", models[-1][1])
        with store.distrust("its model"):
            _carry_over(store, *models[0])
    db.execute("DROP TABLE old_images")
    store.set("pending", store.one("SELECT count(*) FROM old_vectors"))
    store.count()


def _carry_over(store: Store, model: int, method: str, state: bytes | None) -> None:
    if method == "embedding" or state is None:
        for name, stamp, data in _rows(store, model):
            store.put_entry(name, Entry(stamp, None))
            row = os.fsencode(name), zlib.crc32(data), data
            store.db.execute("INSERT INTO old_vectors VALUES (?, ?, ?)", row)
        return

    arrays = _arrays(state)
    recipe = Recipe.from_json(method, f'{{"n_pixels": {int(arrays["n_pixels_"])}}}')
    view = View(store.add_recipe(recipe), recipe, COLOR)
    if view.adapter is not None:
        view.adapter.iif_ = arrays["iif_"].reshape(recipe.n_components)
    images, vectors = [], []
    for name, stamp, data in _rows(store, model):
        description = vector = np.frombuffer(data, "<f4").reshape(recipe.n_components)
        if view.adapter is not None:  # TF-IIF's counts follow from (1 + ln(count)) * iif.
            description = np.rint(np.exp(vector / view.adapter.iif_ - 1)) * (vector > 0)
        images.append(store.add_image(None, None))
        vectors.append(vector)
        store.put_entry(name, Entry(stamp, images[-1]))
        store.put_description(view.key[0], images[-1], recipe.pack(description))
    if images:
        view.images = view.fitted_on = np.array(images, np.int32)
        view.vectors = np.stack(vectors)
        view.save_fit(store)


def _rows(store: Store, model: int) -> Iterator[tuple[str, Stamp, bytes]]:
    """Yield the files that have vectors. Those that were skipped are simply tried again."""
    query = "SELECT path, size, mtime_ns, vector, crc FROM old_images WHERE model = ? ORDER BY path"
    for path, size, mtime_ns, vector, crc in store.db.execute(query, [model]):
        store.checked(crc, path + (vector or b""))
        if vector is not None:
            yield os.fsdecode(path), Stamp(size, mtime_ns, 0), vector


def _arrays(state: bytes) -> dict[str, np.ndarray]:
    try:
        with np.load(io.BytesIO(state), allow_pickle=False) as arrays:
            if sum(member.file_size for member in arrays.zip.infolist()) > LARGEST_STATE:
                raise ValueError("it is too large")
            return dict(arrays)
    except zipfile.BadZipFile as error:
        raise ValueError(error) from error
