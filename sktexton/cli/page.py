"""One self-contained HTML page of queries and hits."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

import jinja2
from PIL import Image

from ..images import ImageError, ImageSource, open_picture
from ..web.text import printable
from .output import replacing

THUMBNAIL_SIDE = 360  # Twice a card's width, for dense screens.


@dataclass(frozen=True)
class Card:
    image: ImageSource
    name: str
    label: str
    distance: float | None = None


def write_page(
    file: Path, title: str, queries: list[Card], hits: list[Card], note: str = ""
) -> None:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters |= {"thumbnail": _thumbnail, "printable": printable}
    template = environment.get_template("page.html")
    with replacing(file) as output:
        output.write(template.render(title=title, queries=queries, hits=hits, note=note).encode())


def _thumbnail(source: ImageSource) -> str | None:
    """Return a data URL, or None for a file that has gone since it was indexed."""
    try:
        with open_picture(source) as picture:
            image = Image.fromarray(picture.resampled(THUMBNAIL_SIDE**2))
    except (OSError, ImageError):
        return None
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
