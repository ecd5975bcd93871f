"""Finds the duplicates in an index, and lists only files that are still as it knows them."""

import os
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from joblib import parallel_config

from .._progress import progress
from .._threads import count_threads, serial_blas
from ..duplicates import (
    Dated,
    Difference,
    Fingerprint,
    Subject,
    may_be_original,
    near_duplicate_sets,
    original_first,
    originals_first,
    spare_sets,
)
from ..images import ImageError, camera_data, map_each, open_picture, reason_for
from ..matching import Features
from . import storage
from .database import Database
from .results import DuplicateSet, DuplicateSets, Member

HAS_IT_ALL, HELD_ALREADY = "it has all that the others have", "you already have it"
SAME_PIXELS = Difference(("the same pixels",))
MAX_THREADS = 2  # Each holds up to two whole pictures.


class File(NamedTuple):
    dated: Dated
    path: Path | None
    must_stay: bool = False


@dataclass
class Content:
    """One image, with each file that holds it. The first file is the one to keep."""

    digest: bytes | None
    fingerprint: Fingerprint | None
    features: Callable[[], Features | None]
    n_bytes: int
    files: list[File] = field(default_factory=list)

    def subject(self) -> Subject:
        assert self.fingerprint is not None
        path, can_go = self.files[0].path, not all(file.must_stay for file in self.files)
        return Subject(self.fingerprint, self.features, path, self.n_bytes, can_go)


class Failures(dict[str, str]):
    """The files and folders that could not be checked, each with the cause."""

    def report(self, path: Any, error: Any) -> None:
        if not isinstance(error, FileNotFoundError):  # One that has gone is simply not listed.
            self[str(path)] = reason_for(error)

    def caveat(self) -> str:
        named = [f"{path!r} ({reason})" for path, reason in sorted(self.items())[:3]]
        more = f", and {len(self) - 3:,} more" if len(self) > 3 else ""
        return f"This answer is partial: could not check {', '.join(named)}{more}." * bool(self)


def contents_of(
    db: Database,
    path_of: Callable[[str], Path | None],
    seen: set[object],
    needed: Container[str] | None,
    failures: Failures,
) -> list[Content]:
    """List an index's images. Two names of one file count once, or not at all if it is ``seen``.

    To list spare files, give the real paths that are ``needed``. Links are then left out.
    """
    with db.transaction():
        entries, digests = storage.file_entries(db), storage.image_digests(db)

    def features_of(image: int) -> Features | None:
        with db.transaction():
            return storage.intact_keypoints(db, image)

    present = {name: e for name, e in entries.items() if e.is_searchable}
    sizes = {name: entry.stamp.size for name, entry in present.items()}
    by_image: dict[int, dict[Dated, File]] = defaultdict(dict)
    for file in _distinct_files(sizes, path_of, seen, needed, failures):
        by_image[present[file.dated.name].image or 0][file.dated] = file
    must_stay = {
        file.dated for each in by_image.values() for file in each.values() if file.must_stay
    }
    ordered = originals_first([list(each) for each in by_image.values()], must_stay)
    contents = []
    for (image, by_date), order in zip(progress("Reading", by_image.items()), ordered, strict=True):
        with db.transaction():
            fingerprint = storage.intact_fingerprint(db, image)
        held_by = [by_date[dated] for dated in order]
        facts = digests.get(image), fingerprint, partial(features_of, image), sizes[order[0].name]
        contents.append(Content(*facts, held_by))
    return contents


Group = list[tuple[Content, Difference]]  # The first of a set, and then the others.


def sets_among(
    contents: list[Content], similar: bool, n_jobs: int | None, failures: Failures
) -> DuplicateSets:
    groups = _related([c for c in contents if c.fingerprint], None, similar, n_jobs, failures)
    if not similar:
        groups = list(map(_without_originals, groups))
    grouped = {id(content) for group in groups for content, _ in group}
    groups += [[(c, Difference())] for c in contents if c.files[1:] and id(c) not in grouped]
    return _as_sets(groups, "" if similar else HAS_IT_ALL, failures)


def _without_originals(group: Group) -> Group:
    """Leave out the images that would be spare only because a later conversion must stay."""
    first, *others = group
    if (kept := first[0].files[0]).must_stay:
        others = [
            (content, difference)
            for content, difference in others
            if not may_be_original(content.files[0].dated, kept.dated)
        ]
    return [first, *others]


def held_already(
    contents: list[Content],
    kept: list[Content],
    similar: bool,
    n_jobs: int | None,
    failures: Failures,
) -> DuplicateSets:
    """Return sets of a file of ``kept``, followed by its copies in ``contents``."""
    kept = [replace(content, files=content.files[:1]) for content in kept]
    groups: dict[int, Group] = {id(content): [(content, Difference())] for content in kept}
    by_digest = {content.digest: content for content in kept if content.digest}
    for content in contents:
        if content.digest in by_digest:
            groups[id(by_digest[content.digest])].append((content, Difference()))
    ready = [content for content in kept if content.fingerprint]
    rest = [c for c in contents if c.fingerprint and c.digest not in by_digest]
    for (first, _), *others in _related(ready + rest, len(ready), similar, n_jobs, failures):
        groups[id(first)] += others
    several = [group for group in groups.values() if group[1:]]
    return _as_sets(several, "" if similar else HELD_ALREADY, failures)


def _related(
    contents: list[Content],
    n_kept: int | None,
    similar: bool,
    n_jobs: int | None,
    failures: Failures,
) -> list[Group]:
    """Return the sets of images that have the same pixels, or that are near-duplicates."""
    subjects = [content.subject() for content in contents]
    # The subjects read from an open index, which another process could not.
    with parallel_config("threading"), serial_blas():
        n_threads = min(count_threads(n_jobs), MAX_THREADS)
        if not similar:
            return [
                [(contents[first], Difference()), *((contents[i], SAME_PIXELS) for i in others)]
                for first, *others in spare_sets(subjects, n_threads, failures.report, n_kept)
            ]
        sets = near_duplicate_sets(subjects, n_threads, n_kept)
        tasks = [([subjects[i] for i in s], failures.report, n_kept is not None) for s in sets]
        orders = map_each(original_first, tasks, n_threads, "Comparing", "set")
        return [
            [(contents[found[place]], difference) for place, difference in order]
            for found, order in zip(sets, orders, strict=True)
            if order
        ]


def _distinct_files(
    sizes: dict[str, int],
    path_of: Callable[[str], Path | None],
    seen: set[object],
    needed: Container[str] | None,
    failures: Failures,
) -> list[File]:
    """Return one name of each file that has the size that it had."""
    names = sorted(sizes, key=lambda name: (len(Path(name).name), name))
    if (folder := path_of(".")) is None:
        return [File(Dated(name), None) for name in names]
    top = os.path.realpath(folder)
    paths = {name: path_of(name) or folder for name in names}
    real_paths = {name: os.path.realpath(path) for name, path in paths.items()}
    links = {name for name in names if real_paths[name] != os.path.normpath(f"{top}/{name}")}
    found: dict[object, File] = {}
    for name in sorted(names, key=links.__contains__):
        try:
            status = paths[name].stat()
        except OSError as error:
            failures.report(paths[name], error)
            continue
        # Some shares number every file 0.
        identity = (status.st_dev, status.st_ino) if status.st_ino else real_paths[name]
        if identity in seen or status.st_size != sizes[name]:
            continue
        file = File(Dated.of(name, status), paths[name])
        if needed is None:
            found.setdefault(identity, file)
        elif identity in found:  # It has another name, which would keep it on the disk.
            found[identity] = found[identity]._replace(must_stay=True)
        elif name not in links:
            found[identity] = file._replace(must_stay=real_paths[name] in needed)
    seen.update(found)
    return list(found.values())


def _as_sets(groups: list[Group], reason: str, failures: Failures) -> DuplicateSets:
    sets = [DuplicateSet(_members(group, failures), reason) for group in groups]
    sets = [each for each in sets if len(each) > 1]
    sets.sort(key=lambda each: (-len(each), each.members[0].id))
    return DuplicateSets(sets, failures.caveat())


def _members(group: Group, failures: Failures) -> list[Member]:
    """Read each file once more, last of all. A set whose first has changed or gone has none."""
    members: list[Member] = []
    first_with: dict[bytes | None, str] = {}
    for content, (differences, similarity, _) in group:
        size = content.fingerprint.size if content.fingerprint else None
        for (name, *_), path, must_stay in _unchanged(content, failures):
            if must_stay and members:
                continue
            n_bytes, date = (content.n_bytes, _date(path)) if path else (None, None)
            identical_to = first_with.get(content.digest)
            members.append(
                Member(name, path, size, n_bytes, date, differences, identical_to, similarity)
            )
            if content.digest:
                first_with.setdefault(content.digest, name)
        if not members:
            break
    return members


def _unchanged(content: Content, failures: Failures) -> Iterator[File]:
    for file in content.files:
        is_same = file.path is None
        if file.path is not None:
            try:
                with open_picture(file.path) as picture:
                    is_same = picture.digest == content.digest
            except (ImageError, OSError) as error:
                failures.report(file.path, error)
        if is_same:
            yield file


def _date(path: Path) -> datetime | None:
    with suppress(OSError, ValueError, OverflowError):
        return camera_data(path).taken or datetime.fromtimestamp(int(path.stat().st_mtime))
    return None
