"""Finds the images below a folder."""

import os
from collections import deque
from dataclasses import dataclass, field

from .images import is_image_name


@dataclass
class Listing:
    """Paths are relative to the folder, with forward slashes."""

    # Each image's size and modification time (kept to 63 bits), which tell when it has changed.
    images: dict[str, tuple[int, int]] = field(default_factory=dict)
    unreadable: dict[str, OSError] = field(default_factory=dict)
    dangling: list[str] = field(default_factory=list)  # Links, perhaps to an unplugged drive.


def list_images(folder: str | os.PathLike[str]) -> Listing:
    """List the images, passing over hidden entries. Each folder is entered once."""
    listing, seen = Listing(), set()
    # Links wait until all real folders are done, so that an image is listed by its real path.
    pending = deque([""])
    while pending:
        prefix = pending.popleft()
        path = os.path.join(folder, prefix)
        try:
            if (real_path := os.path.realpath(path)) in seen:
                continue
            seen.add(real_path)
            with os.scandir(path) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError as error:
            if not prefix:
                raise
            if not isinstance(error, FileNotFoundError):
                listing.unreadable[prefix[:-1]] = error
            continue
        for entry in entries:
            name = prefix + entry.name
            try:
                if is_image_name(entry.name) and entry.is_file():
                    status = entry.stat()
                    listing.images[name] = status.st_size, status.st_mtime_ns % 2**63
                elif not entry.name.startswith(".") and entry.is_dir():
                    (pending.append if entry.is_symlink() else pending.appendleft)(name + "/")
                elif entry.is_symlink() and not os.path.exists(entry.path):
                    listing.dangling.append(name)
            except FileNotFoundError:
                pass
            except OSError as error:
                listing.unreadable[name] = error
    return listing
