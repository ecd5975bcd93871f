"""Converts decoded pixels to upright 8-bit sRGB of the working size."""

import io
import math
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms

from ._limits import MAX_PIXELS

AREA_TOLERANCE = 1.25
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_QUARTER_TURNS = [_UPRIGHT[orientation] for orientation in range(5, 9)]


def size_of(image: Image.Image | np.ndarray) -> tuple[int, int]:
    """Return the width and the height, refusing what cannot be one image."""
    if isinstance(image, Image.Image):
        width, height = image.size
    elif image.ndim == 2 or (image.ndim == 3 and 1 <= image.shape[2] <= 4):
        height, width = image.shape[:2]
    elif image.ndim == 3 and image.shape[0] <= 4:
        raise ValueError(f"its shape {image.shape} has channels first; they must come last")
    else:
        raise ValueError(f"its shape {image.shape} is not that of a grey, RGB or RGBA image")
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if width * height == 0:
        raise ValueError("it is empty")
    return width, height


def working_size(width: int, height: int, n_pixels: int | None, min_side: int) -> tuple[int, int]:
    if n_pixels is None or 1 / AREA_TOLERANCE <= width * height / n_pixels <= AREA_TOLERANCE:
        return width, height
    scale = math.sqrt(n_pixels / (width * height))
    short = max(round(min(width, height) * scale), min_side)
    long = max(round(n_pixels / short), min_side)
    return (long, short) if width > height else (short, long)


class Decoded:
    """Opaque 8-bit pixels as they are stored. Turning and colour wait until they have shrunk."""

    def __init__(self, image: Image.Image | np.ndarray) -> None:
        self._array = self._turn = self._profile = None
        if isinstance(image, np.ndarray):
            self._array = to_8_bits(image)
        else:
            image.load()
            self._turn, self._profile = self.turn_of(image), image.info.get("icc_profile")
            self._image = _opaque(image)
        self._size = size_of(image)

    @cached_property
    def _image(self) -> Image.Image:
        pixels: Any = self._array
        return _opaque(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))

    @staticmethod
    def turn_of(image: Image.Image) -> Image.Transpose | None:
        with suppress(Exception):  # Like a viewer, show a picture whose EXIF data is malformed.
            return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        return None

    def upright(self, size: tuple[int, int]) -> tuple[int, int]:
        return size[::-1] if self._turn in _QUARTER_TURNS else size

    def resized(self, size: tuple[int, int]) -> np.ndarray:
        if self._array is not None and self._array.shape == (size[1], size[0], 3):
            return self._array
        image, size = self._turned(self._image), self.upright(size)
        if image.size != size:
            image = image.resize(size, Image.Resampling.BICUBIC, reducing_gap=1.0)
        return self._in_srgb(image)

    def reduced(self, n_pixels: float) -> np.ndarray:
        factor = int(math.sqrt(math.prod(self._size) / n_pixels))
        if factor <= 1:
            return self.resized(self._size)
        return self._in_srgb(self._turned(self._image.reduce(factor)))

    def _turned(self, image: Image.Image) -> Image.Image:
        return image if self._turn is None else image.transpose(self._turn)

    def _in_srgb(self, image: Image.Image) -> np.ndarray:
        if self._profile and (to_srgb := _srgb_transform(self._profile, image.mode)):
            image = to_srgb.apply(image)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def to_8_bits(pixels: np.ndarray) -> np.ndarray:
    kind, n_bytes = pixels.dtype.kind, pixels.dtype.itemsize
    if kind not in "buif":
        raise ValueError(f"its dtype is {pixels.dtype}, not a type of pixel")
    if kind == "b":
        return np.where(pixels, np.uint8(255), np.uint8(0))
    if kind == "u" and n_bytes <= 2:
        return pixels if n_bytes == 1 else (pixels >> 8).astype(np.uint8)
    low, high = pixels.min(), pixels.max()
    if np.isnan(low):
        raise ValueError("it holds NaN")
    if kind == "f":
        if low < -1e-6 or high > 1 + 1e-6:  # Filters overshoot by a rounding error.
            raise ValueError(f"floats must lie from 0 to 1, and its run from {low:g} to {high:g}")
        return np.rint(pixels * np.float32(255)).astype(np.uint8)
    if low < 0 or high > 255:
        raise ValueError(
            f"{pixels.dtype} values must lie from 0 to 255, and its run from {low} to {high}; "
            "16-bit images take uint16"
        )
    return pixels.astype(np.uint8)


def _opaque(image: Image.Image) -> Image.Image:
    """Convert to a mode that resamples well, with 8 bits a channel and no transparency."""
    if image.mode.startswith("I") or image.mode == "F":
        deep = np.asarray(image)
        is_widened = image.mode == "I" and (image.format == "PPM" or deep.max() > 255)
        if is_widened and deep.min() >= 0 and deep.max() < 2**16:
            deep = deep.astype(np.uint16)
        grey = to_8_bits(deep)
        if "transparency" in image.info:
            grey[deep == image.info["transparency"]] = 255
        return Image.fromarray(grey)
    if image.has_transparency_data:
        rgba, white = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        white.paste(rgba, mask=rgba)
        return white
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")


@lru_cache(maxsize=8)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the conversion that a profile asks for. Like a viewer, ignore a broken one."""
    with suppress(OSError, ImageCms.PyCMSError):
        source: Any = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode != "L" and "sRGB" not in ImageCms.getProfileDescription(source):
            srgb = ImageCms.createProfile("sRGB")
            # Without its one-pixel cache, a transform can be shared between threads.
            return ImageCms.buildTransform(source, srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    return None
