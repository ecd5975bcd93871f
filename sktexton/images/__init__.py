"""Files to RGB, folders to lists, and the one parallel reader."""

from ._batches import area_of, as_image_list, count_readers, map_chunks, map_each, try_reading
from ._camera import camera_data
from ._color import is_srgb
from ._folders import IN_ICLOUD, Listing, Stamp, list_images
from ._formats import (
    MAX_PIXELS,
    RAW_EXTENSIONS,
    READER,
    is_image_name,
    open_with_pillow,
    silence_decoders,
)
from ._picture import (
    ImageError,
    ImageSource,
    Picture,
    open_picture,
    orientation_of,
    pixels_and_metadata,
    read_image,
    read_only,
    reason_for,
    rotated,
    shortened,
)

__all__ = [
    "IN_ICLOUD",
    "MAX_PIXELS",
    "RAW_EXTENSIONS",
    "READER",
    "ImageError",
    "ImageSource",
    "Listing",
    "Picture",
    "Stamp",
    "area_of",
    "as_image_list",
    "camera_data",
    "count_readers",
    "is_image_name",
    "is_srgb",
    "list_images",
    "map_chunks",
    "map_each",
    "open_picture",
    "open_with_pillow",
    "orientation_of",
    "pixels_and_metadata",
    "read_image",
    "read_only",
    "reason_for",
    "rotated",
    "shortened",
    "silence_decoders",
    "try_reading",
]
