"""Brings an index up to date with its folder, committing as it goes."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from tqdm.auto import tqdm

from ..images import (
    READER,
    ImageError,
    Listing,
    area_of,
    list_images,
    map_chunks,
    reason_for,
)
from ._errors import IndexFileError
from ._keypoints import file_keypoints
from ._ownership import check_folder
from ._plan import files_to_keep, files_to_read
from ._reading import Reading, Task, read_all
from ._recipes import Recipe
from ._results import Note, Skipped, UpdateReport
from ._store import LACKING_KEYPOINTS, Entry, Store
from ._writer import Writer

CHUNK_SIZE = 8  # Few enough that even camera photos are being kept within a second or two.
COMMIT_SECONDS = 1.0
COMMIT_SHARE = 0.1  # In a large index, commits are spaced so as to take about this of the time.
# Keypoints are most of the work. In a long update, files that are cheap to read again get theirs
# in a second pass, so that look-alike search is complete sooner.
LONG_UPDATE, CHEAP_BYTES = 1000, 200_000
AREA_DRIFT = 1.25  # How far the median area may move before the papers' descriptors follow it.


class Update:
    """One run over a store that is open for writing."""

    def __init__(self, store: Store, folder: Path, n_jobs: int | None, verbose: bool) -> None:
        self.store, self.folder, self.n_jobs, self.verbose = store, folder, n_jobs, verbose
        self.before = store.entries()
        self.entries = dict(self.before)
        self.listing = Listing()
        self.failures: dict[str, OSError] = {}
        self.kept: dict[str, str] = {}

    def run(self, method: str | None, exclude: list[str], prune: bool) -> UpdateReport:
        self._list(exclude, prune)
        gone = [name for name in self.before if name not in self.listing.images]
        self.kept = {} if prune else files_to_keep(self.listing, self.before, gone)
        method = method or self.store.get("method", "embedding")
        if self.kept and any(r.method != method for r in list(self.store.recipes().values())[:1]):
            raise IndexFileError(
                f"Cannot change the method while {str(self.folder / min(self.kept))!r} is out of "
                "reach: its description would be lost. Bring it back, or drop it with --prune."
            )
        writer = Writer(self.store, self._recipe(method), self.n_jobs)
        self._drop(name for name in gone if name not in self.kept)
        self._read(writer, self.listing.images)
        if not self.kept and (resized := self._resized(writer.recipe)):
            writer = Writer(self.store, resized, self.n_jobs)
            self._read(writer, self.listing.images)

        # A file whose image has turned up under a new name was moved, not lost.
        arrived = {e.image for name, e in self.entries.items() if name not in self.before} - {None}
        moved = {name for name in self.kept if self.before[name].image in arrived}
        if moved:
            unmoved = {name: e for name, e in self.before.items() if name not in moved}
            lost = [name for name in gone if name not in moved]
            self.kept = files_to_keep(self.listing, unmoved, lost)
            self._drop(name for name in gone if name in self.entries and name not in self.kept)
        self._finish(writer)
        return self._report()

    def describe_old_rows(self) -> None:
        """Replace the vectors of format 1, and neither add nor drop any file."""
        self._list(self.store.get("exclude", []), prune=False)
        gone = [name for name in self.before if name not in self.listing.images]
        self.kept = files_to_keep(self.listing, self.before, gone)
        writer = Writer(self.store, Recipe.suiting("embedding", []), self.n_jobs)
        self._read(writer, self.before)
        self._finish(writer)

    def _list(self, exclude: list[str], prune: bool) -> None:
        self.listing = list_images(self.folder, exclude)
        if not prune:
            check_folder(self.store, self.folder, self.before, self.listing)
        self.store.set("has_folder", True)
        self.store.set("exclude", exclude)
        if self.listing.images or not self.before:
            self.store.set("folder", os.path.realpath(self.folder))

    def _recipe(self, method: str) -> Recipe:
        for recipe in reversed(self.store.recipes().values()):
            if recipe.method == method:
                return recipe
        recipe = Recipe.suiting(method, [])
        return recipe if recipe.is_embedding else Recipe.suiting(method, list(self._areas()))

    def _areas(self) -> Iterator[int]:
        for name in self.listing.images:
            with suppress(ImageError, OSError):
                yield area_of(self.folder / name)

    def _resized(self, recipe: Recipe) -> Recipe | None:
        """Return another recipe if the folder has come to hold images of quite another size."""
        if recipe.is_embedding or self.entries == self.before:
            return None
        query = "SELECT coalesce(area, ?) FROM files JOIN images ON id = image"
        areas = self.store.column(query, recipe.n_pixels)
        fresh = Recipe.suiting(recipe.method, areas or [recipe.n_pixels])
        return None if 1 / AREA_DRIFT <= fresh.n_pixels / recipe.n_pixels <= AREA_DRIFT else fresh

    def _put(self, name: str, entry: Entry) -> None:
        if entry != self.entries.get(name):
            self.entries[name] = entry
            self.store.put_entry(name, entry)

    def _drop(self, names: Iterable[str]) -> None:
        names = list(names)
        self.store.drop_entries(names)
        for name in names:
            del self.entries[name]

    def _read(self, writer: Writer, names: Iterable[str]) -> None:
        """Read those of the named files that need it."""
        for name, entry in list(self.entries.items()):
            if name in self.kept or (entry.is_missing and name in self.listing.images):
                self._put(name, entry._replace(is_missing=name in self.kept))
        tasks = self._tasks(writer, set(names))
        if not tasks:
            return
        n_pending = sum(not self._is_accounted_for(task.name) for task in tasks)
        self.store.set("pending", n_pending)
        self.store.commit(stay=True)

        for readings in self._batches(writer, tasks, "Indexing"):
            n_pending -= self._save(writer, readings)
            self.store.set("pending", n_pending)
            writer.checkpoint()

    def _find_keypoints(self, writer: Writer) -> None:
        """Read the files whose keypoints were left until look-alike search was working."""
        lacking = set(self.store.column(LACKING_KEYPOINTS))
        names = {
            entry.image: name
            for name, entry in self.entries.items()
            if entry.image in lacking and name in self.listing.images and not entry.is_missing
        }
        paths = ((name, os.path.join(self.folder, name)) for name in names.values())
        tasks = [Task(*pair, is_known=True, wants_keypoints=True) for pair in paths]
        for readings in self._batches(writer, tasks, "Keypoints") if tasks else ():
            for reading in readings:
                # A file that has changed or gone meanwhile is the next update's business.
                for image in self.store.images_with(reading.digest) if reading.keypoints else ():
                    writer.put(reading, image)
            self.store.commit(stay=True)
            file_keypoints(self.store, is_final=False)
        file_keypoints(self.store, is_final=True)

    def _batches(self, writer: Writer, tasks: list[Task], title: str) -> Iterator[list[Reading]]:
        """Yield readings whenever it is time to commit them."""
        readings: list[Reading] = []
        due, work = time.monotonic(), partial(read_all, writer.recipe)
        with tqdm(
            total=len(tasks), desc=title, unit="image", leave=False, disable=not self.verbose
        ) as bar:
            for chunk in map_chunks(work, tasks, self.n_jobs, CHUNK_SIZE):
                readings += chunk
                bar.update(len(chunk))
                if (start := time.monotonic()) >= due:
                    yield readings
                    readings, end = [], time.monotonic()
                    due = end + max(COMMIT_SECONDS, min((end - start) / COMMIT_SHARE, 10))
        if readings:
            yield readings

    def _tasks(self, writer: Writer, names: set[str]) -> list[Task]:
        described = writer.described()
        unread = [n for n in files_to_read(self.listing, self.entries, described) if n in names]
        # A worker is told only of digests that its file could have: those of its size.
        sizes = {entry.image: entry.stamp.size for entry in self.before.values()}
        by_size = defaultdict(set)
        for image, digest in described.items() if unread else ():
            by_size[sizes.get(image)].add(digest)
        tasks = []
        for name in unread:
            size, path = self.listing.images[name].size, os.path.join(self.folder, name)
            is_deferred = len(unread) > LONG_UPDATE and size < CHEAP_BYTES
            wants_keypoints = writer.recipe.is_embedding and not is_deferred
            is_known = self._carried_image(name) in described
            tasks.append(Task(name, path, by_size.get(size, ()), is_known, wants_keypoints))
        return tasks

    def _carried_image(self, name: str) -> int | None:
        """Return the image of an unchanged file from format 1, which knew only size and time."""
        entry = self.entries.get(name)
        is_carried = entry is not None and entry.stamp == (*self.listing.images[name][:2], 0)
        return entry.image if entry and is_carried else None

    def _is_accounted_for(self, name: str) -> bool:
        entry = self.entries.get(name)
        return entry is not None and (entry.image is not None or entry.is_skipped)

    def _save(self, writer: Writer, readings: list[Reading]) -> int:
        """Write the readings, and return how many of them were pending."""
        n_pending = sum(not self._is_accounted_for(reading.name) for reading in readings)
        for reading in readings:
            name, error, stamp = reading.name, reading.error, self.listing.images[reading.name]
            if error is None:
                image = writer.put(reading, self._carried_image(name))
                self._put(name, Entry(stamp, image, remark=reading.note))
            elif isinstance(error, ImageError):
                reader = READER if error.is_lasting else None
                self._put(name, Entry(stamp, None, False, error.reason, reader))
            else:  # The drive may have gone since it was listed, so nothing is dropped.
                if not isinstance(error, FileNotFoundError):
                    self.failures[name] = error
                if name in self.entries and not self.entries[name].is_skipped:
                    self._put(name, self.entries[name]._replace(is_missing=True))
        return n_pending

    def _finish(self, writer: Writer) -> None:
        writer.finish()
        old = [e for e in self.entries.values() if e.image is None and not e.is_skipped]
        self.store.set("pending", sum(not entry.is_missing for entry in old))
        if not old:
            self.store.db.execute("DELETE FROM old_vectors")
        if writer.recipe.is_embedding:
            self.store.commit(stay=True)
            self._find_keypoints(writer)
        self.store.commit()

    def _report(self) -> UpdateReport:
        before, after = (
            {name: entry for name, entry in entries.items() if not entry.is_skipped}
            for entries in (self.before, self.entries)
        )
        both = [(entry, after[name]) for name, entry in before.items() if name in after]
        n_changed = sum(
            old.stamp[:2] != new.stamp[:2] or old.image not in (None, new.image)
            for old, new in both
        )
        listing = self.listing
        reasons = {name: reason_for(e) for name, e in (listing.unreadable | self.failures).items()}
        reasons |= {name: str(e.remark) for name, e in self.entries.items() if e.is_skipped}
        for name, target in listing.enclosing.items():
            reasons[name] = f"the link leads to {target}, which holds this folder"
        for place, n in Counter(self.kept.values()).items():
            cause = "the link leads nowhere" if place in listing.dangling else "files have gone"
            subject = "1 missing image stays" if n == 1 else f"{n} missing images stay"
            reasons[place] = (
                f"{reasons.get(place, cause)}; {subject} indexed, out of the hits, until back in "
                "reach or dropped by `sktexton index FOLDER --prune`"
            )
        notes = {name: f"the link leads outside, to {to}" for name, to in listing.outside.items()}
        notes |= {name: entry.remark for name, entry in after.items() if entry.remark}
        return UpdateReport(
            added=len(after) - len(both),
            changed=n_changed,
            removed=len(before) - len(both),
            unchanged=len(both) - n_changed,
            skipped=[Skipped(self.folder / name, reasons[name]) for name in sorted(reasons)],
            missing=sum(entry.is_missing for entry in after.values()),
            notes=[Note(self.folder / name, notes[name]) for name in sorted(notes)],
        )
