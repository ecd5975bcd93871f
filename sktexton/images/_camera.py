"""What a camera has written into a file's EXIF block."""

import os
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from PIL import ExifTags, Image

from ._pillow import open_with_pillow

TAGS = ExifTags.Base.Make, ExifTags.Base.Model, ExifTags.Base.DateTimeOriginal


class CameraData(NamedTuple):
    taken: datetime | None = None
    camera: str = ""


def camera_data(path: str | os.PathLike[str]) -> CameraData:
    """Read no more than a header. Like a viewer, make do without what is missing or malformed."""
    tags, taken = {}, None
    with suppress(Exception), open(path, "rb") as file:
        image = open_with_pillow(file)
        exif = Image.Image.getexif(image)  # A PNG's own method would decode it first.
        tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    make, model, time = (str(tags.get(tag, "")).strip("\0 ") for tag in TAGS)
    with suppress(ValueError):
        taken = datetime.fromisoformat(time.replace(":", "-", 2))
    # Many models start with the maker's name already.
    has_make = model.casefold().startswith(make.casefold().partition(" ")[0])
    return CameraData(taken, model if has_make else f"{make} {model}".strip())
