"""Tells which files of a folder something else depends on. Those are never spare."""

import os
import re
import unicodedata
from collections.abc import Container, Iterable
from functools import cache
from pathlib import Path

from ...images import RAW_EXTENSIONS, is_image_name

# The folders in which Photos, Lightroom, Capture One and others keep files that a database names.
PACKAGE = re.compile(
    r"iphoto library.*|.+\.(\w*library|\w*bundle|\w*catalog|\w*data|app|framework|xcassets|imageset"
    r"|key|pages|numbers|rtfd|scriv)",
    re.IGNORECASE,
)
# Google's Takeout names the sidecar of "a(1).jpg" as "a.jpg(1).json".
TAKEOUT_NUMBER = re.compile(r"\(\d+\)(?=\.json$)")


class Dependents(Container[str]):
    """It holds the real path of each file that must stay.

    Links are sought in all of the ``folders``, hidden and excluded parts too.
    """

    def __init__(self, folders: Iterable[Path], named: Iterable[Path]) -> None:
        self._targets = {os.path.realpath(path) for path in named}
        for folder in folders:
            self._targets.update(_link_targets(folder))
        self._companions = cache(_companions_in)
        self._is_held = cache(self._is_held_folder)

    def __contains__(self, real_path: object) -> bool:
        folder, name = os.path.split(str(real_path))
        has_companion = _stem(name) in self._companions(folder)
        return has_companion or real_path in self._targets or self._is_held(folder)

    def _is_held_folder(self, folder: str) -> bool:
        above, name = os.path.split(folder)
        is_held = folder in self._targets or bool(PACKAGE.fullmatch(name))
        return is_held or (above != folder and self._is_held(above))


def _link_targets(folder: Path) -> Iterable[str]:
    top = Path(os.path.realpath(folder))
    for parent, subfolders, names in os.walk(top):
        for path in (os.path.join(parent, name) for name in [*subfolders, *names]):
            # A link to the whole folder, or to one above it, picks out no file.
            if os.path.islink(path) and not top.is_relative_to(target := os.path.realpath(path)):
                yield target


def _companions_in(folder: str) -> set[str]:
    """Return the stems of the files that are not mere pictures: videos, RAW files and sidecars."""
    stems = set()
    with os.scandir(folder) as entries:
        for name in (entry.name for entry in entries if not entry.is_dir()):
            if not is_image_name(name) or os.path.splitext(name)[1].lower() in RAW_EXTENSIONS:
                stems.add(_stem(name) + "".join(TAKEOUT_NUMBER.findall(name.partition(".")[2])))
    return stems | {_stem(path.name) for path in Path(folder).glob("CaptureOne/Settings*/*")}


def _stem(name: str) -> str:
    return unicodedata.normalize("NFC", name.partition(".")[0]).casefold()
