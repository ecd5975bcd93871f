"""Lists an index's pictures with no query."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from .._results import Hit
from .attributes import Attributes, Where


def listed(
    attributes: Attributes,
    where: Where | None,
    per: str | None,
    path_of: Callable[[str], Path | None],
) -> Iterator[Hit]:
    names = attributes.names
    files = np.flatnonzero(attributes.passing(where)) if where else np.arange(len(names))
    codes = np.full(len(names), -1) if per is None else attributes.column(per).codes
    seen: set[int] = set()
    rank = 0
    for file in sorted(files, key=lambda file: natural_order(names[file])):
        if codes[file] < 0 or codes[file] not in seen:
            seen.add(codes[file])
            rank, name = rank + 1, names[file]
            yield Hit(rank, path_of(name), 0.0, name, attributes=attributes.of(name))


def natural_order(name: str) -> tuple[str, str]:
    """Overlook case, and put 2 before 10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name.casefold()), name
