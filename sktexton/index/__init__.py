"""A stored index of a folder, or of images that are added by id."""

from ..matching import Match
from ._errors import IndexBusyError, IndexFileError, PartialIndexWarning
from ._results import Hit, Note, Skipped, Status, UpdateReport
from .image_index import ImageIndex

__all__ = [
    "Hit",
    "ImageIndex",
    "IndexBusyError",
    "IndexFileError",
    "Match",
    "Note",
    "PartialIndexWarning",
    "Skipped",
    "Status",
    "UpdateReport",
]
