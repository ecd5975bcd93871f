"""Files to RGB, folders to lists, and the one parallel reader."""

from ._collection import as_image_list
from ._errors import ImageError, reason_for
from ._facts import Facts, exact_digest, facts_of
from ._files import READER, is_image_name
from ._folders import Listing, Stamp, list_images
from ._limits import MAX_PIXELS
from ._parallel import count_readers, map_chunks
from ._picture import ImageSource, Picture, open_picture, read_image, read_only
from ._pillow import silence_decoders
from ._survey import area_of, try_reading
from ._turning import turned

__all__ = [
    "MAX_PIXELS",
    "READER",
    "Facts",
    "ImageError",
    "ImageSource",
    "Listing",
    "Picture",
    "Stamp",
    "area_of",
    "as_image_list",
    "count_readers",
    "exact_digest",
    "facts_of",
    "is_image_name",
    "list_images",
    "map_chunks",
    "open_picture",
    "read_image",
    "read_only",
    "reason_for",
    "silence_decoders",
    "try_reading",
    "turned",
]
