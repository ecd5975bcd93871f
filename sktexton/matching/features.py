"""The keypoints of one image, and the bytes that an index keeps of them."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files
from typing import Self

import numpy as np
from PIL import Image

from .._kernels.borders import content_box
from .._kernels.keypoints import N_LEVELS, SIGMA, find_blobs, octave
from .._kernels.patches import N_VALUES, describe_blobs
from .._kernels.projection import project
from ..images import Picture, read_only

# A small image is enlarged towards the first area. A large one keeps up to the second, and has
# more points, so that a detail of a scan can be found as well as the whole.
LEAST_AREA, MOST_AREA, MOST_ZOOM, LONGEST_SIDE = 384 * 256, 768 * 768, 2.0, 4000
N_POINTS, GROWTH = 300, 0.82  # At the least area; and the power of the area that they grow with.
CELL = 48  # Pixels. Strong blobs that crowd one cell give way to fainter ones elsewhere.
SKETCH_SIDE = 32
# A query is not stored, so it can have more of both.
QUERY_POINTS, QUERY_SKETCH_SIDE = 2.0, 96

POINT = np.dtype([("place", "<u2", 2), ("size", "u1"), ("angle", "u1"), ("code", "<u4", 3)])
HEADER = np.dtype([("size", "<u4", 2), ("box", "<f4", 4), ("working_size", "<u2", 2)])
MIRROR = np.array([0, 0xFFFFFFFF, 0xFFFF0000], np.uint32)  # The bits of a code that a mirror flips.


@dataclass(frozen=True)
class Features:
    """The points lie in a working copy of ``box``, the part of the image within plain borders."""

    size: tuple[int, int]
    box: tuple[float, ...]  # Left, top, right and bottom, in the upright image at full size.
    working_size: tuple[int, int]
    sketch: np.ndarray  # The working copy as a small grey square.
    points: np.ndarray

    @cached_property
    def codes(self) -> np.ndarray:
        return np.ascontiguousarray(self.points["code"])

    @cached_property
    def frames(self) -> np.ndarray:
        """Each point's place, and its size and facing, as complex numbers."""
        place, size, angle = (self.points[name] for name in ("place", "size", "angle"))
        facing = 2 ** (size / 32) * np.exp(2j * np.pi / 256 * angle)
        return np.column_stack([place @ np.array([1, 1j]) / 16, facing])

    @cached_property
    def spots(self) -> np.ndarray:
        """A number for each point, which those in one square of two pixels share."""
        return self.points["place"] // 32 @ (1, 2**16)

    @cached_property
    def mirrored(self) -> Self:
        """What the working copy gives in a mirror. The box runs backwards, to the same pixels."""
        points, (left, top, right, bottom) = self.points.copy(), self.box
        points["place"][:, 0] = 16 * self.working_size[0] - points["place"][:, 0]
        points["angle"] = np.uint8(128) - points["angle"]
        points["code"] ^= MIRROR
        return replace(
            self, box=(right, top, left, bottom), sketch=self.sketch[:, ::-1], points=points
        )

    @property
    def to_image(self) -> np.ndarray:
        """The matrix from the working copy to the image."""
        (left, top, right, bottom), (width, height) = self.box, self.working_size
        return np.array(
            [[(right - left) / width, 0, left], [0, (bottom - top) / height, top], [0, 0, 1]]
        )

    def to_bytes(self) -> bytes:
        header = np.array((self.size, self.box, self.working_size), HEADER)
        return header.tobytes() + self.sketch.tobytes() + self.points.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        size, box, working_size = (tuple(p.tolist()) for p in np.frombuffer(data, HEADER, 1)[0])
        sketch = np.frombuffer(data, np.uint8, SKETCH_SIDE**2, HEADER.itemsize)
        points = np.frombuffer(data, POINT, offset=HEADER.itemsize + sketch.size)
        return cls(size, box, working_size, sketch.reshape(SKETCH_SIDE, -1), points)


def features_of(picture: Picture) -> Features:
    return features_and_doubts(picture, is_query=False)[0]


def features_and_doubts(picture: Picture, is_query: bool = True) -> tuple[Features, np.ndarray]:
    """Also return, for each point, how far each bit of its code is from flipping."""
    rgb = read_only(picture.reduced(0.75 * MOST_AREA))
    top, bottom, left, right = content_box(rgb)
    width, height = right - left, bottom - top
    area = min(max(width * height, LEAST_AREA), MOST_AREA)
    zoom = min(math.sqrt(area / (width * height)), MOST_ZOOM, LONGEST_SIDE / max(width, height))
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)
    # The mean of the channels, which another colourway changes less than it does luma.
    grey = Image.fromarray(rgb).convert("L", (1 / 3, 1 / 3, 1 / 3, 0))
    grey = grey.resize(size, Image.Resampling.BICUBIC, (left, top, right, bottom))
    n_points = N_POINTS * (area / LEAST_AREA) ** GROWTH * (QUERY_POINTS if is_query else 1)
    frames, values = keypoints(np.asarray(grey, np.float32), int(n_points))

    margins = project(values, _hyperplanes()[:-1]) + _hyperplanes()[-1]
    points = np.empty(len(frames), POINT)
    points["place"] = np.rint(16 * frames[:, :2])
    points["size"] = np.rint(32 * np.log2(frames[:, 2])).clip(0, 255)
    points["angle"] = np.rint(frames[:, 3] * (128 / np.pi)).astype(int) % 256
    points["code"] = np.packbits(margins > 0, axis=1, bitorder="little").view("<u4")
    side = QUERY_SKETCH_SIDE if is_query else SKETCH_SIDE
    sketch = np.asarray(grey.resize((side, side), Image.Resampling.BILINEAR, reducing_gap=3))
    scales = np.tile(np.divide(picture.size, rgb.shape[1::-1]), 2)
    box = tuple((scales * (left, top, right, bottom)).astype(np.float32).tolist())
    return Features(picture.size, box, size, sketch, points), abs(margins)


def keypoints(grey: np.ndarray, n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Return x, y, sigma and angle of up to so many points, best first, and their N_VALUES."""
    octaves: list[np.ndarray] = []
    while min(grey.shape) >= 12:
        octaves.append(octave(grey, SIGMA if octaves else 0.5))
        grey = np.ascontiguousarray(octaves[-1][N_LEVELS, ::2, ::2])
    found = [find_blobs(levels) for levels in octaves]
    blobs = np.vstack([np.empty((0, 4), np.float32), *found])
    numbers = np.repeat(np.arange(len(found)), list(map(len, found)))
    places = blobs[:, :2] * 2.0 ** numbers[:, None] + 0.5
    sigmas = SIGMA * 2 ** (numbers + blobs[:, 2] / N_LEVELS)
    chosen = _spread_out(places, blobs[:, 3] * np.sqrt(sigmas))[:n_points]

    ranks, angles = [np.empty(0, int)], [np.empty(0)]
    values = [np.empty((0, N_VALUES), np.float32)]
    for number, levels in enumerate(octaves):
        here = np.flatnonzero(numbers[chosen] == number)
        owners, facing, described = describe_blobs(levels, blobs[chosen[here]])
        ranks.append(here[owners])
        angles.append(facing)
        values.append(described)
    order = np.argsort(np.concatenate(ranks), kind="stable")[:n_points]
    kept = chosen[np.concatenate(ranks)[order]]
    frames = np.column_stack([places[kept], sigmas[kept], np.concatenate(angles)[order]])
    return frames, np.vstack(values)[order]


def _spread_out(places: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Order blobs by their strength over the number of stronger ones in their cell."""
    cells = (places // CELL) @ (1, 2**16)
    order = np.lexsort((-strengths, cells))
    n_stronger = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return order[np.argsort(-np.sqrt(strengths[order]) / (2 + n_stronger), kind="stable")]


@cache
def _hyperplanes() -> np.ndarray:
    """Load a column for each bit, whose last value is an offset. See examples/make_textons.py."""
    with files(__package__).joinpath("hyperplanes.npy").open("rb") as file:
        return np.load(file)
