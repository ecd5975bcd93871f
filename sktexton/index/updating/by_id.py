"""Adds and removes images by id, in an index that has no folder. Each call is one commit."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from ...images import ImageSource, Stamp, area_of, map_chunks
from .._recipe import Choice
from ..storage import attributes, files, images
from ..storage.database import Database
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


def as_attributes(rows: Any, n_ids: int) -> list[dict[str, Any]]:
    """Check a dict for each id. None and NaN are blanks, which are left out."""
    is_list = isinstance(rows, Iterable) and not isinstance(rows, Mapping)
    rows = list(rows) if is_list else [None]
    if len(rows) != n_ids or not all(isinstance(row, Mapping) for row in rows):
        raise ValueError(f"attributes must be a list of dicts, one for each of the {n_ids} ids.")
    checked: list[dict[str, Any]] = [{} for _ in rows]
    for row, kept in zip(rows, checked, strict=True):
        for name, given in row.items():
            value = _as_plain(given)
            is_infinite = isinstance(value, float) and math.isinf(value)
            if (
                not isinstance(name, str)
                or not isinstance(value, str | int | float | None)
                or is_infinite
            ):
                raise ValueError(
                    f"An attribute is a name with a text or a number; got {name!r}: {value!r}."
                )
            if value is not None and not (isinstance(value, float) and math.isnan(value)):
                kept[name] = value
    return checked


def _as_plain(value: Any) -> Any:
    """Take what NumPy, pandas and databases give for a number or a blank."""
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, np.generic):
        return value.item()
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def set_attributes(db: Database, ids: list[str], rows: list[dict[str, Any]]) -> None:
    """The caller commits."""
    for name, row in zip(ids, rows, strict=True):
        if files.image_named(db, name) is None:
            raise ValueError(f"{name!r} is not in the store.")
        attributes.put(db, name, row)


def add(
    db: Database,
    sources: list[ImageSource],
    ids: list[str],
    rows: list[dict[str, Any]] | None,
    choice: Choice,
    n_jobs: int | None,
) -> None:
    if record := next(iter(images.records(db).values()), None):
        choice.check_same(record, db.file, with_name=True)
        recipe = choice.recipe_of(record)
        recipe.require(db.file)
    else:
        recipe = choice.wanted([], lambda: list(map(area_of, sources, range(len(ids)))))
    db.set("has_folder", False)
    writer = Writer(db, recipe, n_jobs)
    tasks = [Task(*pair, position=i) for i, pair in enumerate(zip(ids, sources, strict=True))]
    for chunk in map_chunks(partial(read_all, recipe), tasks, n_jobs):
        for reading in chunk:
            if reading.error is not None:
                raise reading.error
            files.put(db, reading.name, files.Entry(Stamp(0, 0, 0), writer.put(reading)))
    if rows is not None:
        set_attributes(db, ids, rows)
    writer.finish(is_thorough=False)
    db.commit()


def remove(db: Database, ids: list[str], choice: Choice, n_jobs: int | None) -> int:
    n_removed = sum(files.drop(db, name) for name in ids)
    for name in ids:
        attributes.put(db, name, {})
    if n_removed:
        record = next(iter(images.records(db).values()))
        recipe = choice.recipe_of(record)
        if recipe.is_outdated:
            recipe.require(db.file)
        Writer(db, recipe, n_jobs).finish(is_thorough=False)
        db.commit()
    return n_removed
