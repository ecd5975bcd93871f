"""A stored index of a folder, or of images that are added by id."""

from ._errors import IndexBusyError, IndexFileError, PartialIndexWarning
from ._results import Hit, Note, Skipped, Status, UpdateReport
from .image_index import ImageIndex

__all__ = [
    "Hit",
    "ImageIndex",
    "IndexBusyError",
    "IndexFileError",
    "Note",
    "PartialIndexWarning",
    "Skipped",
    "Status",
    "UpdateReport",
]
