"""What can be told of images before they are described."""

from collections.abc import Sequence
from functools import partial

from ._errors import ImageError, reason_for
from ._parallel import map_chunks
from ._picture import ImageSource, open_picture


def area_of(source: ImageSource, position: int | None = None) -> int:
    """Return an image's number of pixels, from its header."""
    with open_picture(source, position) as picture:
        return picture.area


def try_reading(sources: Sequence[ImageSource], min_side: int) -> list[int | str]:
    """Decode each image, on all cores. Return its area, or else the reason why it is unusable."""
    chunks = map_chunks(partial(_try_each, min_side), sources, n_jobs=-1)
    return [outcome for chunk in chunks for outcome in chunk]


def _try_each(min_side: int, sources: Sequence[ImageSource]) -> list[int | str]:
    outcomes: list[int | str] = []
    for source in sources:
        try:
            with open_picture(source) as picture:
                picture.resampled(min_side**2, min_side)
                outcomes.append(picture.area)
        except (ImageError, OSError) as error:
            outcomes.append(reason_for(error))
    return outcomes
