"""What a server knows of its folder: the index, the work under way, and the thumbnails."""

import os
import threading
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from flask import abort, current_app

from ..images import ImageSource
from ..index import (
    Catalog,
    DuplicateSet,
    EmptyIndexError,
    ImageIndex,
    IndexFileError,
    Item,
    Status,
    UpdateReport,
)
from . import groupings
from .jobs import Job
from .thumbnails import LARGE_SIDE, Thumbnail, make_thumbnail
from .uploads import Upload, Uploads

GONE = "That picture has changed, or is no longer in the folder. Pick another."


class Collection:
    def __init__(
        self,
        folder: Path,
        index_file: Path | None,
        table: Path | None = None,
        file_column: str | None = None,
    ) -> None:
        self.folder = Path(os.path.abspath(folder))
        self.index = ImageIndex(
            self.folder, index_file and index_file.absolute(), table=table, file_column=file_column
        )
        self.catalog, self.uploads = Catalog(self.folder, self.index.index_file), Uploads()
        self.thumbnail = lru_cache(2000)(self._thumbnail)  # About 60 MB when full.
        self.large_picture = lru_cache(32)(partial(self._thumbnail, side=LARGE_SIDE))
        self._groupings: dict[str, tuple[tuple[str, Job], Job]] = {}
        self._lock = threading.Lock()
        self.status()  # An index that is damaged, or another folder's, is an error now.
        self.update = self._start_update(prune=False)

    def status(self) -> Status:
        with suppress(EmptyIndexError):
            return self.index.status()
        return Status()

    def update_again(self, prune: bool) -> None:
        with self._lock:
            if not self.update.is_running:
                self.update = self._start_update(prune)

    def grouping(self, kind: str) -> tuple[Job, list[DuplicateSet] | None]:
        """Return the search for a kind of set, and once it has ended well, what still holds.

        It starts anew after each update, and after any other change to the index.
        """
        if not self.status().searchable:
            raise EmptyIndexError
        with self._lock:
            is_settled, state = not self.update.is_running, (self.catalog.revision(), self.update)
            seen, job = self._groupings.get(kind, (None, None))
            if job is None or (seen != state and is_settled):
                if job is not None:
                    job.stop()
                job = Job(partial(groupings.find, kind, self.folder, self.index.index_file))
                self._groupings[kind] = state, job
        if job.is_running or job.error:
            return job, None
        return job, groupings.still_true(job.result, kind, self.catalog)

    def find(self, key: str) -> Item | Upload:
        if key.startswith("photo-"):
            message = "That photo is no longer kept. Drop, paste or choose it again."
            return self.uploads.get(key) or abort(404, message)
        item = self.catalog.keyed(key) or abort(404, GONE)
        return self.catalog.unchanged([item.id]).get(item.id) or abort(404, GONE)

    def close(self) -> None:
        for job in [self.update, *(job for _, job in self._groupings.values())]:
            job.stop()

    def _start_update(self, prune: bool) -> Job:
        arguments = (
            self.folder,
            self.index.index_file,
            self.index.table,
            self.index.file_column,
            prune,
        )
        return Job(partial(_update, *arguments), self._warm_up)

    def _thumbnail(self, key: str, **options: int) -> Thumbnail:
        return make_thumbnail(source_of(self.find(key)), **options)

    def _warm_up(self) -> None:
        """Load the vectors and the compiled loops before the first click needs them."""
        with suppress(IndexFileError, ImportError, OSError, ValueError):
            self.index.search([item.path for item in self.catalog.page(0, 1)])


def _update(
    folder: Path, index_file: Path, table: Any, file_column: str | None, prune: bool
) -> UpdateReport:
    return ImageIndex(folder, index_file, table=table, file_column=file_column).update(prune=prune)


def source_of(picture: Item | Upload) -> ImageSource:
    return picture.path if isinstance(picture, Item) else picture.contents


def collection() -> Collection:
    """Return the collection of the app that is answering a request."""
    return current_app.extensions["sktexton"]
