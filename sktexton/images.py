"""The one place where a file, a PIL image or an array becomes upright 8-bit RGB."""

import io
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, UnidentifiedImageError

with suppress(ImportError):
    from pillow_heif import register_heif_opener

    register_heif_opener()

ImageSource = str | os.PathLike[str] | Image.Image | np.ndarray

MAX_PIXELS = 89_478_485  # Where Pillow starts to suspect a decompression bomb.
AREA_TOLERANCE = 1.25
EXTENSIONS = frozenset(
    [
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".png",
        ".gif",
        ".webp",
        ".tif",
        ".tiff",
        ".bmp",
        ".pbm",
        ".pgm",
        ".ppm",
        ".pnm",
        ".jp2",
        ".avif",
        ".heic",
        ".heif",
    ]
)

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIC_SIGNATURES = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")

# A caller's PIL image may not have been read yet, and two threads must not both read it.
_CALLERS_IMAGES = threading.Lock()


class ImageError(ValueError):
    """An image that cannot be used: ``name`` is its path or position, ``reason`` the cause.

    ``is_lasting`` is False where the fault is not the file's, so that another try may work.
    """

    def __init__(self, name: str, reason: str, is_lasting: bool = True) -> None:
        super().__init__(name, reason, is_lasting)
        self.name, self.reason, self.is_lasting = name, reason, is_lasting

    def __str__(self) -> str:
        return f"Cannot use {self.name}: {self.reason}."


def read_image(source: ImageSource) -> np.ndarray:
    """Read an image as the picture that a viewer shows.

    EXIF rotation and colour profiles are applied, transparency is laid on white, and an
    animation gives its first frame. The format comes from the contents, not from the name.

    Parameters
    ----------
    source : path, PIL image or array
        An array is grey, RGB or RGBA with channels last, and holds 8-bit, 16-bit or boolean
        values, or floats from 0 to 1. The limit is 89,478,485 pixels.

    Returns
    -------
    rgb : ndarray of shape (height, width, 3) and dtype uint8
        A new array.

    Raises
    ------
    OSError
        If the file is missing or cannot be opened.
    ValueError
        If the source is not a usable image. The message names the cause.

    Examples
    --------
    >>> import numpy as np
    >>> from sktexton import read_image
    >>> read_image(np.array([[0.0, 1.0]])).tolist()
    [[[0, 0, 0], [255, 255, 255]]]
    """
    with open_rgb(source) as rgb:
        return rgb.copy()


def is_image_name(name: str) -> bool:
    """Tell whether a file name has an image's extension and is not hidden."""
    return not name.startswith(".") and os.path.splitext(name)[1].lower() in EXTENSIONS


def image_area(source: ImageSource, position: int | None = None) -> int:
    """Return the number of pixels, reading no more of a file than its header."""
    with _opened(source, position) as image:
        return math.prod(_size(image))


@contextmanager
def open_rgb(
    source: ImageSource,
    n_pixels: int | None = None,
    min_side: int = 1,
    position: int | None = None,
) -> Iterator[np.ndarray]:
    """Lend a read-only RGB array of about ``n_pixels``, within the process's pixel budget."""
    with _opened(source, position) as image:
        width, height = _size(image)
        if min(width, height) < min_side:
            raise ValueError(
                f"it is too small, at {width}x{height} pixels; each side needs {min_side}"
            )
        size = _working_size(width, height, n_pixels, min_side)
        if image is not source and isinstance(image, Image.Image):
            image.draft(
                None, size
            )  # JPEG can decode at a half, a quarter or an eighth of its size.
        with _BUDGET.reserve(max(math.prod(_size(image)), math.prod(size))):
            if image is source and isinstance(image, Image.Image):
                with _CALLERS_IMAGES:
                    if isinstance(image, ImageFile.ImageFile) and image.tile and not image.fp:
                        raise ValueError("it was closed before its pixels were loaded")
                    image.load()
                    _upright_turn(image)
            yield read_only(_to_rgb(image, size))


def read_only(rgb: np.ndarray) -> np.ndarray:
    """Make an array like those from Pillow, which spares each kernel a second compilation."""
    rgb = np.ascontiguousarray(rgb).view()
    rgb.flags.writeable = False
    return rgb


class _PixelBudget:
    """Makes threads wait while too many pixels are in memory. One image may always go ahead."""

    def __init__(self, limit: int) -> None:
        self.limit, self.in_use = limit, 0
        self.changed = threading.Condition()

    @contextmanager
    def reserve(self, n_pixels: int) -> Iterator[None]:
        with self.changed:
            self.changed.wait_for(lambda: not self.in_use or self.in_use + n_pixels <= self.limit)
            self.in_use += n_pixels
        try:
            yield
        finally:
            with self.changed:
                self.in_use -= n_pixels
                self.changed.notify_all()


_BUDGET = _PixelBudget(50_000_000)


@contextmanager
def _opened(source: ImageSource, position: int | None) -> Iterator[Image.Image | np.ndarray]:
    """Open a source without decoding it, and put its name on any error in the block."""
    name = "the image" if position is None else f"the image at position {position}"
    if isinstance(source, str | os.PathLike):
        with open(source, "rb") as file, _blamed_on(repr(os.fspath(source))):
            yield _open_file(file)
    else:
        with _blamed_on(name):
            if not isinstance(source, Image.Image | np.ndarray):
                raise ValueError(f"it is a {type(source).__name__}, not a path, PIL image or array")
            yield source


@contextmanager
def _blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageError(name, f"it is past the limit of {MAX_PIXELS:,} pixels") from error
    except ValueError as error:
        raise ImageError(name, str(error).strip().rstrip(".")) from error
    except ImportError as error:
        raise ImageError(name, str(error), is_lasting=False) from error
    except MemoryError:
        raise
    except Exception as error:  # Decoders raise many types on damaged data.
        reason = f"the file is truncated or damaged ({error})"
        raise ImageError(name, reason, getattr(error, "errno", None) is None) from error


def _open_file(file: IO[bytes]) -> Image.Image:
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
        with _BUDGET.reserve(page.imagewidth * page.imagelength):
            pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
            _size(pixels)
            pixels = _to_8_bits(pixels)
        image = Image.fromarray(~pixels if page.photometric == 0 else pixels)
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
        return image


def _size(image: Image.Image | np.ndarray) -> tuple[int, int]:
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


def _working_size(width: int, height: int, n_pixels: int | None, min_side: int) -> tuple[int, int]:
    if n_pixels is None or 1 / AREA_TOLERANCE <= width * height / n_pixels <= AREA_TOLERANCE:
        return width, height
    scale = math.sqrt(n_pixels / (width * height))
    short = max(round(min(width, height) * scale), min_side)
    long = max(round(n_pixels / short), min_side)
    return (long, short) if width > height else (short, long)


def _to_rgb(image: Image.Image | np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if isinstance(image, np.ndarray):
        pixels = _to_8_bits(image)
        if pixels.shape == (size[1], size[0], 3):
            return pixels
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    image.load()
    turn = _upright_turn(image)
    profile = image.info.get("icc_profile")
    image = _opaque(image)
    if turn is not None:
        image = image.transpose(turn)
        size = (max(size), min(size)) if image.width > image.height else (min(size), max(size))
    if image.size != size:
        image = image.resize(size, Image.Resampling.BICUBIC, reducing_gap=1.0)
    if profile and (to_srgb := _srgb_transform(profile, image.mode)):
        image = to_srgb.apply(image)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _upright_turn(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):  # Like a viewer, show a picture whose EXIF data is malformed.
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _to_8_bits(pixels: np.ndarray) -> np.ndarray:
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
        grey = _to_8_bits(deep)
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
