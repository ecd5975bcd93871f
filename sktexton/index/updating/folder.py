"""Brings an index up to date with its folder, committing as it goes."""

import os
import time
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..._progress import Progress
from ...images import READER, ImageError, area_of, camera_data, list_images, map_chunks
from .._errors import IndexFileError
from .._ownership import check_folder
from .._recipe import Choice, Recipe
from .._results import UpdateReport
from ..storage import attributes, features, files, images
from ..storage.database import Database
from ..storage.files import Entry, State
from .plan import files_to_read, is_excluded, out_of_reach, possible_twins
from .reading import Reading, Task, digests_of, read_all
from .report import report_of
from .writer import Writer

CHUNK_SIZE = 8  # Few enough that even camera photos are being kept within a second or two.
COMMIT_SECONDS = 1.0
COMMIT_SHARE = 0.1  # In a large index, commits are spaced so as to take about this of the time.
# Keypoints are most of the work. In a long update, files that are cheap to read again get theirs
# in a second pass, so that look-alike search is complete sooner.
LONG_UPDATE, CHEAP_BYTES = 1000, 200_000
KEPT_SECONDS = 30 * 24 * 3600  # How long the description of a file that has gone is kept.


class Update:
    """One run over a database that is open for writing."""

    def __init__(
        self,
        db: Database,
        folder: Path,
        exclude: list[str],
        prune: bool,
        n_jobs: int | None,
        verbose: bool,
    ) -> None:
        self.db, self.folder, self.prune = db, folder, prune
        self.n_jobs, self.verbose = n_jobs, verbose
        self.before = files.entries(db)
        self.entries = dict(self.before)
        self.listing = list_images(folder, exclude)
        self.failures: dict[str, OSError] = {}
        if not prune:
            check_folder(db, folder, self.before, self.listing)
        self.lost = {} if prune else out_of_reach(self.listing, self.before)
        db.set("has_folder", True)
        db.set("exclude", exclude)
        if self.listing.images or not self.before:
            db.set("folder", os.path.realpath(folder))

    def run(self, choice: Choice, *, only_known: bool = False) -> None:
        """With ``only_known``, files that the index does not have yet are left for later."""
        writer = Writer(self.db, self._recipe(choice), self.n_jobs)
        names = self.before if only_known else self.listing.images
        self._follow_listing()
        if not self.db.get("has_camera_data"):  # The index is new, or is from before 0.4.0.
            for name in self.listing.images.keys() & self.entries.keys():
                self._put_camera_data(name)
            self.db.set("has_camera_data", True)
        self._read(writer, names)
        if not self.lost and self.entries != self.before and self.listing.images:
            areas = partial(images.areas, self.db, writer.recipe.record.n_pixels or 0)
            if resized := writer.recipe.resized(areas):
                writer.commit()
                writer = Writer(self.db, resized, self.n_jobs)
                self._read(writer, names)
        self.db.set("pending", 0)
        writer.finish(is_thorough=True)
        self.db.commit(stay=True)
        if self._read_again(writer):
            writer.finish(is_thorough=True)
        self.db.commit()

    def report(self, shown: Path) -> UpdateReport:
        return report_of(shown, self.listing, self.before, self.entries, self.lost, self.failures)

    def _recipe(self, choice: Choice) -> Recipe:
        records = list(images.records(self.db).values())
        recipe = choice.wanted(records, lambda: list(self._areas()))
        if self.lost and records and recipe.record != records[0]:
            current = choice.recipe_of(records[0])
            # Only the defaults have moved on, and that can wait.
            if current.descriptor is not None and recipe.name == current.name == records[0].method:
                return current
            raise IndexFileError(
                f"Cannot change the method while {str(self.folder / min(self.lost))!r} is out of "
                "reach: its description would be lost. Bring it back and run `sktexton index "
                "FOLDER`, or drop it with --prune."
            )
        recipe.require(self.db.file)
        return recipe

    def _areas(self) -> Iterator[int]:
        for name in self.listing.images:
            with suppress(ImageError, OSError):
                yield area_of(self.folder / name)

    def _follow_listing(self) -> None:
        """Note which known files are there, out of reach or gone."""
        now = int(time.time())
        for name, entry in self.before.items():
            if name in self.listing.images:
                # A file that returns changed must not be found by what it once held.
                if entry.state != State.PRESENT and entry.stamp == self.listing.images[name]:
                    self._put(name, entry._replace(state=State.PRESENT, gone_at=None))
            elif name in self.lost:
                self._put(name, entry._replace(state=State.MISSING))
            elif (
                self.prune
                or is_excluded(self.listing, name)
                or now - (entry.gone_at or now) > KEPT_SECONDS
            ):
                self._drop(name)
            else:
                self._mark_gone(name)

    def _mark_gone(self, name: str) -> None:
        entry = self.entries[name]
        if entry.image is None:
            self._drop(name)
        elif entry.state != State.GONE:
            self._put(name, entry._replace(state=State.GONE, gone_at=int(time.time())))

    def _put(self, name: str, entry: Entry) -> None:
        if entry != self.entries.get(name):
            self.entries[name] = entry
            files.put(self.db, name, entry)
            if entry.state == State.PRESENT:
                self._put_camera_data(name)

    def _put_camera_data(self, name: str) -> None:
        taken, camera = camera_data(self.folder / name)
        found = {"date": taken and taken.date().isoformat(), "camera": camera}
        attributes.put(self.db, name, {key: value for key, value in found.items() if value})

    def _drop(self, name: str) -> None:
        del self.entries[name]
        files.drop(self.db, name)
        attributes.put(self.db, name, {})

    def _read(self, writer: Writer, names: Container[str]) -> None:
        """Read those of the named files that need it, and identical ones only once."""
        described = images.described(self.db, writer.descriptor)
        unread = [
            name for name in files_to_read(self.listing, self.entries, described) if name in names
        ]
        twins = self._twins(unread, described)
        if not twins:
            return
        is_long = len(twins) > LONG_UPDATE
        has_features = features.up_to_date(self.db)
        tasks = []
        for name in twins:
            stamp, entry = self.listing.images[name], self.entries.get(name)
            is_done = entry is not None and entry.stamp == stamp and entry.image in has_features
            is_deferred = is_long and stamp.size < CHEAP_BYTES
            tasks.append(
                Task(name, os.path.join(self.folder, name), True, not (is_done or is_deferred))
            )
        n_pending = sum(
            self._is_pending(name) for first, rest in twins.items() for name in [first, *rest]
        )
        self.db.set("pending", n_pending)
        writer.commit()
        for readings in self._batches(writer, tasks, "Indexing"):
            for reading in readings:
                known_as = None
                if not self._is_pending(reading.name):
                    known_as = self.entries[reading.name].image
                image = None if reading.error else writer.put(reading, known_as)
                for name in [reading.name, *twins[reading.name]]:
                    n_pending -= self._is_pending(name)
                    # If the first has changed or gone meanwhile, the next update reads its twins.
                    if name == reading.name or twins[reading.name][name] == reading.digest:
                        self._save(name, reading, image)
            self.db.set("pending", n_pending)
            writer.commit()

    def _twins(self, unread: list[str], described: set[int]) -> dict[str, dict[str, bytes]]:
        """Return the files to describe, each with the others that have its digest.

        Those whose contents are described already are saved at once.
        """
        names = possible_twins(self.listing, self.entries, unread)
        chunks = map_chunks(
            digests_of, [os.path.join(self.folder, name) for name in names], self.n_jobs
        )
        found = dict(zip(names, (each for chunk in chunks for each in chunk), strict=True))
        twins: dict[str, dict[str, bytes]] = defaultdict(dict)
        firsts: dict[bytes, str] = {}
        for name in unread:
            digest, note = found.get(name) or (b"", None)
            if digest and (same := described.intersection(images.with_digest(self.db, digest))):
                self._put(name, Entry(self.listing.images[name], min(same), remark=note))
            elif digest and firsts.setdefault(digest, name) != name:
                twins[firsts[digest]][name] = digest
            else:
                twins[name] = {}
        return twins

    def _is_pending(self, name: str) -> bool:
        """Tell whether a search now leaves a file out, or knows it by contents that it has lost."""
        entry = self.entries.get(name)
        return (
            entry is None
            or entry.state != State.PRESENT
            or entry.stamp[:2] != self.listing.images[name][:2]
        )

    def _save(self, name: str, reading: Reading, image: int | None) -> None:
        error, stamp = reading.error, self.listing.images[name]
        if error is None:
            self._put(name, Entry(stamp, image, remark=reading.note))
        elif isinstance(error, ImageError):
            reader = READER if error.is_lasting else None
            self._put(name, Entry(stamp, None, remark=error.reason, reader=reader))
        elif isinstance(error, FileNotFoundError):
            if name in self.entries:
                self._mark_gone(name)
        else:
            self.failures[name] = error
            if name in self.entries and self.entries[name].is_held:
                self._put(name, self.entries[name]._replace(state=State.MISSING))

    def _read_again(self, writer: Writer) -> bool:
        """Read the files whose keypoints were put off, or that an earlier reader described."""
        stale, has_features = images.stale(self.db), features.up_to_date(self.db)
        names = {
            entry.image: name
            for name, entry in self.entries.items()
            if entry.image and entry.state == State.PRESENT and name in self.listing.images
            if entry.image in stale or entry.image not in has_features
        }
        tasks = [
            Task(name, os.path.join(self.folder, name), image in stale)
            for image, name in names.items()
        ]
        if not tasks:
            return False
        for readings in self._batches(writer, tasks, "Keypoints"):
            for reading in readings:
                if isinstance(reading.error, FileNotFoundError):
                    self._mark_gone(reading.name)
                # A file that has changed meanwhile is the next update's business.
                elif not reading.error and images.with_digest(self.db, reading.digest):
                    writer.put(reading)
            writer.commit()
        return True

    def _batches(self, writer: Writer, tasks: list[Task], title: str) -> Iterator[list[Reading]]:
        """Yield readings whenever it is time to commit them."""
        readings: list[Reading] = []
        due, work = time.monotonic(), partial(read_all, writer.recipe)
        with Progress(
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
