"""Tells, without writing, whether files are still what an index has of them."""

from functools import lru_cache
from pathlib import Path

from ..images import ImageError, Listing, Stamp, open_picture
from .storage import files


def is_unchanged(path: Path, then: Stamp, digest: bytes | None) -> bool:
    """A file whose times or inode alone have changed, as by chmod or a copy, is the same file."""
    try:
        now = Stamp.of(path.stat())
    except OSError:
        return False
    if not digest or now.size != then.size:
        return now[:2] == then[:2]
    return now == then or _digest(path, now) == digest


def is_up_to_date(
    folder: Path,
    listing: Listing,
    entries: dict[str, files.Entry],
    digests: dict[int, bytes | None],
) -> bool:
    """Tell whether an update would find no image changed, gone or new. It would skip the rest."""
    for name in listing.images.keys() | entries.keys():
        entry, stamp = entries.get(name), listing.images.get(name)
        if entry and entry.image and entry.state == files.State.PRESENT:
            is_same = stamp and is_unchanged(folder / name, entry.stamp, digests[entry.image])
        elif entry and not entry.image:
            is_same = not stamp or stamp.size == entry.stamp.size
        else:
            is_same = not stamp or not _digest(folder / name, stamp)
        if not is_same:
            return False
    return True


@lru_cache(10_000)
def _digest(path: Path, stamp: Stamp) -> bytes | None:
    try:
        with open_picture(path) as picture:
            return picture.digest
    except (OSError, ImageError):
        return None
