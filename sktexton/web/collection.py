"""What a server knows of its folder: the index, the work under way, and the thumbnails."""

import os
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from flask import abort, current_app

from ..images import ImageSource
from ..index import Catalog, EmptyIndexError, ImageIndex, IndexFileError, Item, Status
from .jobs import Job
from .thumbnails import LARGE_SIDE, Thumbnail, make_thumbnail
from .uploads import Upload, Uploads


class Collection:
    def __init__(self, folder: Path, index_file: Path | None) -> None:
        self.folder = Path(os.path.abspath(folder))
        self.index = ImageIndex(self.folder, index_file and index_file.absolute())
        self.catalog, self.uploads = Catalog(self.folder, self.index.index_file), Uploads()
        self.thumbnail = lru_cache(2000)(self._thumbnail)  # About 60 MB when full.
        self.large_picture = lru_cache(32)(self._large_picture)
        self._arguments = [str(self.folder), "--index", str(self.index.index_file)]
        self._groupings: dict[str, tuple[str, Job]] = {}
        self._lock = threading.Lock()
        self.status()  # An index that is damaged, or another folder's, is an error now.
        self.update = Job(["index", *self._arguments], self._warm_up)

    def status(self) -> Status:
        with suppress(EmptyIndexError):
            return self.index.status()
        return Status()

    def update_again(self, prune: bool) -> None:
        with self._lock:
            if not self.update.is_running:
                self.update = Job(["index", *self._arguments, *["--prune"] * prune], self._warm_up)

    def grouping(self, command: str) -> Job:
        """Return the search for "duplicates" or "groups". A settled, changed index starts anew."""
        if not self.status().searchable:
            raise EmptyIndexError
        revision = self.catalog.revision()
        with self._lock:
            seen, job = self._groupings.get(command, ("", None))
            is_stale = seen != revision and not self.update.is_running
            if job is None or (is_stale and not job.is_running):
                job = Job([command, *self._arguments, "--no-update"])
                self._groupings[command] = revision, job
            return job

    def items_at(self, paths: list[str]) -> list[Item]:
        names = (Path(path).relative_to(self.folder).as_posix() for path in paths)
        return list(self.catalog.named(names).values())

    def find(self, key: str) -> Item | Upload:
        if key.startswith("photo-"):
            message = "That photo is no longer kept. Drop, paste or choose it again."
            return self.uploads.get(key) or abort(404, message)
        message = "That picture has changed, or is no longer in the folder. Pick another."
        return self.catalog.keyed(key) or abort(404, message)

    def close(self) -> None:
        for job in [self.update, *(job for _, job in self._groupings.values())]:
            job.stop()

    def _thumbnail(self, key: str) -> Thumbnail:
        return make_thumbnail(source_of(self.find(key)))

    def _large_picture(self, key: str) -> Thumbnail:
        return make_thumbnail(source_of(self.find(key)), LARGE_SIDE)

    def _warm_up(self) -> None:
        """Load the vectors and the compiled loops before the first click needs them."""
        with suppress(IndexFileError, OSError, ValueError):
            self.index.search([item.path for item in self.catalog.page(0, 1)])


def source_of(picture: Item | Upload) -> ImageSource:
    return picture.path if isinstance(picture, Item) else picture.contents


def collection() -> Collection:
    """Return the collection of the app that is answering a request."""
    return current_app.extensions["sktexton"]
