"""The little that is kept of each image, and the pairs that it makes worth a closer look.

Candidates are found in about linear time, and no file is opened for them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image
from scipy.fft import dctn
from scipy.spatial import KDTree

from .._threads import cached_property
from ..images import Picture, map_each
from ..matching import POINT, Features, count_rough_inliers

SIDE = 8  # Of the thumbnail.
LAYOUT = np.dtype(
    [("size", "<u4", 2), ("thumbnail", "u1", (SIDE, SIDE, 3)), ("bare", "u1"), ("exact", "V16")]
)
UNKNOWN = bytes(16)
BARE = 255  # Any other value of that byte proves nothing. Before 0.4.0, it was a count of tags.
# Luma and chroma, as JPEG has them. It keeps the first far better than the others.
TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]], np.float32
).T

# These trade time for recall. They were set on planted copies of Wang and Batik300 pictures.
N_CANDIDATES = 5  # For each image, by keypoints and again by thumbnails.
MIN_KEYS = 2  # Two images may be similar if they have so many keys in common.
N_FOLLOWING = 4  # Images with one key are each paired with the next few, not with all.
N_FREQUENCIES = 4  # A thumbnail's signature is its lowest DCT coefficients, so many each way.
MAX_DISTANCE = 8.0  # Between the signatures of copies, in grey levels. Sprites keep within it too.
MIN_ROUGH_INLIERS = 6  # Each of the 246 pairs of near-duplicates in half of Corel-10k has more.


@dataclass(frozen=True)
class Fingerprint:
    size: tuple[int, int]
    thumbnail: np.ndarray  # All of the picture, as a tiny RGB square.
    # These two stand in for a file that will not be there to look at.
    is_bare: bool = False  # It holds nothing but one plain picture.
    exact: bytes = UNKNOWN  # A digest of its pixels.

    @classmethod
    def of(cls, picture: Picture, n_pixels: float) -> Self:
        """``n_pixels`` is a size that the picture is decoded at anyway."""
        image = Image.fromarray(picture.reduced(n_pixels))
        thumbnail = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=8)
        return cls(picture.size, np.asarray(thumbnail))

    @cached_property
    def is_grey(self) -> bool:
        return is_grey(self.thumbnail)

    @cached_property
    def mean_color(self) -> np.ndarray:
        """As luma and chroma."""
        return self.thumbnail.mean(axis=(0, 1)) @ TO_YCBCR

    def to_bytes(self) -> bytes:
        return np.array(
            (self.size, self.thumbnail, BARE * self.is_bare, self.exact), LAYOUT
        ).tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        size, thumbnail, bare, exact = np.frombuffer(data, LAYOUT, 1)[0]
        return cls((int(size[0]), int(size[1])), thumbnail, bool(bare == BARE), exact.tobytes())


@dataclass(frozen=True)
class Subject:
    """An image to compare."""

    fingerprint: Fingerprint
    features: Callable[[], Features | None]
    source: Any  # An ImageSource, or None if it cannot be looked at again.
    n_bytes: int = 0
    can_go: bool = True  # False if something depends on each of its files.


def is_grey(rgb: np.ndarray) -> bool:
    return bool(abs(rgb @ TO_YCBCR[:, 1:]).max() < 1)


def points_of(features: Features | None) -> np.ndarray:
    """Return an image's stored keypoints alone, so that those of all the images fit in memory."""
    return np.frombuffer(features.points.tobytes() if features else b"", POINT)


def sharing_keypoints(
    points: list[np.ndarray], sides: np.ndarray | None, n_jobs: int | None
) -> np.ndarray:
    """Return the pairs of images that have keypoints in common, arranged alike, the most first.

    ``sides`` has a flag for each image. If it is given, the two of a pair must differ in it.
    """
    pairs = _sharing_keys(points, sides)
    # In a large collection, every image has a few keys in common with some other by chance.
    tasks = [(points[a], points[b]) for a, b in pairs.tolist()]
    return pairs[np.array(map_each(are_arranged_alike, tasks, n_jobs, "Screening", "pair"), bool)]


def are_arranged_alike(a: np.ndarray, b: np.ndarray) -> bool:
    """Tell quickly whether two images' stored keypoints are worth aligning."""
    return count_rough_inliers(a, b) >= MIN_ROUGH_INLIERS


def _sharing_keys(points: list[np.ndarray], sides: np.ndarray | None) -> np.ndarray:
    """A keypoint's key is the 32 bits of its code that a mirror leaves alone."""
    # Two 32-bit numbers are packed into one, here and below, since that sorts far faster.
    by_key, end = np.empty(sum(map(len, points)), "<u8"), 0
    images, keys = by_key.view("<u4").reshape(-1, 2).T
    for image, each in enumerate(points):
        start, end = end, end + len(each)
        images[start:end], keys[start:end] = image, each["code"][:, 0]
    by_key.sort()
    by_key = by_key[np.append(True, by_key[1:] != by_key[:-1])[: len(by_key)]]
    images, keys = by_key.view("<u4").reshape(-1, 2).T

    steps = {step: keys[step:] == keys[:-step] for step in range(1, N_FOLLOWING + 1)}
    found, end = np.empty(sum(map(np.count_nonzero, steps.values())), "<u8"), 0
    seconds, firsts = found.view("<u4").reshape(-1, 2).T
    for step, is_same in steps.items():
        start, end = end, end + int(np.count_nonzero(is_same))
        firsts[start:end], seconds[start:end] = images[:-step][is_same], images[step:][is_same]
    found.sort()
    # Most pairs share one key, and dropping those first saves most of the memory.
    later, earlier = found[MIN_KEYS - 1 :], found[: 1 - MIN_KEYS]
    packed, counts = np.unique(later[later == earlier].astype(np.int64), return_counts=True)
    pairs = np.column_stack(np.divmod(packed, 2**32))[np.argsort(-counts, kind="stable")]
    if sides is not None:
        pairs = pairs[sides[pairs[:, 0]] != sides[pairs[:, 1]]]

    # Keep the pairs that are among the first few of either of their images.
    members = pairs.ravel()
    order = np.argsort(members, kind="stable")
    ranks = np.empty(len(members), int)
    ranks[order] = np.arange(len(members)) - np.searchsorted(members[order], members[order])
    return pairs[ranks.reshape(-1, 2).min(axis=1) < N_CANDIDATES]


def upright_thumbnails(
    thumbnails: np.ndarray, asking: np.ndarray, offered: np.ndarray, sizes: Any = None
) -> np.ndarray:
    """Return pairs of an asking and an offered image that may be one picture, the nearest first.

    If each image's width and height are given, the two of a pair have the same.
    """
    spectrum = _spectrum(thumbnails @ TO_YCBCR)
    luma, chroma = spectrum[:, :3, :3, 0], spectrum[:, :2, :2, 1:]
    signatures = np.hstack([luma.reshape(-1, 9), chroma.reshape(-1, 8)])
    if sizes is not None:
        signatures = np.hstack([signatures, 2 * MAX_DISTANCE * np.array(sizes)])
    return _nearest_first([_near(signatures, asking, offered)])


def reoriented_thumbnails(
    thumbnails: np.ndarray, asking: np.ndarray, offered: np.ndarray
) -> np.ndarray:
    """Do the same where one of a pair may be rotated, mirrored or grey."""
    planes = thumbnails @ TO_YCBCR
    # A rotation or a mirror changes only the signs of the DCT, or swaps across with down.
    spectrum = abs(_spectrum(planes[..., 0]))
    rows, columns = np.triu_indices(N_FREQUENCIES)
    in_grey = (spectrum[:, rows, columns] + spectrum[:, columns, rows]) / 2
    in_color = np.hstack([in_grey, planes[..., 1:].mean(axis=(1, 2))])
    is_grey = abs(planes[..., 1:]).max(axis=(1, 2, 3)) < 1
    grey_askers = asking[is_grey[asking]]
    return _nearest_first([_near(in_color, asking, offered), _near(in_grey, grey_askers, offered)])


def _spectrum(planes: np.ndarray) -> np.ndarray:
    return dctn(planes, axes=(1, 2), norm="ortho") / planes.shape[1]


def _near(signatures: np.ndarray, asking: np.ndarray, offered: np.ndarray) -> np.ndarray:
    """Return rows of an asking image, an offered one, and the distance between them."""
    # A tree cannot split equal points, so a trace of noise parts them.
    signatures = signatures + np.random.default_rng(0).normal(0, 1e-3, signatures.shape)
    distances, others = KDTree(signatures[offered]).query(
        signatures[asking], N_CANDIDATES + 1, eps=0.5, distance_upper_bound=MAX_DISTANCE
    )
    row, column = np.nonzero(np.isfinite(distances))
    return np.column_stack([asking[row], offered[others[row, column]], distances[row, column]])


def _nearest_first(found: list[np.ndarray]) -> np.ndarray:
    pairs = np.vstack(found)
    pairs = pairs[np.argsort(pairs[:, 2], kind="stable"), :2].astype(int)
    return pairs[pairs[:, 0] != pairs[:, 1]]
