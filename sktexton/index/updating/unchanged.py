"""Tells, without writing, that a folder still holds just what its index does."""

import os
from pathlib import Path

from ...images import list_images, map_chunks
from .._ownership import check_folder
from .._recipe import Choice
from .._results import UpdateReport
from ..storage import files, images
from ..storage.connection import IndexFile
from ..storage.files import State
from .reading import digests_of
from .report import report


def report_if_unchanged(
    file: IndexFile,
    folder: Path,
    shown: Path,
    choice: Choice,
    exclude: list[str],
    n_jobs: int | None,
) -> UpdateReport | None:
    """A file whose times or inode alone have changed, as by chmod or a copy, is the same file."""
    with file.reading() as db:
        entries, digests = files.entries(db), images.digests(db)
        records = images.records(db)
        remembered, is_complete = db.get("exclude", []), not db.get("pending")
    listing = list_images(folder, [*remembered, *exclude])
    with file.reading() as db:
        check_folder(db, folder, entries, listing)
    if not is_complete or len(records) != 1:
        return None
    [record] = records.values()
    if choice.name not in (None, record.method) or choice.recipe_of(record).is_outdated:
        return None
    choice.check_same(record, file.path, with_name=False)
    present = {name: entry for name, entry in entries.items() if entry.state == State.PRESENT}
    if any(entry.image and name not in listing.images for name, entry in present.items()):
        return None
    touched = [
        name
        for name, stamp in listing.images.items()
        if name not in present or present[name].stamp != stamp
    ]
    if any(
        name in present and present[name].stamp.size != listing.images[name].size
        for name in touched
    ):
        return None
    chunks = map_chunks(digests_of, [os.path.join(folder, name) for name in touched], n_jobs)
    for name, found in zip(touched, (each for chunk in chunks for each in chunk), strict=True):
        if name not in present:
            if found:  # One that cannot be opened would be skipped anyway.
                return None
        elif (image := present[name].image) and digests[image]:
            if not found or found[0] != digests[image]:
                return None
        elif image and present[name].stamp[:2] != listing.images[name][:2]:
            return None
    return report(shown, listing, entries, entries, {}, {})
