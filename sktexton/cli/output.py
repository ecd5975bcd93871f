"""Writes an output file whole, or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(file: Path) -> Iterator[IO[bytes]]:
    """Open a draft that takes the file's place on success, so a failure spares the old file."""
    target = file.resolve()
    draft = target.with_name(f".sktexton-{os.getpid()}.part")
    try:
        with draft.open("xb") as output:
            yield output
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from error
    finally:
        draft.unlink(missing_ok=True)


def write_page(file: Path, page: str) -> None:
    with replacing(file) as output:
        output.write(page.encode())
