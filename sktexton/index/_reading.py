"""What a worker does with an image. It sees neither the index nor any other image."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..images import ImageError, ImageSource, open_picture
from ..matching import features_of
from ._recipes import Recipe


class Task(NamedTuple):
    name: str
    source: ImageSource
    described: Container[object] = ()  # Digests that it may have, and that need no work.
    is_known: bool = False  # It has a description, and lacks only its digest or keypoints.
    wants_keypoints: bool = False
    position: int | None = None


@dataclass
class Reading:
    name: str
    digest: bytes = b""
    area: int | None = None
    note: str | None = None
    description: bytes | None = None
    keypoints: bytes | None = None
    error: ImageError | OSError | None = None


def read_all(recipe: Recipe, tasks: Sequence[Task]) -> list[Reading]:
    """Describe each image, or say why not."""
    readings = [Reading(task.name) for task in tasks]
    for task, reading in zip(tasks, readings, strict=True):
        try:
            _read(recipe, task, reading)
        except ImageError as error:
            # A copy, since the traceback holds the half-decoded pixels.
            reading.error = ImageError(error.name, error.reason, error.is_lasting)
        except OSError as error:
            reading.error = error.with_traceback(None)
    return readings


def _read(recipe: Recipe, task: Task, reading: Reading) -> None:
    with open_picture(task.source, task.position) as picture:
        reading.digest, reading.area, reading.note = picture.digest, picture.area, picture.note
        if not task.is_known and reading.digest not in task.described:
            reading.description = recipe.pack(recipe.describe(picture))
        if task.wants_keypoints and (task.is_known or reading.description is not None):
            reading.keypoints = features_of(picture).to_bytes()
