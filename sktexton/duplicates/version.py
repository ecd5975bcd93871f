"""One image of a pair, as the proof of a copy needs it."""

import hashlib
import io
import math
import os
from bisect import bisect
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import IO, Any

import numpy as np
from PIL import Image, JpegImagePlugin

from ..images import (
    MAX_PIXELS,
    ImageSource,
    is_srgb,
    open_picture,
    open_with_pillow,
    turn_of,
)
from .blocks import declared_extras, extras_of

Compress = Callable[[Image.Image], Image.Image]
EIGHT_BIT_MODES = "1", "L", "LA", "P", "RGB", "RGBA"
QUARTER_TURNS = Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_270
UNDO = dict(zip(QUARTER_TURNS, QUARTER_TURNS[::-1], strict=True))  # Any other turn undoes itself.


class Version:
    """Its pixels are decoded only when they are asked for.

    Attributes
    ----------
    extras : all that it is known to hold besides its picture.
    is_plain : whether that is all, and the picture is a single one of 8 bits.
    is_still : whether it is known to be no animation, and to have no further pages.
    profile : its colour profile, unless that is sRGB.
    codec : "JPEG" or "WEBP" if it is a lossy file of one of those.
    """

    def __init__(self, source: ImageSource) -> None:
        self._source: Any = source
        self._header: Any = None
        self.extras: frozenset[tuple] = frozenset()
        self.is_plain, self.is_still, self.has_alpha, self.profile = False, True, False, b""
        self.is_progressive = self._has_unread_colors = False
        self.codec: str | None = None
        if isinstance(source, np.ndarray):
            self.has_alpha = source.shape[2:] in ((2,), (4,))
            self.is_plain = source.dtype == np.uint8 and not self.has_alpha
        elif isinstance(source, Image.Image):
            self.has_alpha = source.has_transparency_data
            self.is_plain = source.mode in ("L", "RGB") and not (source.format or source.info)
        else:
            # Pillow raises many types on what only another of the readers can open. That may have
            # frames or transparency, for all that is known here.
            self.is_still = False
            with self._open() as file, suppress(Exception):
                self._read_header(file)

    def pixels(self, profile: bytes) -> Image.Image | None:
        """Return its upright RGB or RGBA values, in a profile that is its own or is sRGB's."""
        if not self.is_still:
            return None
        if profile or self.has_alpha or self._has_unread_colors:
            return self._stored if profile == self.profile else None
        return self.shown

    @cached_property
    def shown(self) -> Image.Image | None:
        """What a viewer shows, unless it is too large to read whole."""
        with open_picture(self._source) as picture:
            image = Image.fromarray(picture.resampled(None))
            return image if image.size == picture.size else None

    def digest(self) -> bytes | None:
        """Return 16 bytes that two images share only if they have the same pixels in sRGB."""
        if (image := self.pixels(b"")) is None:
            return None
        values = np.asarray(image)
        return hashlib.sha256(str(values.shape).encode() + values.tobytes()).digest()[:16]

    def compression(self, like: Image.Image) -> Compress:
        """Return a function that compresses an upright picture as this one was.

        A WebP does not state its quality, so that is found on a picture ``like`` its source.
        """
        if self.codec is None:
            return lambda image: image
        if self.codec == "JPEG":
            sampling = JpegImagePlugin.get_sampling(self._header)
            return partial(self._through, qtables=self._header.quantization, subsampling=sampling)
        n_bytes = self._n_coded_bytes * math.prod(like.size) / math.prod(self._header.size)
        quality = bisect(range(101), n_bytes, key=lambda q: len(encoded(like, "WEBP", quality=q)))
        return partial(self._through, quality=max(quality - 1, 0))

    @cached_property
    def _stored(self) -> Image.Image | None:
        header = self._header
        if not header or header.mode not in EIGHT_BIT_MODES or math.prod(header.size) > MAX_PIXELS:
            return None
        with self._open() as file:
            image = open_with_pillow(file).convert("RGBA" if self.has_alpha else "RGB")
        if self.has_alpha and image.getchannel("A").getextrema()[0] == 255:
            image = image.convert("RGB")
        return image if self._turn is None else image.transpose(self._turn)

    def _through(self, image: Image.Image, **options: Any) -> Image.Image:
        if self._turn is not None:  # A codec's blocks start at the stored corner.
            image = image.transpose(UNDO.get(self._turn, self._turn))
        image = Image.open(io.BytesIO(encoded(image, self.codec, **options))).convert(image.mode)
        return image if self._turn is None else image.transpose(self._turn)

    def _open(self) -> IO[bytes]:
        is_named = isinstance(self._source, str | os.PathLike)
        return open(self._source, "rb") if is_named else io.BytesIO(self._source)

    def _read_header(self, file: IO[bytes]) -> None:
        image = open_with_pillow(file)
        metadata = (image.info.get(name) or b"" for name in ("exif", "xmp", "icc_profile"))
        self._n_coded_bytes = file.seek(0, os.SEEK_END) - sum(map(len, metadata))
        # A JPEG's further pictures are among its extras.
        self.is_still = image.format == "MPO" or getattr(image, "n_frames", 1) == 1
        self.has_alpha = image.has_transparency_data
        profile = image.info.get("icc_profile") or b""
        self.profile = b"" if is_srgb(profile) else profile
        extras = extras_of(file, image)
        self.extras = declared_extras(image) if extras is None else extras
        # A viewer goes by these chunks of a PNG, though the reader does not.
        if declared := sorted(entry[1] for entry in self.extras if entry[0] in ("cICP", "cHRM")):
            self.profile, self._has_unread_colors = self.profile + b"".join(declared), True
        file.seek(0)
        if image.format in ("JPEG", "MPO"):
            self.codec, self.is_progressive = "JPEG", "progressive" in image.info
        elif image.format == "WEBP" and b"VP8L" not in file.read():  # That chunk is lossless.
            self.codec = "WEBP"
        self._header, self._turn = image, turn_of(image)
        is_deep = any(entry[0] == "IHDR" for entry in self.extras)
        is_one_picture = self.is_still and image.mode in EIGHT_BIT_MODES and not is_deep
        self.is_plain = extras is not None and is_one_picture


def encoded(image: Image.Image, kind: str | None, **options: Any) -> bytes:
    """Return the pixels alone as a file. Pillow would carry some of the metadata over."""
    image = image.copy()
    image.info = {}
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()
