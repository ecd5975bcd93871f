"""Adds and removes images by id, in an index that has no folder."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from ..images import ImageSource, Stamp, area_of, map_chunks
from ._errors import IndexFileError
from ._reading import Task, read_all
from ._recipes import Recipe
from ._store import Entry, Store
from ._writer import Writer


def as_ids(ids: Any) -> list[str]:
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise ValueError(f"Expected a list of ids, got {ids!r}. Wrap it in a list.")
    names = list(ids)
    for name in names:
        if not isinstance(name, str) or not name:
            raise ValueError(f"An id must be a string that is not empty; got {name!r}.")
    return list(map(str, names))


def add(
    store: Store, images: list[ImageSource], ids: list[str], method: str | None, n_jobs: int | None
) -> None:
    recipe = next(iter(store.recipes().values()), None)
    if recipe is None:
        recipe = Recipe.suiting(method or "embedding", list(map(area_of, images, range(len(ids)))))
    elif method not in (None, recipe.method):
        raise IndexFileError(
            f"{str(store.file)!r} uses {recipe.method}, and has no files to read again for "
            f"{method}. Add the images to a new index."
        )
    store.set("has_folder", False)
    writer = Writer(store, recipe, n_jobs)
    tasks = [
        Task(*pair, wants_keypoints=recipe.is_embedding, position=i)
        for i, pair in enumerate(zip(ids, images, strict=True))
    ]
    readings = []
    for chunk in map_chunks(partial(read_all, recipe), tasks, n_jobs):
        for reading in chunk:
            if reading.error is not None:
                raise reading.error
        readings += chunk
    for reading in readings:
        store.put_entry(reading.name, Entry(Stamp(0, 0, 0), writer.put(reading)))
    writer.finish()
    store.commit()


def remove(store: Store, ids: list[str], n_jobs: int | None) -> int:
    known = {name for name in ids if store.image_named(name) is not None}
    if known:
        writer = Writer(store, next(iter(store.recipes().values())), n_jobs)
        store.drop_entries(known)
        writer.finish()
        store.commit()
    return len(known)
