"""Proves that a file is spare: it has exactly another's pixels, and no other content.

A lossy or smaller copy is never spare, since its own errors could hide an edit.

Every byte of a JPEG, PNG or WebP file is accounted for. The lists in this module are of what is
harmless. Any other block or tag counts as content, whether or not it is understood.
"""

import hashlib
import io
import math
import os
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

from ..images import (
    MAX_PIXELS,
    ImageError,
    ImageSource,
    is_srgb,
    map_each,
    open_picture,
    open_with_pillow,
    orientation_of,
)
from .fingerprint import SIDE, UNKNOWN, Fingerprint, Subject, upright_thumbnails

# ---- The same pixels -----------------------------------------------------------------------------

EIGHT_BIT_MODES = "1", "L", "LA", "P", "RGB", "RGBA"
Report = Callable[[Any, Exception], None]  # Takes a file that could not be checked, and the cause.


class Contents(NamedTuple):
    """All that an image holds, in brief."""

    pixels: bytes = UNKNOWN  # A digest of its upright pixels, with any profile that is not sRGB's.
    extras: frozenset[bytes] = frozenset()  # A digest of each other thing that it is known to hold.
    is_accounted_for: bool = False  # Whether that is all, and it is one picture of 8 bits.

    def is_within(self, other: "Contents") -> bool:
        is_same_picture = self.pixels == other.pixels != UNKNOWN
        return is_same_picture and self.is_accounted_for and self.extras <= other.extras


def spare_sets(
    subjects: list[Subject], n_threads: int, report: Report, n_kept: int | None = None
) -> list[list[int]]:
    """Return the position of each image to keep, followed by those that are spare beside it.

    Of two that hold the same, the smaller file stays, and then the earlier subject. With
    ``n_kept``, the first of each set is one of so many leading subjects, and the rest are not.
    """
    candidates = _candidates(subjects)
    tasks = [[subjects[i]] for i in candidates]
    read = map_each(partial(_contents_or_unknown, report), tasks, n_threads, "Comparing")
    contents = dict(zip(candidates, read, strict=True))

    def priority(i: int) -> tuple:
        """Put each image after all that it could be spare beside."""
        can_go = subjects[i].can_go and contents[i].is_accounted_for
        is_new = n_kept is not None and i >= n_kept
        return is_new, -len(contents[i].extras), can_go, subjects[i].n_bytes

    sets_with_pixels: dict[bytes, list[list[int]]] = defaultdict(list)
    for i in sorted((i for i in candidates if contents[i].pixels != UNKNOWN), key=priority):
        sets = sets_with_pixels[contents[i].pixels]
        can_be_kept = n_kept is None or i < n_kept
        can_go = subjects[i].can_go and (n_kept is None or i >= n_kept)
        own = next((s for s in sets if can_go and contents[i].is_within(contents[s[0]])), None)
        if own is not None:
            own.append(i)
        elif can_be_kept:
            sets.append([i])
    return [found for sets in sets_with_pixels.values() for found in sets if found[1:]]


def with_pixel_digest(fingerprint: Fingerprint, source: ImageSource) -> Fingerprint:
    """Add what must stand in for an image that will not be there to look at, as in a store."""
    contents = contents_of(source)
    is_bare = contents.is_accounted_for and not contents.extras
    return replace(fingerprint, is_bare=is_bare, exact=contents.pixels)


def _candidates(subjects: list[Subject]) -> list[int]:
    """Return the images that look like another of their size. Only those need decoding."""
    if not subjects:
        return []
    thumbnails = np.reshape([s.fingerprint.thumbnail for s in subjects], (-1, SIDE, SIDE, 3))
    everyone, sizes = np.arange(len(subjects)), [s.fingerprint.size for s in subjects]
    return np.unique(upright_thumbnails(thumbnails, everyone, everyone, sizes)).tolist()


def _contents_or_unknown(report: Report, subject: Subject) -> Contents:
    if subject.source is None:
        return Contents(subject.fingerprint.exact, frozenset(), subject.fingerprint.is_bare)
    try:
        return contents_of(subject.source)
    except (ImageError, OSError) as error:
        report(subject.source, error)
        return Contents()


def contents_of(source: Any) -> Contents:
    if isinstance(source, np.ndarray):
        has_alpha = source.shape[2:] in ((2,), (4,))
        return Contents() if has_alpha else _of_pixels(source, source.dtype == np.uint8)
    if isinstance(source, Image.Image):
        is_plain = source.mode in ("L", "RGB") and not (source.format or source.info)
        return Contents() if source.has_transparency_data else _of_pixels(source, is_plain)
    is_path = isinstance(source, str | os.PathLike)
    with open(source, "rb") if is_path else io.BytesIO(source) as file:
        return _of_file(source, file)


def _of_pixels(source: ImageSource, is_plain: bool) -> Contents:
    return Contents(_digest_as_shown(source), frozenset(), is_plain)


def _of_file(source: ImageSource, file: IO[bytes]) -> Contents:
    try:
        image = open_with_pillow(file)
        # A JPEG's further pictures are among its extras.
        is_still = image.format == "MPO" or getattr(image, "n_frames", 1) == 1
        listed = extras_of(file, image)
        extras = declared_extras(image) if listed is None else listed
    except Exception as error:
        if getattr(error, "errno", None) is not None:  # The disk is at fault.
            raise
        # Pillow raises many types on what only another of the readers can open. That may have
        # frames or transparency, for all that is known here.
        return Contents()
    if not is_still:
        return Contents()
    profile = image.info.get("icc_profile") or b""
    profile = b"" if is_srgb(profile) else profile
    # A viewer goes by these chunks of a PNG too.
    profile += b"".join(sorted(e[1] for e in extras if e[0] in ("cICP", "cHRM", "gAMA")))
    is_eight_bit = image.mode in EIGHT_BIT_MODES and all(entry[0] != "IHDR" for entry in extras)
    if not (profile or image.has_transparency_data):
        pixels = _digest_as_shown(source)
    elif is_eight_bit and math.prod(image.size) <= MAX_PIXELS:
        pixels = _digest_as_stored(image, profile)
    else:
        pixels = UNKNOWN
    digests = frozenset(hashlib.sha256(repr(entry).encode()).digest() for entry in extras)
    return Contents(pixels, digests, listed is not None and is_eight_bit)


def _digest_as_shown(source: ImageSource) -> bytes:
    with open_picture(source) as picture:
        rgb = picture.resampled(None)
        is_whole = rgb.shape[1::-1] == picture.size  # A very large JPEG is read at half its size.
        return _digest(rgb) if is_whole else UNKNOWN


def _digest_as_stored(image: Image.Image, profile: bytes) -> bytes:
    """Keep the transparency and the profile, since applying either could hide a difference."""
    orientation = orientation_of(image)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    if image.mode == "RGBA" and image.getchannel("A").getextrema()[0] == 255:
        image = image.convert("RGB")
    return _digest(
        np.asarray(image if orientation is None else image.transpose(orientation)), profile
    )


def _digest(pixels: np.ndarray, profile: bytes = b"") -> bytes:
    digest = hashlib.sha256(str(pixels.shape).encode())
    digest.update(pixels.data)
    digest.update(profile)
    return digest.digest()[:16]


# ---- All else that a file holds ------------------------------------------------------------------

Block = tuple[str, bytes]

# The blocks that only code the picture, and what each may hold.
ANYTHING = rb".*"
TECHNICAL = {
    # JPEG's markers: a frame of 8-bit grey or colour, the tables, the scans, JFIF and Adobe's.
    **dict.fromkeys(["c0", "c1", "c2"], rb"\x08.{4}(\x01.{3}|\x03.{9})"),
    **dict.fromkeys(["c4", "db", "da"], ANYTHING),
    "dd": rb"..",
    "e0": rb"JFIF\0..\0(..)\1\0\0",
    "ee": rb"Adobe.{7}",
    # PNG's chunks. The gamma and the primaries are those of sRGB.
    "IHDR": rb".{8}[\x01\x02\x04\x08].{4}",
    "IDAT": ANYTHING,
    "IEND": rb"",
    "pHYs": rb"(.{4})\1\0",
    "sRGB": rb".",
    "gAMA": re.escape(struct.pack(">I", 45455)),
    "cHRM": re.escape(struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)),
    # WebP's.
    "VP8X": rb".{10}",
    **dict.fromkeys(["VP8 ", "VP8L", "ALPH"], ANYTHING),
}
# A file has one picture, so a second of any of these is not a part of it.
ONLY_ONCE = [{"c0", "c1", "c2"}, {"IHDR"}, {"PLTE"}, {"tRNS"}, {"VP8 ", "VP8L"}, {"ALPH"}]
PROFILE_START = b"ICC_PROFILE\0"
XMP_START = b"http://ns.adobe.com/xap/1.0/\0"
END_OF_SCAN = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
MAX_BLOCKS = 1_000_000  # Past these, the rest of a file is one unknown block.

# These say only how the picture is stored. The orientation is applied before any comparison.
TECHNICAL_TAGS = {
    Base.Orientation,
    *(Base.ImageWidth, Base.ImageLength, Base.ExifImageWidth, Base.ExifImageHeight),
    *(Base.YCbCrPositioning, Base.ComponentsConfiguration, Base.ExifVersion, Base.FlashPixVersion),
}
MAX_TECHNICAL_BYTES = 8
SRGB = Base.ColorSpace, (1,)
POINTERS = IFD.Exif, IFD.GPSInfo, IFD.Interop
# Each of TIFF's types as a code of `struct`, and how many of those make one value.
TYPES = {1: "B", 2: "B", 3: "H", 4: "I", 5: "II", 6: "b", 7: "B", 8: "h", 9: "i", 10: "ii", 13: "I"}
ASCII = 2


def extras_of(file: IO[bytes], image: Image.Image) -> frozenset[tuple] | None:
    """Return all that a file holds besides one 8-bit picture, or None for another format.

    ``image`` is that file as Pillow has opened it.
    """
    split = {"JPEG": _jpeg, "MPO": _jpeg, "PNG": _png, "WEBP": _webp}.get(image.format or "")
    if split is None:
        return None
    file.seek(0)
    extras: set[tuple] = set()
    seen: set[str] = set()
    for name, data in split(file.read()):
        is_second = any(name in names and names & seen for names in ONLY_ONCE)
        seen.add(name)
        extras |= {(name, data)} if is_second else _entries(name, data, image)
    return frozenset(extras)


def declared_extras(image: Image.Image) -> frozenset[tuple]:
    """Return as much of that as Pillow tells of a file in any format. It may hold more."""
    extras = exif_entries(image.info["exif"]) if image.info.get("exif") else set()
    extras.add(_in_dpi(image.info.get("dpi", ()), 1))
    return frozenset(extras | {("XMP", image.info.get("xmp")), ("ICC", _profile_of(image))})


def _entries(name: str, data: bytes, image: Image.Image) -> set[tuple]:
    """Name what formats share alike in all of them, so that it is found after a conversion."""
    if name in ("eXIf", "EXIF") or (name == "e1" and data.startswith(b"Exif\0\0")):
        return exif_entries(data)
    if name == "XMP " or (name == "e1" and data.startswith(XMP_START)):
        return {("XMP", data.removeprefix(XMP_START))}
    if (part := _profile_part(name, data)) and part in (profile := _profile_of(image)):
        return set() if is_srgb(profile) else {("ICC", profile)}
    if resolution := _resolution(name, data):
        return {resolution}
    if name in TECHNICAL and re.fullmatch(TECHNICAL[name], data, re.DOTALL):
        return set()
    # Elsewhere, these two would not show in the pixels.
    if (name == "PLTE" and image.mode == "P") or (name == "tRNS" and "transparency" in image.info):
        return set()
    return {(name, data)}


def _resolution(name: str, data: bytes) -> tuple | None:
    """Return the dots an inch that a block declares. They tell how large a scanned sheet was."""
    if name == "e0" and (found := re.fullmatch(rb"JFIF\0..([\1\2])(.{4})\0\0", data, re.DOTALL)):
        return _in_dpi(struct.unpack(">HH", found[2]), 1 if found[1] == b"\1" else 2.54)
    if name == "pHYs" and data[8:] == b"\1":
        return _in_dpi(struct.unpack(">II", data[:8]), 0.0254)
    return None


def _in_dpi(densities: tuple, units_an_inch: float) -> tuple:
    """A PNG counts whole dots a metre, so its 300 is 299.9994."""
    return "resolution", *(round(float(each) * units_an_inch, 1) for each in densities)


def _profile_of(image: Image.Image) -> bytes:
    return image.info.get("icc_profile") or b""


def _profile_part(name: str, data: bytes) -> bytes:
    if name == "e2" and data.startswith(PROFILE_START):
        return data[len(PROFILE_START) + 2 :]
    if name == "iCCP":
        with suppress(zlib.error):
            return zlib.decompressobj().decompress(data.partition(b"\0")[2][1:], 2**24)
    return data if name == "ICCP" else b""


def _jpeg(data: bytes) -> Iterator[Block]:
    start = 2
    for _ in range(MAX_BLOCKS):
        marker, end = (
            data[start : start + 2],
            start + 2 + int.from_bytes(data[start + 2 : start + 4]),
        )
        if marker == b"\xff\xd9":
            start += 2
            break
        if marker[:1] != b"\xff" or not start + 4 <= end <= len(data):
            break
        yield marker[1:].hex(), data[start + 4 : end]
        start = end
        if marker == b"\xff\xda" and (following := END_OF_SCAN.search(data, end)):
            start = following.start()
    yield from _rest(data, start)


def _png(data: bytes) -> Iterator[Block]:
    start, name, previous = 8, "", ""
    has_pixels = False
    for _ in range(MAX_BLOCKS):
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if name == "IEND" or end > len(data):
            break
        previous, name = name, data[start + 4 : start + 8].decode("latin-1")
        if has_pixels and name == "IDAT" and previous != name:  # No viewer reads it.
            break
        has_pixels |= name == "IDAT"
        yield name, data[start + 8 : end - 4]
        start = end
    yield from _rest(data, start)


def _webp(data: bytes) -> Iterator[Block]:
    start, file_end = 12, min(8 + int.from_bytes(data[4:8], "little"), len(data))
    for _ in range(MAX_BLOCKS):
        end = start + 8 + int.from_bytes(data[start + 4 : start + 8], "little")
        if end > file_end:
            break
        yield data[start : start + 4].decode("latin-1"), data[start + 8 : end]
        start = end + end % 2
    yield from _rest(data, start)


def _rest(data: bytes, start: int) -> Iterator[Block]:
    if data[start:]:
        yield "the rest", data[start:]


def exif_entries(data: bytes) -> set[tuple]:
    """Return each tag that is not technical, with its value, and any bytes that no tag explains.

    Pillow's reader passes over what it does not understand, such as the thumbnail. A block
    that cannot be followed is one entry as a whole.
    """
    data = data.removeprefix(b"Exif\0\0")
    try:
        reader = _ExifReader(data)
        entries = set(reader.directory(0, reader.read("2sHI", 0)[2]))
    except (struct.error, KeyError, IndexError, RecursionError):
        return {("EXIF", data)}
    rest = bytes(reader.unread).strip(b"\0")
    return entries | {("EXIF", rest)} if rest else entries


class _ExifReader:
    def __init__(self, data: bytes) -> None:
        self.data, self.order = data, {b"II": "<", b"MM": ">"}[data[:2]]
        self.unread = bytearray(data)  # What has been read is zeroed.
        self.n_bytes_left = 2 * len(data)  # Tags that point in circles must not take for ever.

    def read(self, layout: str, start: int) -> tuple:
        size = struct.calcsize(self.order + layout)
        self.n_bytes_left -= size
        if self.n_bytes_left < 0:
            raise IndexError
        values = struct.unpack_from(self.order + layout, self.data, start)
        self.unread[start : start + size] = bytes(size)
        return values

    def directory(self, name: int, start: int) -> Iterator[tuple]:
        [n_tags] = self.read("H", start)
        end = start + 2 + 12 * n_tags
        for place in range(start + 2, end, 12):
            tag, kind, count, offset = self.read("HHII", place)
            layout = f"{count * len(TYPES[kind])}{TYPES[kind][0]}"
            size = struct.calcsize(self.order + layout)
            value = self.read(layout, offset if size > 4 else place + 8)
            is_technical = tag in TECHNICAL_TAGS and kind != ASCII and size <= MAX_TECHNICAL_BYTES
            if tag in POINTERS:
                [inner] = value[:1] if count == 1 else [len(self.data)]
                yield from self.directory(tag, inner)
            elif not (is_technical or (tag, value) == SRGB or tag == Base.JpegIFOffset):
                yield "EXIF", name, tag, value
        if following := self.read("I", end)[0]:
            yield from self.directory(IFD.IFD1, following)
