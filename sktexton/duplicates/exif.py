"""Lists all that an EXIF block holds. Pillow's reader passes over what it does not understand."""

import struct
from collections.abc import Iterator

from PIL.ExifTags import IFD, Base

# These say only how the picture is stored. The orientation is applied before any comparison.
TECHNICAL = {
    *(Base.Orientation, Base.XResolution, Base.YResolution, Base.ResolutionUnit),
    *(Base.ImageWidth, Base.ImageLength, Base.ExifImageWidth, Base.ExifImageHeight),
    *(Base.YCbCrPositioning, Base.ComponentsConfiguration, Base.ExifVersion, Base.FlashPixVersion),
}
MAX_TECHNICAL_BYTES = 8
SRGB = Base.ColorSpace, (1,)
POINTERS = IFD.Exif, IFD.GPSInfo, IFD.Interop
# Each of TIFF's types as a code of `struct`, and how many of those make one value.
TYPES = {1: "B", 2: "B", 3: "H", 4: "I", 5: "II", 6: "b", 7: "B", 8: "h", 9: "i", 10: "ii", 13: "I"}
ASCII = 2


def exif_entries(data: bytes) -> set[tuple]:
    """Return each tag that is not technical, with its value, and any bytes that no tag explains.

    Those hold the thumbnail, for one. A block that cannot be followed is one entry as a whole.
    """
    data = data.removeprefix(b"Exif\0\0")
    try:
        reader = _Reader(data)
        entries = set(reader.directory(0, reader.read("2sHI", 0)[2]))
    except (struct.error, KeyError, IndexError, RecursionError):
        return {("EXIF", data)}
    rest = bytes(reader.unread).strip(b"\0")
    return entries | {("EXIF", rest)} if rest else entries


class _Reader:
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
            is_technical = tag in TECHNICAL and kind != ASCII and size <= MAX_TECHNICAL_BYTES
            if tag in POINTERS:
                [inner] = value[:1] if count == 1 else [len(self.data)]
                yield from self.directory(tag, inner)
            elif not (is_technical or (tag, value) == SRGB or tag == Base.JpegIFOffset):
                yield "EXIF", name, tag, value
        if following := self.read("I", end)[0]:
            yield from self.directory(IFD.IFD1, following)
