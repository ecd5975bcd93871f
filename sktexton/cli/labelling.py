"""Finds the label of each picture that `sktexton evaluate` is given."""

import re
from pathlib import Path, PurePosixPath

from ..datasets import read_labels
from ..images import list_images, reason_for

SPLIT_NAME = re.compile(
    r"(train|test)(ing)?|val(id|idation)?|dev|quer(y|ies)|ref(erence)?s?|gallery|stored|database",
    re.IGNORECASE,
)
Labels = dict[Path, str]


class Labelling:
    """The labels of the stored pictures and of any queries, and why other files have none."""

    def __init__(
        self, folder: Path, queries: Path | None, table: Path | None, heading: str | None
    ) -> None:
        self.reasons: dict[Path, str] = {}
        asked = self._names_in(queries) if queries else []
        apart = {(queries / name).resolve() for name in asked} if queries else set()
        names = [name for name in self._names_in(folder) if (folder / name).resolve() not in apart]
        if table is not None:
            labels, absent = read_labels(table, names, heading)
            self.reasons |= {
                folder / n: f"it is in {table.name}, but not in the folder" for n in absent
            }
            self.reasons |= {
                folder / n: f"it has no label in {table.name}" for n in names if n not in labels
            }
        else:
            labels = _subfolders(names)
            if queries and set(labels.values()).isdisjoint(_subfolders(asked).values()):
                labels = {name: PurePosixPath(name).stem for name in names}
        self.stored: Labels = {folder / name: labels[name] for name in sorted(labels)}
        self.asked = self._of_queries(queries, asked) if queries else {}

    def _names_in(self, folder: Path) -> list[str]:
        listing = list_images(folder)
        self.reasons |= {folder / n: reason_for(error) for n, error in listing.unreadable.items()}
        return sorted(listing.images)

    def _of_queries(self, folder: Path, names: list[str]) -> Labels:
        """A query's subfolder names its class or its picture. Or else its own name starts so."""
        of_name = {path.stem: label for path, label in self.stored.items()}
        of_subfolder = of_name | {label: label for label in self.stored.values()}
        subfolders, labels = _subfolders(names), {}
        if not set(self.stored.values()).isdisjoint(subfolders.values()):
            of_name = {}  # They are sorted into classes, and each class may have its own 001.jpg.
        for name in names:
            stem = PurePosixPath(name).stem
            starts = [stem, *(stem[: gap.start()] for gap in [*re.finditer(r"[\W_]", stem)][::-1])]
            if subfolders.get(name) in of_subfolder:
                labels[folder / name] = of_subfolder[subfolders[name]]
            elif known := [start for start in starts if start in of_name]:
                labels[folder / name] = of_name[known[0]]
            else:
                self.reasons[folder / name] = "no stored picture has its name or its class"
        return labels


def _subfolders(names: list[str]) -> dict[str, str]:
    return {name: name.partition("/")[0] for name in names if "/" in name}
