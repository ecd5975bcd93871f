"""Local features: the keypoints of a stored image, and those of a query.

A keypoint is a small blob that can be found again in another photo of the same object. The method
follows SIFT [1]_, and ends in a binary code so that comparing two keypoints is cheap:

1. The image is cut to what lies inside its plain borders, made grey, and brought to a standard
   range of sizes. This is its *working copy*, in whose pixels all keypoints are placed.
2. Blobs are the peaks of a difference of Gaussians over position and scale. The strongest are kept,
   with a preference for those in parts of the image that have few.
3. Each gets an orientation, and is described by the square roots of the histograms of the gradients
   around it (RootSIFT).
4. That descriptor is projected onto 96 learned hyperplanes, and the signs are its code. A mirror
   flips a known half of the bits, so a mirror image needs no detection of its own.

A stored image keeps these and a thumbnail, as `Features`. A `Query` is not stored, so it can afford
more keypoints, and can add those of simulated affine views, as in ASIFT [2]_.

References
----------
.. [1] D. G. Lowe, "Distinctive image features from scale-invariant keypoints", IJCV 60, 2004,
   as scikit-image's ``feature.SIFT`` describes it.
.. [2] J.-M. Morel and G. Yu, "ASIFT: a new framework for fully affine invariant image
   comparison", as its abstract describes it.
"""

import io
import math
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from .._kernels.keypoints import N_LEVELS, N_VALUES, SIGMA, describe_blobs, find_blobs, octave
from .._kernels.matching import closest_pairs
from .._kernels.resampling import content_box, warp_plane
from .._kernels.vectors import project
from .._threads import cached_property
from ..descriptors.embedding import MIN_SIDE
from ..images import ImageError, ImageSource, Picture, open_picture, read_only, rotated

# Detecting and describing keypoints

N_BITS = 96
MIRROR = np.array([0xFFFFFFFF00000000, 0xFFFF0000], np.uint64)  # The bits that a mirror flips.
# These two were set by hand, in pixels of the working copy.
CELL = 48  # Strong blobs that crowd a square of this side give way to fainter ones elsewhere.
SPOT = 3  # Points within a square of this side are the same spot, and count once.
# A point repeats another if they differ in no more than so many bits, and lie further apart than so
# many pixels. Tuned on crops of real photos, against the chequerboards of DTD.
REPEAT_BITS, REPEAT_PIXELS = 12, 8
MIN_OCTAVE_SIDE = 12
ASSUMED_BLUR = 0.5  # The sigma that a camera's picture has already, as in SIFT.


@dataclass(frozen=True)
class Keypoints:
    """The points of one image.

    Attributes
    ----------
    frames : ndarray of shape (n_points, 2, 3)
        Each point's local affine frame. Its columns are its two axes, and its position.
    codes : ndarray of shape (n_points, 2)
        Its bits, in two 64-bit numbers.
    bit_weights : ndarray of shape (n_points, 96) or None
        How far each bit is from flipping, as a share of the point's total. Only a query has them.
    """

    frames: np.ndarray
    codes: np.ndarray
    bit_weights: np.ndarray | None = None

    @classmethod
    def of(cls, grey: Image.Image | np.ndarray, n_points: int) -> Self:
        """Detect and describe up to ``n_points`` keypoints in a grey image, the best first."""
        blobs, values = detect(np.asarray(grey, np.float32), n_points)
        margins = project(values, hyperplanes()[:-1]) + hyperplanes()[-1]
        codes = as_codes(np.packbits(margins > 0, axis=1, bitorder="little").view("<u4"))
        weights = abs(margins)
        weights /= np.einsum("ij->i", weights)[:, None]
        return cls(as_frames(blobs[:, :2], blobs[:, 2], blobs[:, 3]), codes, weights)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Concatenate the keypoints of several views of one query."""
        arrays = ([part.frames, part.codes, part.bit_weights] for part in parts)
        return cls(*map(np.concatenate, zip(*arrays, strict=True)))

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def positions(self) -> np.ndarray:
        """The (x, y) of each point."""
        return self.frames[:, :, 2]

    @cached_property
    def angles(self) -> np.ndarray:
        """The orientation of each point, where 360 degrees are 1."""
        return np.arctan2(self.frames[:, 1, 0], self.frames[:, 0, 0]) / (2 * np.pi)

    @cached_property
    def spots(self) -> np.ndarray:
        """A small number for each point, which those at one spot share."""
        return np.unique(_square_numbers(self.positions, SPOT), return_inverse=True)[1]

    @cached_property
    def is_repeated(self) -> np.ndarray:
        """Whether each point recurs elsewhere in the image, as in a repeating pattern."""
        codes = self.codes.view("<u4")
        repeat, point, _ = closest_pairs(codes, codes, REPEAT_BITS).T
        is_elsewhere = np.hypot(*(self.positions[repeat] - self.positions[point]).T) > REPEAT_PIXELS
        return np.bincount(point[is_elsewhere], minlength=len(self)) > 0

    @cached_property
    def mirrored(self) -> "Keypoints":
        """The same positions, as their partners in a mirror image would describe them."""
        return Keypoints(self.frames * (1, -1, 1), self.codes ^ MIRROR, self.bit_weights)


def as_frames(positions: np.ndarray, sizes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return the local affine frames of points that have these sizes, and angles in radians."""
    across, down = sizes * np.cos(angles), sizes * np.sin(angles)
    x, y = positions.T
    return np.array([across, -down, x, down, across, y]).T.copy().reshape(-1, 2, 3)


def as_codes(stored: np.ndarray) -> np.ndarray:
    """Pad rows of three 32-bit numbers, as they are stored, to two of 64 bits."""
    padded = np.zeros((len(stored), 4), "<u4")
    padded[:, :3] = stored
    return padded.view("<u8")


def detect(grey: np.ndarray, n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the keypoints of a grey image, and compute their RootSIFT descriptors.

    The image is blurred more and more, and halved after each doubling of the blur, which is an
    octave. Blobs are found in every octave and ranked together. Only the chosen ones are described.

    Returns
    -------
    points : ndarray of shape (n_found, 4)
        The x, y, sigma and angle of at most ``n_points`` keypoints, the best first.
    descriptors : ndarray of shape (n_found, N_VALUES)
    """
    octaves: list[np.ndarray] = []
    while min(grey.shape) >= MIN_OCTAVE_SIDE:
        octaves.append(octave(grey, SIGMA if octaves else ASSUMED_BLUR))
        grey = np.ascontiguousarray(octaves[-1][N_LEVELS, ::2, ::2])

    found = [find_blobs(levels) for levels in octaves]
    blobs = np.vstack([np.empty((0, 4), np.float32), *found])
    octave_of = np.repeat(np.arange(len(found)), list(map(len, found)))
    positions = blobs[:, :2] * 2.0 ** octave_of[:, None] + 0.5
    sigmas = SIGMA * 2 ** (octave_of + blobs[:, 2] / N_LEVELS)
    chosen = _spread_out(positions, blobs[:, 3] * np.sqrt(sigmas))[:n_points]

    # A blob with two orientations gives two points. Each keeps its blob's rank among the chosen.
    ranks, angles = [np.empty(0, int)], [np.empty(0)]
    values = [np.empty((0, N_VALUES), np.float32)]
    in_raster_order = np.argsort(chosen)  # Neighbours then find their pixels in the cache.
    for number, levels in enumerate(octaves):
        here = in_raster_order[octave_of[chosen[in_raster_order]] == number]
        blob_numbers, orientations, described = describe_blobs(levels, blobs[chosen[here]])
        ranks.append(here[blob_numbers])
        angles.append(orientations)
        values.append(described)
    order = np.argsort(np.concatenate(ranks), kind="stable")[:n_points]
    kept = chosen[np.concatenate(ranks)[order]]
    points = np.column_stack([positions[kept], sigmas[kept], np.concatenate(angles)[order]])
    return points, np.vstack(values)[order]


def ascending(values: np.ndarray) -> np.ndarray:
    """Argsort numbers that are not negative, in single precision, with ties broken by position.

    Their bits sort as they do, and NumPy sorts integers many times as fast as it argsorts.
    """
    keys = values.astype(np.float32).view(np.int32).astype(np.int64) << 32 | np.arange(len(values))
    return np.sort(keys) & 0xFFFFFFFF


def _spread_out(positions: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Order blobs by their strength over the number of stronger ones in their cell."""
    cells = _square_numbers(positions, CELL)
    order = ascending(1 / strengths)
    order = order[ascending(cells[order])]
    n_stronger = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return order[ascending((2 + n_stronger) / np.sqrt(strengths[order]))]


def _square_numbers(positions: np.ndarray, side: int) -> np.ndarray:
    """Number the squares of a grid, and return the one that each position lies in."""
    squares = np.floor(positions / side)
    return squares[:, 0] + 2**12 * squares[:, 1]


@cache
def hyperplanes() -> np.ndarray:
    """Load a column for each bit, whose last value is an offset. make_textons.py made them."""
    with files(__package__).joinpath("hyperplanes.npy").open("rb") as file:
        return np.load(file)


# What is stored of an image

# These trade recall for time and space, and were set on simulated changes of Wang and Batik300.
MIN_AREA = 384 * 256  # A smaller image is enlarged towards this area,
MAX_ZOOM = 2.0  # by this factor at most.
MAX_AREA = 768 * 768  # A larger one keeps up to this, so that a detail of a scan can be found.
MAX_SIDE = 4000  # A stored position has 12 bits for whole pixels.
DECODED_AREA = 0.75 * MAX_AREA
N_POINTS = 300  # At MIN_AREA.
POINTS_EXPONENT = 0.82  # Their number grows with the area to this power.
# These keep a small image's thumbnail to about 2 kB.
THUMBNAIL_SHRINK = 3.5
THUMBNAIL_QUALITY = 70

# A stored point has so many steps to a pixel, to a doubling of its size, and to 360 degrees.
STEPS = POSITION_STEPS, SIZE_STEPS, ANGLE_STEPS = 16, 32, 256
POINT = np.dtype([("position", "<u2", 2), ("size", "u1"), ("angle", "u1"), ("code", "<u4", 3)])
HEADER = np.dtype(
    [("size", "<u4", 2), ("box", "<f4", 4), ("working_size", "<u2", 2), ("n_points", "<u2")]
)

Box = tuple[int, int, int, int]  # Left, top, right and bottom.


class Extent(NamedTuple):
    """Where a working copy lies in its image.

    See Also
    --------
    working_to_image : The same, as a matrix.
    """

    size: tuple[int, int]  # Of the image, upright and at full size.
    box: tuple[float, ...]  # Left, top, right and bottom of what is inside its plain borders.
    working_size: tuple[int, int]  # Of the copy of that box.


def working_to_image(extent: Extent) -> np.ndarray:
    """Return the matrix from a working copy to its image."""
    (left, top, right, bottom), (width, height) = extent.box, extent.working_size
    return np.array(
        [[(right - left) / width, 0, left], [0, (bottom - top) / height, top], [0, 0, 1]]
    )


def corners_of(size: tuple[int, int]) -> np.ndarray:
    """Return the corners of an image, clockwise from its top left."""
    return np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float) * size


def _decode(picture: Picture) -> tuple[Image.Image, Box]:
    """Return a picture's pixels, and the box of those that lie inside its plain borders."""
    rgb = read_only(picture.reduced(DECODED_AREA))
    top, bottom, left, right = content_box(rgb)
    return Image.fromarray(rgb), (left, top, right, bottom)


def _working_scale(box: Box) -> tuple[float, int]:
    """Return the zoom from a box to its working copy, and how many keypoints that may store."""
    width, height = box[2] - box[0], box[3] - box[1]
    area = min(max(width * height, MIN_AREA), MAX_AREA)
    zoom = min(math.sqrt(area / (width * height)), MAX_ZOOM, MAX_SIDE / max(width, height))
    return zoom, int(N_POINTS * (area / MIN_AREA) ** POINTS_EXPONENT)


def _working_copy(
    picture: Picture, image: Image.Image, box: Box, zoom: float
) -> tuple[Image.Image, Extent]:
    """Return the grey copy in which keypoints are sought, and where it lies in the picture."""
    left, top, right, bottom = box
    size = max(round((right - left) * zoom), 1), max(round((bottom - top) * zoom), 1)
    # The mean of the channels, which another colourway changes less than it does luma.
    grey = image.convert("L", (1 / 3, 1 / 3, 1 / 3, 0)).resize(size, Image.Resampling.BICUBIC, box)
    scales = np.tile(np.divide(picture.size, image.size), 2)
    return grey, Extent(picture.size, tuple((scales * box).astype(np.float32).tolist()), size)


def _color_copy(image: Image.Image, box: Box, extent: Extent, shrink: float) -> Image.Image:
    """Return the working copy in colour, with its sides divided by ``shrink``."""
    width, height = (max(round(side / shrink), 1) for side in extent.working_size)
    return image.resize((width, height), Image.Resampling.BILINEAR, box, 2.0)


@dataclass(frozen=True)
class Features:
    """What matching stores of one image: its keypoints and its thumbnail.

    The keypoints serve the inverted file and geometric verification, and the thumbnail serves the
    photometric comparison. So a search needs no access to the image's own file. Both are kept
    packed, and are unpacked when they are first used.

    See Also
    --------
    features_of : Extracts them from a picture.
    Query : The other side of a comparison.
    """

    extent: Extent
    points: np.ndarray  # Of POINT, in the working copy.
    packed_thumbnail: bytes  # The working copy as a small JPEG.

    @cached_property
    def keypoints(self) -> Keypoints:
        """The stored points, unpacked. They have no bit weights."""
        frames = as_frames(
            self.points["position"] / POSITION_STEPS,
            2 ** (self.points["size"] / SIZE_STEPS),
            self.points["angle"] * (2 * np.pi / ANGLE_STEPS),
        )
        return Keypoints(frames, as_codes(self.points["code"]))

    @cached_property
    def thumbnail(self) -> Image.Image:
        """The working copy, small and in colour."""
        return Image.open(io.BytesIO(self.packed_thumbnail), formats=["JPEG"]).convert("RGB")

    def thumbnail_with_borders(self) -> Image.Image:
        """Return the thumbnail in its place in the whole image, on the colour of its own corner."""
        (left, top, right, _), thumbnail = self.extent.box, self.thumbnail
        zoom = thumbnail.width / (right - left)
        width, height = (max(round(zoom * side), 1) for side in self.extent.size)
        whole = Image.new("RGB", (width, height), thumbnail.getpixel((0, 0)))
        whole.paste(thumbnail, (round(zoom * left), round(zoom * top)))
        return whole

    def to_bytes(self) -> bytes:
        """Pack a header, the points and the JPEG, in that order. Indexes store these bytes."""
        header = np.array((*self.extent, len(self.points)), HEADER)
        return header.tobytes() + self.points.tobytes() + self.packed_thumbnail

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read what `to_bytes` wrote."""
        *extent, n_points = np.frombuffer(data, HEADER, 1)[0]
        points = np.frombuffer(data, POINT, int(n_points), HEADER.itemsize)
        thumbnail = data[HEADER.itemsize + points.nbytes :]
        return cls(Extent(*(tuple(part.tolist()) for part in extent)), points, thumbnail)


@cache
def features_versions() -> tuple[str, ...]:
    """Return today's version of the features, and then the earlier ones that can still be used.

    The second part follows the keypoints' codes. Version 1 had a coarse grey thumbnail.
    """
    return tuple(f"{number}-{zlib.crc32(hyperplanes().tobytes()):08x}" for number in (2, 1))


def features_of(picture: Picture) -> Features:
    """Extract the keypoints and the thumbnail that are stored of a picture.

    They depend on this picture alone, so they can be cached, and never need fitting. Each keypoint
    is rounded to 18 bytes, of which 12 are its code.

    See Also
    --------
    features_versions : Tells whether stored features are still of use.
    """
    image, box = _decode(picture)
    zoom, n_points = _working_scale(box)
    grey, extent = _working_copy(picture, image, box, zoom)
    found = Keypoints.of(grey, n_points)
    points = np.empty(len(found), POINT)
    sizes = np.hypot(*found.frames[:, :, 0].T)
    points["position"] = np.rint(POSITION_STEPS * found.positions)
    points["size"] = np.rint(SIZE_STEPS * np.log2(sizes)).clip(0, 255)
    points["angle"] = np.rint(ANGLE_STEPS * found.angles).astype(int) % ANGLE_STEPS
    points["code"] = found.codes.view("<u4")[:, :3]
    return Features(
        extent, points, pack_thumbnail(_color_copy(image, box, extent, THUMBNAIL_SHRINK))
    )


def read_original(source: ImageSource, extent: Extent) -> Image.Image | None:
    """Read a stored image's own file again, if it is there, as finely as a mark needs."""
    with suppress(ImageError, OSError), open_picture(source) as picture:
        image = Image.fromarray(picture.reduced(2 * MAX_AREA))
        return image if picture.size == extent.size else None
    return None


def pack_thumbnail(thumbnail: Image.Image, quality: int = THUMBNAIL_QUALITY) -> bytes:
    """Compress a thumbnail as a JPEG."""
    file = io.BytesIO()
    thumbnail.save(file, "JPEG", quality=quality, optimize=True)
    return file.getvalue()


# The query and its views

# These were tuned on half of the Grocery Store cartons.
POINTS_FACTOR = 2  # A query has so many times the points of a stored image.
# Keypoints bear a tilt of about 30 degrees. As in ASIFT, views that are each squeezed in one
# direction undo a greater tilt.
SQUEEZE = 0.6
N_AFFINE_VIEWS = 4
# The views are also enlarged, which finds a small object in a scene.
MAX_VIEW_ZOOM = 1.6
MAX_VIEW_AREA = 300_000
VIEW_POINTS = 900  # In each view, or more for a large image.
EMBEDDING_AREA = 2 * 160 * 106  # The embedding's finest scale.


class Query:
    """A query image, prepared for matching.

    The pixels are read at once, so the picture may be closed afterwards. All else is computed on
    demand, since an easy query needs only its own keypoints, and neither views nor rotations.

    Parameters
    ----------
    picture : Picture
    to_whole : ndarray of shape (3, 3), default=None
        If the picture is a part of a larger one, the matrix that maps it there. A `Match` is then
        given in the pixels of the larger one.

    Attributes
    ----------
    digest : bytes
        It identifies the contents, so that an identical stored file needs no keypoints to match.
    extent : Extent
    zoom : float
        The size of the working copy, relative to the decoded pixels.

    See Also
    --------
    search_gallery : Searches the stored images with it.
    """

    def __init__(self, picture: Picture, to_whole: np.ndarray | None = None) -> None:
        self.to_whole = np.eye(3) if to_whole is None else to_whole
        self.digest = picture.digest
        self._image, self._box = _decode(picture)
        self.zoom, self._n_points = _working_scale(self._box)
        self._grey, self.extent = _working_copy(picture, self._image, self._box, self.zoom)
        least = MIN_SIDE**2 * max(picture.size) / min(picture.size)  # That a thin strip must keep.
        self._rotated = {0: picture.reduced(max(EMBEDDING_AREA, least))}
        self._in_color: dict[float, Image.Image] = {}

    @cached_property
    def keypoints(self) -> Keypoints:
        """The keypoints of the working copy as it is."""
        return Keypoints.of(self._grey, POINTS_FACTOR * self._n_points)

    def affine_view_keypoints(self, direction: int) -> Keypoints:
        """Return the keypoints of one affine view, placed in the working copy.

        An object that is seen at a slant is foreshortened in one direction. Squeezing the query
        across that direction restores its proportions, so that its keypoints get the codes that
        they have in a frontal view. The direction is unknown, so N_AFFINE_VIEWS are tried.
        """
        angle = direction * np.pi / N_AFFINE_VIEWS
        along = np.array([np.cos(angle), np.sin(angle)])
        return self._view(self._enlarged, np.eye(2) - (1 - SQUEEZE) * np.outer(along, along))

    def rotated(self, degrees: int) -> np.ndarray:
        """Return a small copy, rotated anticlockwise. Rotations 90 degrees apart share the work."""
        n_quarters, rest = divmod(degrees, 90)
        if rest not in self._rotated:
            self._rotated[rest] = rotated(self._for_oblique_rotations, rest)
        return np.asarray(Image.fromarray(self._rotated[rest]).rotate(90 * n_quarters, expand=True))

    def in_color(self, shrink: float) -> Image.Image:
        """Return the working copy at about this fraction of its size. Few sizes are ever made."""
        shrink = max(2 ** (round(2 * math.log2(shrink)) / 2), 1)
        if shrink not in self._in_color:
            self._in_color[shrink] = _color_copy(self._image, self._box, self.extent, shrink)
        return self._in_color[shrink]

    def with_borders(self) -> tuple[Image.Image, np.ndarray]:
        """Return all of the picture in colour, and the matrix to it from the working copy."""
        shrink = np.diag([*np.divide(self._image.size, self.extent.size), 1])
        return self._image, shrink @ working_to_image(self.extent)

    @cached_property
    def _for_oblique_rotations(self) -> np.ndarray:
        image = Image.fromarray(self._rotated[0])
        zoom = min(math.sqrt(EMBEDDING_AREA / (image.width * image.height)), 1)
        width, height = (max(math.ceil(zoom * side), MIN_SIDE) for side in image.size)
        return np.asarray(image.resize((width, height)))

    @cached_property
    def _enlarged(self) -> np.ndarray:
        area = math.prod(self.extent.working_size)
        zoom = min(MAX_VIEW_ZOOM, MAX_ZOOM / self.zoom, math.sqrt(MAX_VIEW_AREA / area))
        width, height = (round(max(zoom, 1) * side) for side in self.extent.working_size)
        return np.array(self._grey.resize((width, height), Image.Resampling.BICUBIC), np.float32)

    def _view(self, grey: np.ndarray, squeeze: np.ndarray) -> Keypoints:
        """Find the keypoints of one squeezed view, and map them to the working copy."""
        size = grey.shape[::-1]
        corners = corners_of(size) @ squeeze.T
        width, height = np.ceil(np.ptp(corners, axis=0)).astype(int)
        if width * height > 3 * grey.size:  # A thin strip, squeezed aslant.
            width = height = 1
        to_source = np.linalg.inv(squeeze) @ np.column_stack([np.eye(2), corners.min(axis=0)])
        view = np.empty((height, width), np.float32)
        warp_plane(grey, np.vstack([to_source, (0, 0, 1)]).astype(np.float32), view, 128.0)
        found = Keypoints.of(view, max(VIEW_POINTS, self._n_points))
        to_source *= np.divide(self.extent.working_size, size)[:, None]
        frames = np.tensordot(found.frames, to_source[:, :2], (1, 1)).swapaxes(1, 2).copy()
        frames[:, :, 2] += to_source[:, 2]
        return Keypoints(frames, found.codes, found.bit_weights)
