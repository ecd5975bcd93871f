"""Tells image files by name, and opens them by their contents."""

import os
from typing import IO, Protocol

import PIL
from PIL import Image, UnidentifiedImageError

import sktexton

from ._jpeg import JpegFile
from ._jxl import CODESTREAM, CONTAINER, JxlFile
from ._pillow import PillowFile
from ._raw import RawFile

RAW_EXTENSIONS = {
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".mrw", ".nef", ".nrw"),
    *(".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw"),
}
EXTENSIONS = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".gif", ".webp", ".tif", ".tiff", ".bmp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".jp2", ".jxl", ".avif", ".heic", ".heif", ".hif"),
    *RAW_EXTENSIONS,
}
# What one reader could not open, another may: this names the one at hand.
READER = f"sktexton {sktexton.__version__}, Pillow {PIL.__version__}"
_TIFF_SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_RAW_SIGNATURES = b"II*\0\x10\0\0\0CR", b"IIR", b"MMOR", b"IIU\0", b"FUJIFILM", b"\0MRM"


class ImageFile(Protocol):
    """A file whose header has been read."""

    @property
    def size(self) -> tuple[int, int]:
        """The width and height, as they are stored."""

    @property
    def note(self) -> str | None:
        """What its user should know, although it can be read."""

    @property
    def shrinks(self) -> tuple[int, ...]:
        """The factors by which it can be decoded smaller, the greatest first."""

    def weight(self, shrink: int) -> int:
        """Return the memory that decoding takes, as a number of plain pixels."""

    def decode(self, shrink: int) -> Image.Image: ...


def is_image_name(name: str) -> bool:
    """Tell whether a file name has an image's extension and is not hidden."""
    return not name.startswith(".") and os.path.splitext(name)[1].lower() in EXTENSIONS


def open_file(file: IO[bytes]) -> ImageFile:
    start = file.read(12)
    file.seek(0)
    if not start:
        raise ValueError("the file is empty")
    if start.startswith(b"\xff\xd8\xff"):
        return JpegFile(file)
    if start.startswith((CODESTREAM, CONTAINER)):
        return JxlFile(file)
    if start.startswith(_RAW_SIGNATURES) or start[4:] == b"ftypcrx ":
        return RawFile(file)
    # Many RAW files pass for TIFFs, of their own thumbnails.
    is_named_raw = os.path.splitext(getattr(file, "name", ""))[1].lower() in RAW_EXTENSIONS
    if start.startswith(_TIFF_SIGNATURES):
        from ._tiff import TiffFile  # Slow to load, and most searches meet no TIFF.

        return RawFile(file) if is_named_raw or (tiff := TiffFile(file)).is_raw else tiff
    try:
        return PillowFile(file)
    except UnidentifiedImageError:
        if is_named_raw:
            return RawFile(file)
        raise ValueError("the file is not an image, or its header is truncated") from None
