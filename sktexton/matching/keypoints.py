"""Keypoints as in SIFT, each described by a code of 96 bits."""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Self

import numpy as np
from PIL import Image

from .._kernels.keypoints import N_LEVELS, SIGMA, find_blobs, octave
from .._kernels.patches import N_VALUES, describe_blobs
from .._kernels.projection import project

N_BITS = 96
MIRROR = np.array([0xFFFFFFFF00000000, 0xFFFF0000], np.uint64)  # The bits that a mirror flips.
CELL = 48  # Pixels. Strong blobs that crowd one cell give way to fainter ones elsewhere.
SPOT = 3  # Pixels. Points within one such square are the same spot, and count once.


@dataclass(frozen=True)
class Keypoints:
    frames: np.ndarray  # For each point, a 2x3 matrix whose columns are its two axes and its place.
    codes: np.ndarray  # For each point, its bits in two 64-bit numbers.
    # How far each bit is from flipping, as a share of the point's total. A stored point has none.
    bit_weights: np.ndarray | None = None

    @classmethod
    def of(cls, grey: Image.Image, n_points: int) -> Self:
        blobs, values = detect(np.asarray(grey, np.float32), n_points)
        margins = project(values, hyperplanes()[:-1]) + hyperplanes()[-1]
        codes = as_codes(np.packbits(margins > 0, axis=1, bitorder="little").view("<u4"))
        weights = abs(margins) / abs(margins).sum(axis=1, keepdims=True)
        return cls(as_frames(blobs[:, :2], blobs[:, 2], blobs[:, 3]), codes, weights)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        arrays = ([part.frames, part.codes, part.bit_weights] for part in parts)
        return cls(*map(np.concatenate, zip(*arrays, strict=True)))

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def places(self) -> np.ndarray:
        return self.frames[:, :, 2]

    @cached_property
    def angles(self) -> np.ndarray:
        """The way that each point faces, in turns."""
        return np.arctan2(self.frames[:, 1, 0], self.frames[:, 0, 0]) / (2 * np.pi)

    @cached_property
    def spots(self) -> np.ndarray:
        """A small number for each point, which those at one spot share."""
        return np.unique(self.places // SPOT @ (1, 2**16), return_inverse=True)[1]

    @cached_property
    def mirrored(self) -> "Keypoints":
        """The same places, as their partners in a mirror image would describe them."""
        return Keypoints(self.frames * (1, -1, 1), self.codes ^ MIRROR, self.bit_weights)


def as_frames(places: np.ndarray, sizes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    across, down = sizes * np.cos(angles), sizes * np.sin(angles)
    return np.column_stack([across, -down, places[:, 0], down, across, places[:, 1]]).reshape(
        -1, 2, 3
    )


def as_codes(thirds: np.ndarray) -> np.ndarray:
    """Pad rows of three 32-bit numbers, as they are stored, to two of 64 bits."""
    padded = np.zeros((len(thirds), 4), "<u4")
    padded[:, :3] = thirds
    return padded.view("<u8")


def detect(grey: np.ndarray, n_points: int) -> tuple[np.ndarray, np.ndarray]:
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
def hyperplanes() -> np.ndarray:
    """Load a column for each bit, whose last value is an offset. See examples/make_textons.py."""
    with files(__package__).joinpath("hyperplanes.npy").open("rb") as file:
        return np.load(file)
