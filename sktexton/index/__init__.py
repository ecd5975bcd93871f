"""A folder's stored index."""

from ._store import IndexBusyError, IndexFileError
from ._update import Skipped, UpdateReport
from .image_index import Hit, ImageIndex

__all__ = ["Hit", "ImageIndex", "IndexBusyError", "IndexFileError", "Skipped", "UpdateReport"]
