"""Writes an index: from a folder, or from images that are added by id."""
