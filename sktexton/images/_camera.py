"""What a camera has written into a file's EXIF block."""

import os
from contextlib import suppress
from datetime import datetime

from PIL import ExifTags

from ._pillow import open_with_pillow


def time_taken(path: str | os.PathLike[str]) -> datetime | None:
    # Like a viewer, make do without data that is missing or malformed.
    with suppress(Exception), open(path, "rb") as file:
        tags = open_with_pillow(file).getexif().get_ifd(ExifTags.IFD.Exif)
        text = tags[ExifTags.Base.DateTimeOriginal].strip("\0 ")
        return datetime.fromisoformat(text.replace(":", "-", 2))
    return None
