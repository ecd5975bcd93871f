"""Accounts for every byte of a JPEG, PNG or WebP file.

The lists are of what is harmless. Any other block counts, whether or not it is understood.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from PIL import Image

from ..images import is_srgb
from .exif import exif_entries

Block = tuple[str, bytes]

# The blocks that only code the picture or give its resolution, and what each may hold.
ANYTHING = rb".*"
TECHNICAL = {
    # JPEG's markers: a frame of 8-bit grey or colour, the tables, the scans, JFIF and Adobe's.
    **dict.fromkeys(["c0", "c1", "c2"], rb"\x08.{4}(\x01.{3}|\x03.{9})"),
    **dict.fromkeys(["c4", "db", "da"], ANYTHING),
    "dd": rb"..",
    "e0": rb"JFIF\0.{7}\0\0",
    "ee": rb"Adobe.{7}",
    # PNG's chunks. The gamma and the primaries are those of sRGB.
    "IHDR": rb".{8}[\x01\x02\x04\x08].{4}",
    "IDAT": ANYTHING,
    "IEND": rb"",
    "pHYs": rb"(.{4})\1.",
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
    return frozenset(extras | {("XMP", image.info.get("xmp")), ("ICC", _profile_of(image))})


def _entries(name: str, data: bytes, image: Image.Image) -> set[tuple]:
    """Name what formats share alike in all of them, so that it is found after a conversion."""
    if name in ("eXIf", "EXIF") or (name == "e1" and data.startswith(b"Exif\0\0")):
        return exif_entries(data)
    if name == "XMP " or (name == "e1" and data.startswith(XMP_START)):
        return {("XMP", data.removeprefix(XMP_START))}
    if (part := _profile_part(name, data)) and part in (profile := _profile_of(image)):
        return set() if is_srgb(profile) else {("ICC", profile)}
    if name in TECHNICAL and re.fullmatch(TECHNICAL[name], data, re.DOTALL):
        return set()
    # Elsewhere, these two would not show in the pixels.
    if (name == "PLTE" and image.mode == "P") or (name == "tRNS" and "transparency" in image.info):
        return set()
    return {(name, data)}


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
