"""Tells image files by name, and opens them by their contents."""

import os
from contextlib import suppress
from typing import IO

import numpy as np
import PIL
from PIL import ExifTags, Image, UnidentifiedImageError

import sktexton

from ._limits import BUDGET, MAX_PIXELS
from ._pixels import size_of, to_8_bits

with suppress(ImportError):
    from pillow_heif import register_heif_opener

    register_heif_opener()

EXTENSIONS = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".webp", ".tif", ".tiff", ".bmp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
}
# What one reader could not open, another may: this names the one at hand.
READER = f"sktexton {sktexton.__version__}, Pillow {PIL.__version__}, HEIC {'HEIF' in Image.OPEN}"
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIC_SIGNATURES = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")


def is_image_name(name: str) -> bool:
    """Tell whether a file name has an image's extension and is not hidden."""
    return not name.startswith(".") and os.path.splitext(name)[1].lower() in EXTENSIONS


def open_file(file: IO[bytes]) -> Image.Image:
    try:
        image = Image.open(file)
    except UnidentifiedImageError:
        file.seek(0)
        start = file.read(12)
        if start.startswith(_TIFF_SIGNATURES):
            return _read_deep_tiff(file)
        if not start:
            raise ValueError("the file is empty") from None
        if start[4:].startswith(_HEIC_SIGNATURES) and "HEIF" not in Image.OPEN:
            raise ImportError("HEIC files need the 'heic' extra, sktexton[heic]") from None
        raise ValueError("the file is not an image, or its header is truncated") from None
    if image.format == "EPS":  # Pillow would hand this program to Ghostscript.
        raise ValueError("the file is PostScript, not an image")
    return _read_deep_tiff(file) if _is_misread_tiff(image) else image


def _is_misread_tiff(image: Image.Image) -> bool:
    """Above 8 bits, Pillow garbles separate planes, white-is-zero and big-endian floats."""
    tags, tag = getattr(image, "tag_v2", None), ExifTags.Base
    if tags is None or max(tags.get(tag.BitsPerSample, [1])) <= 8:
        return False
    is_planar = tags.get(tag.PlanarConfiguration) == 2 and len(image.getbands()) > 1
    is_swapped = image.mode == "F" and tags.prefix == b"MM"
    return is_planar or is_swapped or tags.get(tag.PhotometricInterpretation) == 0


def _read_deep_tiff(file: IO[bytes]) -> Image.Image:
    """Read the TIFFs that scientific tools write and Pillow cannot, such as colour floats."""
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="image") as tiff:
        if not tiff.pages:
            raise ValueError("the file is truncated: it has a TIFF header and no picture")
        page = tiff.pages.first
        if page.imagewidth * page.imagelength > MAX_PIXELS or page.size > 4 * MAX_PIXELS:
            raise Image.DecompressionBombError
        if page.photometric not in (0, 1, 2):
            raise ValueError("a TIFF of this depth must be grey or RGB")
        with BUDGET.reserve(page.imagewidth * page.imagelength):
            pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
            size_of(pixels)
            pixels = to_8_bits(pixels)
        image = Image.fromarray(~pixels if page.photometric == 0 else pixels)
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
        return image
