"""Adds and removes images by id, in an index that has no folder. Each call is one commit."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from ...images import ImageSource, Stamp, area_of, map_chunks
from .._recipe import Choice
from ..storage import files, images
from ..storage.store import Store
from .reading import Task, read_all
from .writer import Writer


def as_ids(ids: Any) -> list[str]:
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise ValueError(f"Expected a list of ids, got {ids!r}. Wrap it in a list.")
    names = list(ids)
    for name in names:
        if not isinstance(name, str) or not name:
            raise ValueError(f"An id must be a string that is not empty; got {name!r}.")
    return list(map(str, names))


def add(
    store: Store, sources: list[ImageSource], ids: list[str], choice: Choice, n_jobs: int | None
) -> None:
    if record := next(iter(images.records(store).values()), None):
        choice.check_same(record, store.file, with_name=True)
        recipe = choice.recipe_of(record)
        recipe.require(store.file)
    else:
        recipe = choice.wanted([], lambda: list(map(area_of, sources, range(len(ids)))))
    store.set("has_folder", False)
    writer = Writer(store, recipe, n_jobs)
    tasks = [Task(*pair, position=i) for i, pair in enumerate(zip(ids, sources, strict=True))]
    for chunk in map_chunks(partial(read_all, recipe), tasks, n_jobs):
        for reading in chunk:
            if reading.error is not None:
                raise reading.error
            files.put(store, reading.name, files.Entry(Stamp(0, 0, 0), writer.put(reading)))
    writer.finish(is_thorough=False)
    store.commit()


def remove(store: Store, ids: list[str], choice: Choice, n_jobs: int | None) -> int:
    n_removed = sum(files.drop(store, name) for name in ids)
    if n_removed:
        record = next(iter(images.records(store).values()))
        recipe = choice.recipe_of(record)
        if recipe.is_outdated:
            recipe.require(store.file)
        Writer(store, recipe, n_jobs).finish(is_thorough=False)
        store.commit()
    return n_removed
