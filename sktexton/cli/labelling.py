"""Finds the label of each picture that `sktexton evaluate` is given."""

import os
import re
from collections import Counter
from pathlib import Path

from ..datasets import read_labels
from ..images import list_images, reason_for

Labels = dict[Path, str]


class Labelling:
    """The labels of the stored pictures and of any queries, and why other files have none.

    Classes come from a table, or else from subfolders. Where the queries have none, each stored
    picture is a class of its own.
    """

    def __init__(
        self, folder: Path, queries: Path | None, table: Path | None, heading: str | None
    ) -> None:
        self.reasons: dict[Path, str] = {}
        self._folder, self._queries = folder, queries or folder
        asked = self._pictures_in(queries) if queries else []
        apart = {path.resolve() for path in asked}  # Their folder may lie within the other.
        stored = [path for path in self._pictures_in(folder) if path.resolve() not in apart]
        if asked and not stored:
            raise ValueError("FOLDER must have pictures that are not among the --queries.")
        sorted_queries = _subfolders(self._queries, asked)
        if table is not None:
            listed = stored + [path for path in asked if path not in sorted_queries]
            labels = self._from_table(table, heading, listed)
        else:
            labels = _subfolders(folder, stored)
        # Folders that differ in case alone would be one on most disks.
        classes = {label.casefold(): label for label in labels.values()}
        labels |= {
            path: classes[name.casefold()]
            for path, name in sorted_queries.items()
            if name.casefold() in classes
        }
        if asked and table is None and labels.keys().isdisjoint(asked):
            labels = self._by_name(stored, asked, sorted_queries)
        self.stored = {path: labels[path] for path in stored if path in labels}
        self.asked = {path: labels[path] for path in asked if path in labels}
        for path in set(asked) - labels.keys():
            self.reasons.setdefault(path, "no stored picture has its name or its class")

    def _pictures_in(self, folder: Path) -> list[Path]:
        listing = list_images(folder)
        self.reasons |= {folder / n: reason_for(error) for n, error in listing.unreadable.items()}
        return [folder / name for name in sorted(listing.images)]

    def _from_table(self, table: Path, heading: str | None, paths: list[Path]) -> Labels:
        """One table is about both folders, so a name that both have must start with its own."""
        has_queries = not all(path.is_relative_to(self._folder) for path in paths)
        both = map(os.path.abspath, (self._folder, self._queries))
        top = Path(os.path.commonpath(list(both))) if has_queries else self._folder
        named = {Path(os.path.relpath(path, top)).as_posix(): path for path in paths}
        labels, absent = read_labels(table, list(named), heading)
        self.reasons |= {
            top / name: f"it is in {table.name}, but not in the folder" for name in absent
        }
        self.reasons |= {
            named[name]: f"it has no label in {table.name}" for name in named.keys() - labels
        }
        return {named[name]: label for name, label in labels.items()}

    def _by_name(self, stored: list[Path], asked: list[Path], subfolders: Labels) -> Labels:
        """A query's subfolder names a stored picture, or its own name starts with that of one."""
        counts, labels = Counter(path.stem for path in stored), {path: str(path) for path in stored}
        of_name = {path.stem: str(path) for path in stored}
        for path in asked:
            starts = [path.stem[: gap.start()] for gap in re.finditer(r"[\W_]|$", path.stem)]
            for name in filter(of_name.__contains__, [subfolders.get(path, ""), *starts[::-1]]):
                if counts[name] > 1:
                    raise ValueError(
                        f"{counts[name]} stored pictures are named {name!r}, so {str(path)!r} "
                        "could be of any. Sort the queries into subfolders, one for each class."
                    )
                labels[path] = of_name[name]
                break
        return labels


def _subfolders(folder: Path, paths: list[Path]) -> Labels:
    return {path: path.relative_to(folder).parts[0] for path in paths if path.parent != folder}
