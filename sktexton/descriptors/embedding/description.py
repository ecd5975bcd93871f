"""The description of one image, which depends on nothing else. Indexes store its codes."""

import math
import zlib
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from ..._kernels.borders import content_box
from ..._kernels.colors import N_COLORS, soft_colors
from ..._kernels.pooling import residuals, sum_by_texton
from ..._kernels.resampling import blur, lanczos_taps, opponent_planes
from ..._kernels.responses import cell_responses, halve
from ..._kernels.windows import N_FEATURES, N_PATTERN, pattern_tiles, window_tiles
from ...images import Picture, read_only

N_PIXELS = 160 * 106
MIN_SIDE, MIN_WORKING_SIDE = 4, 14
# Detail finer than this many working pixels is dropped: it tells how a file was saved, not what
# it shows. The filters do better on the finer grid all the same.
DETAIL = 1.9
LEVELS = 40  # Codes to a residual's unit length. Their rounding moves a cosine by under 0.01.


class Block(NamedTuple):
    n_textons: int
    n_features: int
    weight: float


BLOCKS = {
    "small": Block(80, N_FEATURES, 1.0),
    "large": Block(56, N_FEATURES, 1.0),
    "pattern": Block(64, N_PATTERN, 0.75),  # It stays last: ignoring colour keeps it alone.
}
COLOR_WEIGHT = 0.25
_LENGTHS = [N_COLORS, *(block.n_textons * block.n_features for block in BLOCKS.values())]
N_CODES = sum(_LENGTHS)
_WEIGHTS = [block.weight / LEVELS / math.sqrt(block.n_textons) for block in BLOCKS.values()]
_SCALES = np.repeat(np.array([COLOR_WEIGHT / 127, *_WEIGHTS], np.float32), _LENGTHS)


class Vocabulary(NamedTuple):
    """One block's textons, as `sum_by_texton` and `residuals` take them."""

    scoring: np.ndarray
    textons: np.ndarray
    whitening: np.ndarray
    steadying: np.ndarray

    def describe(self, tiles: np.ndarray) -> np.ndarray:
        return residuals(sum_by_texton(tiles, self.scoring), *self[1:])


@cache
def vocabularies() -> list[Vocabulary]:
    """Load the textons that ship with the package. ``examples/make_textons.py`` made them."""
    with files(__package__).joinpath("textons.npz").open("rb") as file, np.load(file) as arrays:
        return [Vocabulary(*(arrays[f"{b}_{part}"] for part in Vocabulary._fields)) for b in BLOCKS]


@cache
def version() -> str:
    """Return what an index records of this description. The second part follows the textons."""
    arrays = (array.tobytes() for vocabulary in vocabularies() for array in vocabulary)
    return f"1-{zlib.crc32(b''.join(arrays)):08x}"


def encode(picture: Picture, n_pixels: int = N_PIXELS) -> np.ndarray:
    """Return the N_CODES signed bytes that describe an open image."""
    picture.require(MIN_SIDE)
    rgb = picture.reduced(n_pixels)
    box = content_box(rgb)
    share = (box[1] - box[0]) * (box[3] - box[2]) / (rgb.size / 3)
    if rgb.size / 3 < min(0.75 * n_pixels / share, picture.area):  # The borders took too much.
        rgb = picture.reduced(n_pixels / share)
        box = content_box(rgb)
    return encode_box(rgb, box, n_pixels)


def encode_box(rgb: np.ndarray, box: np.ndarray, n_pixels: int) -> np.ndarray:
    top, bottom, left, right = map(round, box)
    parts = [127 * soft_colors(read_only(rgb[top:bottom, left:right]))]
    for vocabulary, tiles in zip(vocabularies(), windows(rgb, box, n_pixels), strict=True):
        parts.append(LEVELS * vocabulary.describe(tiles).ravel())
    return np.rint(np.concatenate(parts)).astype(np.int8)


def windows(rgb: np.ndarray, box: np.ndarray, n_pixels: int) -> list[np.ndarray]:
    """Return the tiles of windows for each block, within (top, bottom, left, right)."""
    top, bottom, left, right = box
    longest = n_pixels / MIN_WORKING_SIDE
    # Few shapes, so that a border that is cut a little differently seldom changes the shape.
    ratio = 1.5 ** (round(3 * math.log((bottom - top) / (right - left), 1.5)) / 3)
    # Sides of 4 k + 2 leave no pixel over, so that a mirror image has the same windows.
    height, width = (
        4 * round((min(max(math.sqrt(n_pixels * r), MIN_WORKING_SIDE), longest) - 2) / 4) + 2
        for r in (ratio, 1 / ratio)
    )
    taps = lanczos_taps(top, bottom, height, DETAIL), lanczos_taps(left, right, width, DETAIL)
    planes = opponent_planes(rgb, *taps)
    for color in planes[1:]:  # JPEG keeps colour more coarsely still.
        blur(color)
    cells = cell_responses(planes)
    large = window_tiles(halve(cells), 1)
    return [window_tiles(cells, 2), large, pattern_tiles(large)]


def to_vectors(codes: np.ndarray, color: bool) -> np.ndarray:
    """Turn rows of codes into float32 vectors of unit length."""
    kept = slice(None) if color else slice(-_LENGTHS[-1], None)
    vectors = codes[:, kept] * _SCALES[kept]
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-30)[:, None]
    return vectors
