"""Brings an index up to date with its folder, committing as it goes.

`plan` compares the folder's listing with the stored files, and decides what to read, keep and
drop. `Update` carries that out, and `report_of` says what was done.
"""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from ..images import (
    IN_ICLOUD,
    READER,
    ImageError,
    Listing,
    Stamp,
    area_of,
    camera_data,
    map_chunks,
    open_picture,
    reason_for,
)
from . import storage
from .database import Database
from .errors import IndexFileError
from .method import Choice, Method
from .results import Note, Skipped, UpdateReport
from .storage import Entry, State
from .writer import Reading, Task, Writer, read_all

CHUNK_SIZE = 8  # Few enough that even camera photos are being kept within a second or two.
COMMIT_SECONDS = 1.0
COMMIT_SHARE = 0.1  # In a large index, commits are spaced so as to take about this of the time.
# Keypoints are most of the work. In a long update, files that are cheap to read again get theirs
# in a second pass, so that the search for similar images is complete sooner.
LONG_UPDATE, CHEAP_BYTES = 1000, 200_000
KEPT_SECONDS = 30 * 24 * 3600  # How long the features of a file that has gone are kept.
# The formats whose declared colours or geometry 0.4.0 could ignore.
ONCE_MISREAD = ".png", ".apng", ".avif", ".heic", ".heif", ".hif", ".jxl"
NOT_MOUNTED = "its drive is not mounted"


class Plan(NamedTuple):
    changes: dict[str, Entry | None]  # The known files whose state changes. None drops one.
    to_read: list[str]  # The files that are new, may have changed, or have no features yet.


def plan(
    listing: Listing, entries: Mapping[str, Entry], has_features: Container[int], prune: bool
) -> Plan:
    """Decide what an update must do. This touches neither the files nor the index."""
    lost, now = {} if prune else out_of_reach(listing, entries), int(time.time())

    def next_state(name: str, entry: Entry) -> Entry | None:
        if name in listing.images:
            # A file that returns changed must not be found by what it once held.
            is_same = entry.stamp == listing.images[name]
            return entry._replace(state=State.PRESENT, gone_at=None) if is_same else entry
        if name in lost:
            return entry._replace(state=State.MISSING)
        if prune or _is_excluded(listing, name) or now - (entry.gone_at or now) > KEPT_SECONDS:
            return None
        return _as_gone(entry)

    def is_settled(name: str) -> bool:
        entry = entries.get(name)
        if entry is None or entry.stamp != listing.images[name]:
            return False
        return entry.reader == READER if entry.image is None else entry.image in has_features

    to_read = [name for name in listing.images if not is_settled(name)]
    # Most files are present and stay so, and a large folder should not pay for those.
    unusual = (n for n, e in entries.items() if e.state != State.PRESENT or n not in listing.images)
    after = {name: next_state(name, entries[name]) for name in unusual}
    return Plan({name: entry for name, entry in after.items() if entry != entries[name]}, to_read)


def out_of_reach(listing: Listing, entries: Mapping[str, Entry]) -> dict[str, str]:
    """Tell which unlisted images may well be there, and which folder each is lost with.

    They are those under a folder that cannot be read or a link that leads nowhere, and all of them
    if the top folder has no image, as when its drive is not mounted.
    """
    blocked = {*listing.unreadable, *listing.dangling}
    if not listing.images:
        blocked.add("")
    if not blocked:
        return {}
    lost = {}
    for name, entry in entries.items():
        if not entry.is_held or name in listing.images or _is_excluded(listing, name):
            continue
        if causes := [place for place in [*_parents(name), name] if place in blocked]:
            lost[name] = causes[-1]
    return lost


def with_absent_folders(
    listing: Listing, entries: Mapping[str, Entry], mounts: Mapping[str, int]
) -> Listing:
    """Count as unreadable the subfolders of stored images that are unmounted or only in iCloud.

    ``mounts`` has the device that was last mounted at each subfolder. One that has lost its images
    but has that device still, or that never was a mount point, has been emptied by its owner.
    """
    reasons = dict.fromkeys(listing.in_icloud, IN_ICLOUD)
    reasons |= {name: NOT_MOUNTED for name in mounts if listing.mounts.get(name) != mounts[name]}
    if not reasons:
        return listing
    held = (n for n, entry in entries.items() if entry.is_held and not _is_excluded(listing, n))
    emptied = _folders_of(held) - _folders_of(listing.images)
    absent = {name: OSError(reasons[name]) for name in emptied.intersection(reasons)}
    return replace(listing, unreadable=absent | listing.unreadable)


def changes_nothing(db: Database, folder: Path, listing: Listing) -> bool:
    """Tell, without writing, whether an update would find no image changed, gone or new."""
    with db.transaction():
        entries, digests = storage.file_entries(db), storage.image_digests(db)
    changes, to_read = plan(listing, entries, digests, prune=False)
    for name, entry in changes.items():
        if entries[name].is_searchable != bool(entry and entry.is_searchable):
            return False

    def is_same(name: str) -> bool:
        entry, stamp = entries.get(name), listing.images[name]
        if entry and entry.is_searchable:
            return is_unchanged(folder / name, entry.stamp, digests[entry.image or 0])
        if entry and entry.image is None:  # It would be skipped again.
            return stamp.size == entry.stamp.size
        return _current_digest(folder / name, stamp) is None

    return all(map(is_same, to_read))


def is_unchanged(path: Path, then: Stamp, digest: bytes | None) -> bool:
    """A file whose times or inode alone have changed, as by chmod or a copy, is the same file."""
    try:
        now = Stamp.of(path.stat())
    except OSError:
        return False
    if not digest or now.size != then.size:
        return now[:2] == then[:2]
    return now == then or _current_digest(path, now) == digest


class Update:
    """One run over a database that is open for writing."""

    def __init__(
        self,
        db: Database,
        folder: Path,
        listing: Listing,
        entries: Mapping[str, Entry],
        prune: bool,
        n_jobs: int | None,
    ) -> None:
        with db.parsing("a setting"):
            known_mounts = {} if prune else dict(db.get("mounts") or {})
        listing = listing if prune else with_absent_folders(listing, entries, known_mounts)
        absent = {name: known_mounts[name] for name in listing.unreadable.keys() & known_mounts}
        self.mounts = listing.mounts | absent
        self.db, self.folder, self.listing, self.prune = db, folder, listing, prune
        self.n_jobs = n_jobs
        self.before, self.entries = entries, dict(entries)
        self.lost = {} if prune else out_of_reach(listing, entries)
        self.failures: dict[str, OSError] = {}

    def run(self, choice: Choice, shown: Path, only_known: bool = False) -> UpdateReport:
        """With ``only_known``, files that the index does not have yet are left for later."""
        db, names = self.db, self.before if only_known else self.listing.images
        writer = Writer(db, self._choose_method(choice), self.n_jobs)
        db.set("mounts", self.mounts or None)
        if db.get("unchecked") is None:  # The index is new, or is from before 0.5.0.
            self._begin_upgrade()
        self._follow_plan(writer, names)
        if not self.lost and self.entries != self.before and self.listing.images:
            areas = partial(storage.file_areas, db, writer.method.record.n_pixels or 0)
            if resized := writer.method.resized(areas):
                writer.commit()
                writer = Writer(db, resized, self.n_jobs)
                self._follow_plan(writer, names)
        self._mark_misread(writer)
        db.set("pending", 0)
        writer.finish(is_thorough=True)
        db.commit(stay=True)
        if self._second_pass(writer):
            writer.finish(is_thorough=True)
        db.commit()
        return report_of(shown, self.listing, self.before, self.entries, self.lost, self.failures)

    def _begin_upgrade(self) -> None:
        """Add the dates and cameras that were missed, and list the images to be checked."""
        attributes = dict(storage.each_attributes(self.db))
        for name in self.listing.images.keys() & self.entries.keys():
            if "date" not in attributes.get(name, ()):
                self._put_camera_data(name)
        self.db.set("has_camera_data", True)  # 0.4.0 goes by this.
        suspects = (e.image for n, e in self.entries.items() if n.lower().endswith(ONCE_MISREAD))
        self.db.set("unchecked", sorted(set(filter(None, suspects))))

    def _mark_misread(self, writer: Writer) -> None:
        """Tell from their headers which images 0.4.0 misread. Those that are away must wait."""
        with self.db.parsing("a setting"):
            unchecked = set(self.db.get("unchecked"))
        if not unchecked:
            return
        waiting = {name: e for name, e in self.entries.items() if e.image in unchecked}
        unchecked.intersection_update(entry.image for entry in waiting.values())
        for name, entry in waiting.items():
            if not (entry.is_searchable and name in self.listing.images):
                continue
            try:
                with open_picture(self.folder / name) as picture:
                    note, was_misread, area = picture.note, picture.was_misread, picture.area
            except (ImageError, OSError):  # It waits, as for a missing extra.
                continue
            if was_misread:
                storage.mark_misread(self.db, entry.image or 0, area)
            self._put(writer, name, entry._replace(remark=note))
            unchecked.discard(entry.image)
        self.db.set("unchecked", sorted(unchecked))

    def _choose_method(self, choice: Choice) -> Method:
        method = choice.method_to_write(self.db, lambda: list(self._areas()))
        record = next(iter(storage.records(self.db).values()), None)
        if self.lost and record and not method.has_same_features(record):
            current = choice.method_of(record)
            # Only the defaults have moved on, and that can wait.
            if current.descriptor is not None and method.name == current.name == record.method:
                return current
            raise IndexFileError(
                f"Cannot change the method while {str(self.folder / min(self.lost))!r} is out of "
                "reach: its features would be lost. Bring it back and run `update()`, or drop it "
                "with `update(prune=True)`."
            )
        method.require_descriptor(self.db.file)
        return method

    def _areas(self) -> Iterator[int]:
        for name in self.listing.images:
            with suppress(ImageError, OSError):
                yield area_of(self.folder / name)

    def _follow_plan(self, writer: Writer, names: Container[str]) -> None:
        """Note which files have come and gone, and read those of the named ones that need it."""
        has_features = storage.images_with_features(self.db, writer.record_id)
        changes, to_read = plan(self.listing, self.entries, has_features, self.prune)
        for name, entry in changes.items():
            self._put(writer, name, entry)
        unread = [name for name in to_read if name in names]
        if not (copies := self._group_identical_files(writer, unread, has_features)):
            return
        n_pending = sum(
            self._is_pending(name) for first, rest in copies.items() for name in [first, *rest]
        )
        self.db.set("pending", n_pending)
        writer.commit()
        for readings in self._batches(writer, self._tasks(list(copies)), "Indexing"):
            for reading in readings:
                first = reading.name
                known_as = None if self._is_pending(first) else self.entries[first].image
                image = None if reading.error else writer.put_image(reading, known_as)
                for name in [first, *copies[first]]:
                    n_pending -= self._is_pending(name)
                    # If the first has changed or gone meanwhile, the next update reads its copies.
                    if name == first or copies[first][name] == reading.digest:
                        self._save(writer, name, reading, image)
            self.db.set("pending", n_pending)
            writer.commit()

    def _group_identical_files(
        self, writer: Writer, unread: list[str], has_features: set[int]
    ) -> dict[str, dict[str, bytes]]:
        """Return the files to read, each with the others that have its digest.

        Those whose contents have features already are saved at once. Only a file that has the size
        of another needs its digest for this.
        """
        stamps = self.listing.images
        sizes = Counter(stamps[name].size for name in unread)
        if unread:
            sizes.update({entry.stamp.size for entry in self.entries.values() if entry.image})
        names = [name for name in unread if sizes[stamps[name].size] > 1]
        paths = [os.path.join(self.folder, name) for name in names]
        chunks = map_chunks(_digests_and_notes, paths, self.n_jobs, title="Hashing", unit="file")
        found = dict(zip(names, (each for chunk in chunks for each in chunk), strict=True))
        copies: dict[str, dict[str, bytes]] = defaultdict(dict)
        firsts: dict[bytes, str] = {}
        for name in unread:
            digest, note = found.get(name) or (b"", None)
            stored = storage.images_with_digest(self.db, digest) if digest else []
            if same := has_features.intersection(stored):
                self._put(writer, name, Entry(stamps[name], min(same), remark=note))
            elif digest and firsts.setdefault(digest, name) != name:
                copies[firsts[digest]][name] = digest
            else:
                copies[name] = {}
        return copies

    def _tasks(self, names: list[str]) -> list[Task]:
        has_keypoints, tasks = storage.images_with_keypoints(self.db), []
        for name in names:
            stamp, entry = self.listing.images[name], self.entries.get(name)
            is_done = entry is not None and entry.stamp == stamp and entry.image in has_keypoints
            is_deferred = len(names) > LONG_UPDATE and stamp.size < CHEAP_BYTES
            path = os.path.join(self.folder, name)
            tasks.append(Task(name, path, True, not (is_done or is_deferred)))
        return tasks

    def _second_pass(self, writer: Writer) -> bool:
        """Read the files whose keypoints were put off, or that an earlier reader decoded."""
        stale, has_keypoints = storage.stale_images(self.db), storage.images_with_keypoints(self.db)
        names = {
            entry.image: name
            for name, entry in self.entries.items()
            if entry.image in stale or entry.image not in has_keypoints
            if entry.is_searchable and name in self.listing.images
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
                    self._put(writer, reading.name, _as_gone(self.entries[reading.name]))
                # A file that has changed meanwhile is left to the next update.
                elif not reading.error and storage.images_with_digest(self.db, reading.digest):
                    writer.put_image(reading)
            writer.commit()
        return True

    def _batches(self, writer: Writer, tasks: list[Task], title: str) -> Iterator[list[Reading]]:
        """Yield readings whenever it is time to commit them."""
        readings: list[Reading] = []
        due, work = time.monotonic(), partial(read_all, writer.method)
        for chunk in map_chunks(work, tasks, self.n_jobs, CHUNK_SIZE, title):
            readings += chunk
            if (start := time.monotonic()) >= due:
                yield readings
                readings, end = [], time.monotonic()
                due = end + max(COMMIT_SECONDS, min((end - start) / COMMIT_SHARE, 10))
        if readings:
            yield readings

    def _is_pending(self, name: str) -> bool:
        """Tell whether a search now leaves a file out, or knows it by contents that it has lost."""
        entry = self.entries.get(name)
        return (
            entry is None
            or entry.state != State.PRESENT
            or entry.stamp[:2] != self.listing.images[name][:2]
        )

    def _save(self, writer: Writer, name: str, reading: Reading, image: int | None) -> None:
        error, stamp, known = reading.error, self.listing.images[name], self.entries.get(name)
        if error is None:
            self._put(writer, name, Entry(stamp, image, remark=reading.note))
        elif isinstance(error, ImageError):
            reader = READER if error.is_lasting else None
            self._put(writer, name, Entry(stamp, None, remark=error.reason, reader=reader))
        elif isinstance(error, FileNotFoundError):
            self._put(writer, name, known and _as_gone(known))
        else:
            self.failures[name] = error
            if known and known.is_held:
                self._put(writer, name, known._replace(state=State.MISSING))

    def _put(self, writer: Writer, name: str, entry: Entry | None) -> None:
        """Record a file's new state. None forgets the file."""
        if entry == self.entries.get(name):
            return
        if entry is None:
            del self.entries[name]
            writer.drop_file(name)
            return
        self.entries[name] = entry
        writer.put_file(name, entry)
        if entry.state == State.PRESENT:
            self._put_camera_data(name)

    def _put_camera_data(self, name: str) -> None:
        taken, camera = camera_data(self.folder / name)
        found = {"date": taken and taken.date().isoformat(), "camera": camera}
        storage.put_attributes(self.db, name, {key: found[key] for key in found if found[key]})


def report_of(
    folder: Path,
    listing: Listing,
    old: Mapping[str, Entry],
    new: Mapping[str, Entry],
    lost: Mapping[str, str],
    failures: dict[str, OSError],
) -> UpdateReport:
    """Say what an update did. ``lost`` has the folder that each missing image is lost with."""
    before, after = ({name: e for name, e in each.items() if e.is_held} for each in (old, new))
    both = [(entry, after[name]) for name, entry in before.items() if name in after]
    # Without an identity, as in format 1, the contents were not known either.
    n_changed = sum(
        a.stamp[:2] != b.stamp[:2] or (a.image != b.image and a.stamp.identity != 0)
        for a, b in both
    )
    reasons = {name: reason_for(error) for name, error in (listing.unreadable | failures).items()}
    reasons |= {name: str(entry.remark) for name, entry in new.items() if entry.image is None}
    for name, target in listing.enclosing.items():
        reasons[name] = f"the link leads to {target}, which holds this folder"
    for place, n in Counter(lost.values()).items():
        cause = "the link leads nowhere" if place in listing.dangling else "it has no images"
        subject = "1 missing image stays" if n == 1 else f"{n} missing images stay"
        reasons[place] = (
            f"{reasons.get(place, cause)}; {subject} indexed, out of the hits, until back in "
            "reach or dropped by `update(prune=True)`"
        )
    notes = {name: f"the link leads outside, to {to}" for name, to in listing.outside.items()}
    notes |= {name: entry.remark for name, entry in after.items() if entry.remark}
    return UpdateReport(
        added=len(after) - len(both),
        changed=n_changed,
        removed=len(before) - len(both),
        unchanged=len(both) - n_changed,
        skipped=[Skipped(folder / name, reasons[name]) for name in sorted(reasons)],
        missing=sum(entry.state == State.MISSING for entry in after.values()),
        notes=[Note(folder / name, notes[name]) for name in sorted(notes)],
    )


def _as_gone(entry: Entry) -> Entry | None:
    """A file that has an image is remembered for a while, in case it returns."""
    if entry.image is None:
        return None
    is_gone = entry.state == State.GONE
    return entry if is_gone else entry._replace(state=State.GONE, gone_at=int(time.time()))


def _is_excluded(listing: Listing, name: str) -> bool:
    return not listing.excluded.isdisjoint([name, *_parents(name)])


def _folders_of(names: Iterable[str]) -> set[str]:
    """Return every folder that holds one of some files, at any depth."""
    innermost = {name.rpartition("/")[0] for name in names}
    return {parent for folder in innermost for parent in _parents(folder + "/")}


def _parents(name: str) -> list[str]:
    """Return the folders that hold a file, from the top one, which is the empty string."""
    parts = name.split("/")
    return ["/".join(parts[:depth]) for depth in range(len(parts))]


def _digests_and_notes(paths: Sequence[str | Path]) -> list[tuple[bytes, str | None] | None]:
    """Return the digest of each file and any note on it, or None if it cannot be opened."""
    found: list[tuple[bytes, str | None] | None] = [None] * len(paths)
    for i, path in enumerate(paths):
        with suppress(ImageError, OSError), open_picture(path) as picture:
            found[i] = picture.digest, picture.note
    return found


@lru_cache(10_000)
def _current_digest(path: Path, stamp: Stamp) -> bytes | None:
    [found] = _digests_and_notes([path])
    return found[0] if found else None
