"""Finds the duplicates in an index, and lists only files that are still as it knows them."""

import os
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...duplicates import Fingerprint, Subject, find_sets
from ...images import ImageError, camera_data, open_picture
from ...matching import Features
from .._results import DuplicateSet, Member
from ..storage import features, files, images
from ..storage.connection import transaction
from ..storage.database import Database

HAS_IT_ALL, HELD_ALREADY = "it has all that the others have", "you already have it"


class File(NamedTuple):
    name: str
    path: Path | None
    must_stay: bool = False


@dataclass
class Content:
    """One image, with each file that holds it. Those that must stay come first."""

    digest: bytes | None
    fingerprint: Fingerprint | None
    features: Callable[[], Features | None]
    n_bytes: int
    files: list[File] = field(default_factory=list)

    def subject(self) -> Subject:
        assert self.fingerprint is not None
        path, can_go = self.files[0].path, not self.files[-1].must_stay
        return Subject(self.fingerprint, self.features, path, self.n_bytes, can_go)


def contents_of(
    db: Database,
    path_of: Callable[[str], Path | None],
    seen: set[object],
    needed: Container[str] | None,
) -> list[Content]:
    """List an index's images. Two names of one file count once, or not at all if it is ``seen``.

    To list spare files, give the real paths that are ``needed``. Links are then left out.
    """
    with transaction(db):
        entries, digests = files.entries(db), images.digests(db)

    def read(image: int) -> tuple[Features, Fingerprint] | None:
        with transaction(db):
            return features.intact(db, image)

    def features_of(image: int) -> Features | None:
        return found[0] if (found := read(image)) else None

    present = {name: e for name, e in entries.items() if e.image and e.state == files.State.PRESENT}
    sizes = {name: entry.stamp.size for name, entry in present.items()}
    contents: dict[int, Content] = {}
    for file in _distinct_files(sizes, path_of, seen, needed):
        if (image := present[file.name].image or 0) not in contents:
            fingerprint = found[1] if (found := read(image)) else None
            contents[image] = Content(
                digests.get(image), fingerprint, partial(features_of, image), sizes[file.name]
            )
        contents[image].files.append(file)
    return list(contents.values())


def sets_among(contents: list[Content], similar: bool, n_jobs: int | None) -> list[DuplicateSet]:
    ready = [content for content in contents if content.fingerprint]
    found = {id(content): [(content, "")] for content in contents}
    for first, others in find_sets([content.subject() for content in ready], similar, n_jobs):
        for i, relation in sorted(others.items()):
            del found[id(ready[i])]
            found[id(ready[first])].append((ready[i], relation.difference))
    return _as_sets(found.values(), "" if similar else HAS_IT_ALL)


def held_already(
    contents: list[Content], kept: list[Content], similar: bool, n_jobs: int | None
) -> list[DuplicateSet]:
    """Return sets of a file of ``kept``, followed by its copies in ``contents``."""
    by_digest = {content.digest: i for i, content in enumerate(kept) if content.digest}
    copies: dict[int, list[tuple[Content, str]]] = defaultdict(list)
    for content in contents:
        if content.digest in by_digest:
            copies[by_digest[content.digest]].append((content, ""))
    rest = [c for c in contents if c.fingerprint and c.digest not in by_digest]
    ready = [i for i, content in enumerate(kept) if content.fingerprint]
    subjects = [content.subject() for content in [*(kept[i] for i in ready), *rest]]
    for first, others in find_sets(subjects, similar, n_jobs, len(ready)):
        copies[ready[first]] += [
            (rest[i - len(ready)], relation.difference) for i, relation in sorted(others.items())
        ]
    found = (
        [(replace(kept[i], files=kept[i].files[:1]), ""), *members] for i, members in copies.items()
    )
    return _as_sets(found, "" if similar else HELD_ALREADY)


def _distinct_files(
    sizes: dict[str, int],
    path_of: Callable[[str], Path | None],
    seen: set[object],
    needed: Container[str] | None,
) -> list[File]:
    """Return one name of each file that has the size that it had, in the order to keep them."""
    names = sorted(sizes, key=lambda name: (len(Path(name).name), name))  # "a (2).jpg" comes late.
    if (folder := path_of(".")) is None:
        return [File(name, None) for name in names]
    top = os.path.realpath(folder)
    paths = {name: path_of(name) or folder for name in names}
    real_paths = {name: os.path.realpath(path) for name, path in paths.items()}
    links = {name for name in names if real_paths[name] != os.path.normpath(f"{top}/{name}")}
    found: dict[object, File] = {}
    for name in sorted(names, key=links.__contains__):
        with suppress(OSError):
            status = paths[name].stat()
            # Some shares number every file 0.
            identity = (status.st_dev, status.st_ino) if status.st_ino else real_paths[name]
            if identity in seen or status.st_size != sizes[name]:
                continue
            if needed is None:
                found.setdefault(identity, File(name, paths[name]))
            elif identity in found:  # It has another name, which would keep it on the disk.
                found[identity] = found[identity]._replace(must_stay=True)
            elif name not in links:
                found[identity] = File(name, paths[name], real_paths[name] in needed)
    seen.update(found)
    return sorted(found.values(), key=lambda file: not file.must_stay)


def _as_sets(found: Iterable[list[tuple[Content, str]]], reason: str) -> list[DuplicateSet]:
    several = (each for each in found if each[1:] or each[0][0].files[1:])
    sets = (DuplicateSet(_members(each), reason) for each in several)
    return sorted(
        (each for each in sets if len(each) > 1), key=lambda each: (-len(each), each.members[0].id)
    )


def _members(contents: list[tuple[Content, str]]) -> list[Member]:
    """Read each file once more, last of all. A set whose first has changed or gone has none."""
    members: list[Member] = []
    first_with: dict[bytes | None, str] = {}
    for content, difference in contents:
        size = content.fingerprint.size if content.fingerprint else None
        differences = (difference,) if difference else ()
        for name, path, must_stay in _unchanged(content):
            if must_stay and members:
                continue
            n_bytes, date = (content.n_bytes, _date(path)) if path else (None, None)
            members.append(
                Member(name, path, size, n_bytes, date, differences, first_with.get(content.digest))
            )
            if content.digest:
                first_with.setdefault(content.digest, name)
        if not members:
            break
    return members


def _unchanged(content: Content) -> Iterator[File]:
    for file in content.files:
        is_same = file.path is None
        if file.path is not None:
            with suppress(ImageError, OSError), open_picture(file.path) as picture:
                is_same = picture.digest == content.digest
        if is_same:
            yield file


def _date(path: Path) -> datetime | None:
    with suppress(OSError, ValueError, OverflowError):
        return camera_data(path).taken or datetime.fromtimestamp(int(path.stat().st_mtime))
    return None
