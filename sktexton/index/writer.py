"""Reads images on workers, and writes them to an index.

Each commit is a whole state: the files, the vectors and the inverted file agree with each other.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..descriptors import ModelError
from ..duplicates import Fingerprint, with_pixel_digest
from ..images import ImageError, ImageSource, open_picture
from ..matching import DECODED_AREA, features_of, features_versions
from . import storage, vectors
from .database import Database
from .errors import DamagedDataError
from .method import COLOR, PATTERN, Method, extract_features
from .storage import Entry
from .vectors import KEPT, MAX_UNLINKED, Arrays, Summary


class Task(NamedTuple):
    """An image for a worker to read."""

    name: str
    source: ImageSource
    wants_features: bool = True
    wants_keypoints: bool = True
    position: int | None = None  # In a call to `add`. Such an image cannot be looked at again.


@dataclass(frozen=True)
class Reading:
    """What a worker made of an image, packed for storage, or else why it could not."""

    name: str
    digest: bytes = b""
    area: int | None = None
    note: str | None = None
    features: bytes = b""
    keypoints: bytes = b""
    fingerprint: bytes = b""
    error: ImageError | OSError | None = None


def read_all(method: Method, tasks: Sequence[Task]) -> list[Reading]:
    """This runs on a worker, which sees neither the index nor any other image."""
    return [_read(method, task) for task in tasks]


def _read(method: Method, task: Task) -> Reading:
    digest = features = keypoints = packed_fingerprint = b""
    try:
        with open_picture(task.source, task.position) as picture:
            digest, area, note = picture.digest, picture.area, picture.note
            if task.wants_keypoints:  # These come first, since they need the finer decoding.
                keypoints = features_of(picture).to_bytes()
                fingerprint = Fingerprint.of(picture, DECODED_AREA)
            if task.wants_features:
                features = storage.pack(extract_features(method, picture))
        if task.wants_keypoints:
            if task.position is not None:
                fingerprint = with_pixel_digest(fingerprint, task.source)
            packed_fingerprint = fingerprint.to_bytes()
    except ImageError as error:
        # A copy, since the traceback holds the half-decoded pixels.
        copied = ImageError(error.name, error.reason, error.is_lasting)
        return Reading(task.name, digest, error=copied)
    except ModelError:
        raise
    except OSError as error:
        return Reading(task.name, digest, error=error.with_traceback(None))
    return Reading(task.name, digest, area, note, features, keypoints, packed_fingerprint)


class Writer:
    """Builds one method's part of an index. Searches use any older one until it is finished."""

    def __init__(self, db: Database, method: Method, n_jobs: int | None) -> None:
        self.db, self.method, self.n_jobs = db, method, n_jobs
        self._touched: set[int] = set()  # The images whose files or features have changed,
        self._replaced: set[int] = set()  # and those whose features have, since the last commit.
        known = [number for number, each in storage.records(db).items() if each == method.record]
        self.record_id = known[0] if known else self._add_record()
        self._spaces = [Arrays(db, self.record_id, space) for space in method.spaces]

    def put_image(self, reading: Reading, known_as: int | None = None) -> int:
        """Store what was read of an image, and return its id. It may be known without a digest."""
        db, digest = self.db, reading.digest
        same = storage.images_with_digest(db, digest)
        if not same and known_as and storage.fill_in_digest(db, known_as, digest, reading.area):
            same = [known_as]
        image = same[0] if same else storage.add_image(db, digest, reading.area)
        if reading.features and storage.put_features(db, self.record_id, image, reading.features):
            self._replaced.add(image)
            self._touched.add(image)
        if reading.keypoints:
            version = features_versions()[0]
            storage.put_keypoints(db, image, reading.fingerprint, reading.keypoints, version)
        return image

    def put_file(self, name: str, entry: Entry) -> None:
        self._touched.update(filter(None, [storage.image_named(self.db, name), entry.image]))
        storage.put_file(self.db, name, entry)

    def drop_file(self, name: str) -> bool:
        """Forget a file, and tell whether it was known."""
        self._touched.update(filter(None, [storage.image_named(self.db, name)]))
        return storage.drop_file(self.db, name)

    def commit(self) -> None:
        """Make the work so far searchable, and stay the writer."""
        self._update_vectors(is_final=False)
        storage.extend_segments(self.db, is_final=False)
        self.db.commit(stay=True)

    def finish(self, *, is_thorough: bool) -> None:
        """Fit in earnest, and drop what is no longer needed. The caller commits.

        A thorough finish looks at the whole index. Any other costs the same at any size.
        """
        db, touched = self.db, set(self._touched)
        for record_id in storage.records(db).keys() - {self.record_id}:
            storage.drop_record(db, record_id)
        self._update_vectors(is_final=True, max_unlinked=0 if is_thorough else MAX_UNLINKED)
        n_dropped = storage.drop_unnamed_images(db, None if is_thorough else touched)
        if n_dropped and storage.segments_are_mostly_unused(db):
            storage.drop_segments(db)
        storage.extend_segments(db)

    def repair(self) -> None:
        """Drop the rows that cannot be read, and make all that is derived from the rest again."""
        db = self.db
        self.method.require_descriptor(db.file)
        storage.drop_damaged_features(db, self.record_id, self.method.record)
        storage.drop_damaged_keypoints(db)
        for arrays in reversed(self._spaces):
            vectors.refit(arrays, self.method, self.n_jobs, is_final=True)
        storage.drop_segments(db)
        storage.extend_segments(db)

    def _add_record(self) -> int:
        """Start a new method. One that differs only past the first stage reads no image again."""
        db, method, records = self.db, self.method, storage.records(self.db)
        record_id = storage.add_record(db, method.record)
        for space in method.spaces:
            Arrays(db, record_id, space).put_summary(Summary(0, 0, 0))
        if method.record.fit is not None:
            owners = [number for number in records if records[number].fit == method.record.fit]
            fit = vectors.kept_fit(db, owners[0] if owners else record_id, method)
            Arrays(db, record_id, KEPT).put_fit(fit)
        if same := [number for number in records if method.has_same_features(records[number])]:
            storage.copy_features(db, same[0], record_id)
            self._touched |= storage.images_with_features(db, record_id)
        for abandoned in list(records)[1:]:
            storage.drop_record(db, abandoned)
        return record_id

    def _update_vectors(self, is_final: bool, max_unlinked: int = MAX_UNLINKED) -> None:
        db, touched = self.db, np.array(sorted(self._touched), np.int32)
        for record_id, record in storage.records(db).items():
            wanted = storage.searchable_images(db, record_id, touched.tolist())
            unwanted = np.setdiff1d(touched, wanted)
            if record_id != self.record_id:  # Searches still use it, so it must lose what goes.
                storage.drop_features(db, record_id, unwanted)
                for space in (COLOR, PATTERN):
                    with suppress(
                        DamagedDataError
                    ):  # It has no such space, or a reader repairs it.
                        arrays = Arrays(db, record_id, space)
                        vectors.drop_rows(arrays, Method(record, None), unwanted)
                continue
            unwanted = np.union1d(unwanted, np.array(list(self._replaced), np.int32))
            try:
                for arrays in reversed(self._spaces):  # The largest arrays are made last.
                    vectors.follow_changes(
                        arrays, self.method, wanted, unwanted, self.n_jobs, is_final, max_unlinked
                    )
            except DamagedDataError:
                self.repair()
        self._touched.clear()
        self._replaced.clear()
