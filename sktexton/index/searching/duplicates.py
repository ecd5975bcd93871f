"""Finds the duplicates in an index, and lists only files that are still as it knows them."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path

from ...duplicates import Fingerprint, Subject, find_sets
from ...images import ImageError, facts_of, open_picture
from ...matching import Features
from .._results import DuplicateSet, Member
from ..storage import features, files, images
from ..storage.connection import transaction
from ..storage.store import Store

IDENTICAL, AS_GOOD = "the files are identical", "as good as the others"


@dataclass
class Content:
    """One image, with each file that holds it."""

    digest: bytes | None
    fingerprint: Fingerprint | None
    features: Callable[[], Features | None]
    files: list[tuple[str, Path | None]] = field(default_factory=list)
    n_bytes: int = 0

    def subject(self) -> Subject:
        assert self.fingerprint is not None
        return Subject(self.fingerprint, self.features, self.files[0][1], self.n_bytes)


def contents_of(
    store: Store, path_of: Callable[[str], Path | None], seen: set[object]
) -> list[Content]:
    """List an index's images. Two names of one file count once, or not at all if it is ``seen``."""
    with transaction(store):
        entries, digests = files.entries(store), images.digests(store)

    def read(image: int) -> tuple[Features, Fingerprint] | None:
        with transaction(store):
            return features.intact(store, image)

    def features_of(image: int) -> Features | None:
        return found[0] if (found := read(image)) else None

    # Deleting a link's target would break the link. And "a (copy).jpg" comes after "a.jpg".
    paths = {
        name: path_of(name)
        for name, e in entries.items()
        if e.image and e.state == files.State.PRESENT
    }
    order = sorted(
        paths, key=lambda name: (os.path.islink(paths[name] or ""), len(Path(name).name), name)
    )
    contents: dict[int, Content] = {}
    for name in order:
        path, entry = paths[name], entries[name]
        if path is not None:
            try:
                status = path.stat()
            except OSError:
                continue
            # Some shares number every file 0.
            identity = (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
            if identity in seen or status.st_size != entry.stamp.size:
                continue
            seen.add(identity)
        if (image := entry.image or 0) not in contents:
            fingerprint = found[1] if (found := read(image)) else None
            contents[image] = Content(
                digests.get(image), fingerprint, partial(features_of, image), [], entry.stamp.size
            )
        contents[image].files.append((name, path))
    return list(contents.values())


def sets_among(contents: list[Content], similar: bool, n_jobs: int | None) -> list[DuplicateSet]:
    ready = [content for content in contents if content.fingerprint]
    sets: list[DuplicateSet] = []
    placed: set[int] = set()
    for first, others in find_sets([content.subject() for content in ready], similar, n_jobs):
        members = [(ready[i], relation.differences) for i, relation in sorted(others.items())]
        reasons = Counter(relation.reason for relation in others.values() if relation.reason)
        reason = ", ".join(text for text, _ in reasons.most_common(2)) or AS_GOOD
        sets.append(_as_set([(ready[first], ()), *members], "" if similar else reason))
        placed.update(id(ready[i]) for i in [first, *others])
    for content in contents:
        if id(content) not in placed and len(content.files) > 1:
            sets.append(_as_set([(content, ())], "" if similar else IDENTICAL))
    return _sorted(sets)


def held_already(
    contents: list[Content], kept: list[Content], similar: bool, n_jobs: int | None
) -> list[DuplicateSet]:
    """Return sets of a file of ``kept``, followed by its copies in ``contents``."""
    by_digest = {content.digest: i for i, content in enumerate(kept) if content.digest}
    copies: dict[int, list[tuple[Content, tuple[str, ...]]]] = defaultdict(list)
    for content in contents:
        if content.digest in by_digest:
            copies[by_digest[content.digest]].append((content, ()))
    rest = [c for c in contents if c.fingerprint and c.digest not in by_digest]
    ready = [i for i, content in enumerate(kept) if content.fingerprint]
    subjects = [content.subject() for content in [*(kept[i] for i in ready), *rest]]
    for first, others in find_sets(subjects, similar, n_jobs, len(ready)):
        copies[ready[first]] += [
            (rest[i - len(ready)], r.differences) for i, r in sorted(others.items())
        ]
    sets = []
    for i, members in copies.items():
        original = replace(kept[i], files=kept[i].files[:1])
        sets.append(_as_set([(original, ()), *members], "" if similar else "you already have it"))
    return _sorted(sets)


def _as_set(contents: list[tuple[Content, tuple[str, ...]]], reason: str) -> DuplicateSet:
    """Read each file once more, last of all. A set whose first has changed or gone is none."""
    members: list[Member] = []
    first_with: dict[bytes | None, str] = {}
    for content, differences in contents:
        for name, path in _unchanged(content):
            size = content.fingerprint.size if content.fingerprint else None
            n_bytes, date = (content.n_bytes, _date(path)) if path else (None, None)
            members.append(
                Member(name, path, size, n_bytes, date, differences, first_with.get(content.digest))
            )
            if content.digest:
                first_with.setdefault(content.digest, name)
        if not members:
            break
    return DuplicateSet(members, reason)


def _unchanged(content: Content) -> Iterator[tuple[str, Path | None]]:
    for name, path in content.files:
        is_same = path is None
        if path is not None:
            with suppress(ImageError, OSError), open_picture(path) as picture:
                is_same = picture.digest == content.digest
        if is_same:
            yield name, path


def _date(path: Path) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(facts_of(path).taken)
    with suppress(OSError, ValueError, OverflowError):
        return datetime.fromtimestamp(int(path.stat().st_mtime))
    return None


def _sorted(sets: list[DuplicateSet]) -> list[DuplicateSet]:
    return sorted(
        (each for each in sets if len(each) > 1), key=lambda each: (-len(each), each.members[0].id)
    )
