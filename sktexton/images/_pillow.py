"""The formats that Pillow reads, and the few things that it gets wrong in them."""

import ctypes
import logging
import math
import warnings
from contextlib import suppress
from typing import IO, Any

import numpy as np
from PIL import Image, ImageStat, UnidentifiedImageError

from ._color import from_samples, opaque, split_alpha
from ._hdr import is_hdr, tone_mapped
from ._limits import MAX_PIXELS, check_area
from ._png import SIGNATURE, open_png

HEIC_BRANDS = b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1"
ANIMATIONS = "GIF", "PNG", "WEBP", "AVIF"
METADATA = "exif", "xmp", "icc_profile"
MAX_FRAMES = 200  # So many frames of an animation are looked at,
MAX_FRAME_PIXELS = 100_000_000  # or fewer if they have more pixels than this in all.


def open_with_pillow(file: IO[bytes]) -> Image.Image:
    """Do what ``Image.open`` does, and also open what it would need process-wide settings for."""
    file.seek(0)
    start = file.read(12)
    try:
        return open_png(file) if start.startswith(SIGNATURE) else Image.open(file)
    except (UnidentifiedImageError, SyntaxError) as error:
        if not start[4:].startswith(HEIC_BRANDS):
            raise UnidentifiedImageError from error
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise ImportError(
            "HEIC files need the extra sktexton[heic]; run: pip install pillow-heif"
        ) from None
    file.seek(0)
    return HeifImageFile(file)


def silence_decoders() -> None:
    """Stop them printing what they also report. That is an application's choice to make."""
    warnings.filterwarnings("ignore", module="PIL")
    for decoder in ("PIL", "tifffile", "imagecodecs"):
        logging.getLogger(decoder).setLevel(logging.CRITICAL)
    with suppress(OSError, AttributeError):  # Where libtiff is linked in whole, it cannot be told.
        ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)


class PillowFile:
    note = None
    shrinks = (1,)  # A HEIC's draft is its thumbnail, which is another picture.

    def __init__(self, file: IO[bytes], page: int = 0) -> None:
        self._file, self._image = file, open_with_pillow(file)
        if self._image.format == "EPS":  # Pillow would hand this program to Ghostscript.
            raise ValueError("the file is PostScript, not an image")
        if page:
            self._image.seek(page)
        self.size = self._image.size
        check_area(*self.size, MAX_PIXELS)

    def weight(self, shrink: int) -> int:
        return math.prod(self.size)

    def decode(self, shrink: int) -> Image.Image:
        image: Any = self._image
        if image.format in ANIMATIONS and getattr(image, "is_animated", False):
            return _clearest_frame(image)
        # Pillow keeps only the top 8 bits of 16-bit colour, which may all be 0.
        codec, _, offset, arguments = image.tile[0] if image.tile else ("", None, 0, "")
        if image.format == "PNG" and str(arguments).endswith(";16B"):
            return tone_mapped(self._deep_png(offset))
        if codec == "jpeg2k" and image.mode in ("RGB", "RGBA"):
            import imagecodecs

            self._file.seek(0)
            samples = imagecodecs.jpeg2k_decode(self._file.read())
            return from_samples(*split_alpha(samples), profile=image.info.get("icc_profile"))
        if codec == "ppm" and image.mode == "RGB" and arguments[-1] == 2**16 - 1:
            self._file.seek(offset)
            samples = np.frombuffer(self._file.read(6 * math.prod(self.size)), ">u2")
            if len(samples) < 3 * math.prod(self.size):
                raise EOFError("its pixels end early")
            return from_samples(samples.reshape(image.height, image.width, 3))
        return tone_mapped(image)

    def _deep_png(self, header_length: int) -> Image.Image:
        import imagecodecs

        self._file.seek(0)
        contents, info = self._file.read(), self._image.info
        colors, alpha = split_alpha(imagecodecs.png_decode(contents))
        declared = contents[:header_length].partition(b"sBIT")[2][:1]
        depth, profile = max(declared[0], 8) if declared else None, info.get("icc_profile")
        if is_hdr(info):  # Its curve uses all the bits, and overrules any profile.
            depth, profile = 16, None
        image = from_samples(colors, alpha, depth=depth, profile=profile)
        image.info = {name: info[name] for name in ("exif", "xmp", "nclx_profile") if name in info}
        return image


def _clearest_frame(animation: Any) -> Image.Image:
    """Return the first frame, unless another has twice its contrast, as after a fade from black."""
    first = int(animation.info.get("default_image", 0))  # That one is for viewers with no APNG.
    n_frames = min(MAX_FRAMES, max(MAX_FRAME_PIXELS // math.prod(animation.size), 1))
    kept: Any = {name: animation.info[name] for name in METADATA if animation.info.get(name)}
    best, least = None, -1.0
    for number in range(first, first + n_frames):
        try:
            animation.seek(number)
            frame = opaque(animation.copy())
        except (EOFError, OSError):  # A viewer shows as much of an animation as there is.
            if best is None:
                raise
            break
        contrast = sum(ImageStat.Stat(frame.convert("RGB")).stddev)
        if contrast > least:
            least = 2 * contrast if best is None else contrast
            best = frame
            best.info |= kept
    assert best is not None
    return best
