"""A stored index of a folder, or of images that are added by id."""

from ..matching import Match
from ._errors import EmptyIndexError, IndexBusyError, IndexFileError, PartialIndexWarning
from ._results import Hit, Item, Note, Skipped, Status, UpdateReport
from .catalog import Catalog
from .image_index import ImageIndex

__all__ = [
    "Catalog",
    "EmptyIndexError",
    "Hit",
    "ImageIndex",
    "IndexBusyError",
    "IndexFileError",
    "Item",
    "Match",
    "Note",
    "PartialIndexWarning",
    "Skipped",
    "Status",
    "UpdateReport",
]
