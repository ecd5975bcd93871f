"""The photos that people search by. They are kept for a while, so that back and reload work."""

import os
import re
import secrets
import stat
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..descriptors.embedding import MIN_SIDE
from ..images import ImageError, open_picture

MAX_UPLOAD_BYTES = 100_000_000
MAX_KEPT_BYTES = 3 * MAX_UPLOAD_BYTES
KEPT_SECONDS = 3600  # On a disk, where the end of a process does not remove them.
KEY = re.compile("photo-[0-9a-f]{16}")


@dataclass(frozen=True)
class Upload:
    id: str  # The name that it came with.
    contents: bytes
    key: str
    size: tuple[int, int]


def read_upload(name: str, contents: bytes, key: str | None = None) -> Upload:
    try:
        with open_picture(contents) as picture:
            picture.require(MIN_SIDE)
            return Upload(name, contents, key or f"photo-{secrets.token_hex(8)}", picture.size)
    except ImageError as error:
        raise ImageError(repr(name), error.reason) from None


class UploadsInMemory:
    def __init__(self) -> None:
        self._kept: dict[str, Upload] = {}
        self._lock = threading.Lock()

    def add(self, upload: Upload) -> None:
        with self._lock:
            self._kept[upload.key] = upload
            while sum(len(kept.contents) for kept in self._kept.values()) > MAX_KEPT_BYTES:
                del self._kept[next(iter(self._kept))]

    def get(self, key: str) -> Upload | None:
        return self._kept.get(key)


class UploadsOnDisk:
    """Several workers share these, since any of them may get a page's next request."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, upload: Upload) -> None:
        self._folder.mkdir(0o700, exist_ok=True)
        if not self._is_ours():
            raise PermissionError("The temporary folder for uploads is open to another account")
        name = upload.id.replace("\0", "").encode(errors="replace")
        (self._folder / upload.key).write_bytes(name + b"\0" + upload.contents)
        with suppress(FileNotFoundError):  # Another worker is making room too.
            files = [(file.stat(), file) for file in self._folder.iterdir()]
            n_bytes = 0
            for status, file in sorted(files, key=lambda each: -each[0].st_mtime):
                n_bytes += status.st_size
                if n_bytes > MAX_KEPT_BYTES or time.time() - status.st_mtime > KEPT_SECONDS:
                    file.unlink()

    def get(self, key: str) -> Upload | None:
        with suppress(FileNotFoundError):
            if KEY.fullmatch(key) and self._is_ours():
                name, _, contents = (self._folder / key).read_bytes().partition(b"\0")
                return read_upload(name.decode(), contents, key)
        return None

    def _is_ours(self) -> bool:
        status = self._folder.lstat()  # On Windows, each account has a temporary folder of its own.
        is_closed = stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
        return os.name != "posix" or (is_closed and status.st_uid == os.geteuid())
