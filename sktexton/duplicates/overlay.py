"""Lays an original on a supposed copy, to a fraction of one of the copy's pixels."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image, ImageChops
from scipy.ndimage import gaussian_filter, map_coordinates

from ..images import Facts, ImageSource, facts_of, open_picture
from ..matching import corners_of, transform
from .layout import Layout

TILE = 512  # Large pictures are compared a tile at a time, which bounds the memory.
N_SAMPLE_TILES = 5  # They stand for the whole in a quick comparison.
# The sizes at which a rough layout is refined, the steps at each, and the pixels that are used.
REFINING_SIDES, N_STEPS, N_SAMPLES = (400, 1600), 4, 20_000
Box = tuple[int, int, int, int]


@dataclass
class Loaded:
    """A file's picture at full size, and what else the file holds."""

    image: Image.Image
    facts: Facts

    @classmethod
    def of(cls, source: ImageSource) -> "Loaded":
        with open_picture(source) as picture:
            image = Image.fromarray(picture.resampled(None))
        return cls(image, facts_of(source))

    @cached_property
    def is_grey(self) -> bool:
        red, *others = self.image.split()
        return all(not any(ImageChops.difference(red, band).histogram()[3:]) for band in others)

    @cached_property
    def is_drawing(self) -> bool:
        """Whether three flat colours make up nearly all of it."""
        sample = np.asarray(self.image.resize((64, 64), Image.Resampling.NEAREST)) // 8
        counts = np.unique(sample.reshape(-1, 3), axis=0, return_counts=True)[1]
        return bool(np.sort(counts)[-3:].sum() > 0.85 * counts.sum())

    @cached_property
    def has_palette(self) -> bool:
        """Whether it is a photo in 256 colours or fewer. A drawing is mostly of one."""
        counts = [count for count, _ in self.image.getcolors(256) or []]
        return bool(counts) and max(counts) < 0.3 * sum(counts) and not self.is_grey


class Overlay:
    """What a copy would be, if it were only the original resampled."""

    def __init__(self, original: Loaded, copy: Loaded, layout: Layout) -> None:
        self.original, self.copy, self.layout = original, copy, layout
        self.zooms = np.hypot(*layout.matrix[:2, :2])  # Along the original's two sides.
        self.zoom = float(np.sqrt(self.zooms.prod()))
        self.is_resampled = not (layout.is_whole and np.allclose(self.zooms, 1))

    @property
    def inverse(self) -> "Overlay":
        return Overlay(self.copy, self.original, self.layout.inverse)

    @cached_property
    def shown_share(self) -> float:
        """The share of the original that the copy shows."""
        grid = (np.indices((100, 100)).reshape(2, -1).T + 0.5) / 100 * self.original.image.size
        places = transform(self.layout.matrix, grid) / self.copy.image.size
        return float(np.mean((abs(places - 0.5) <= 0.5).all(axis=1)))

    @cached_property
    def margin_share(self) -> float:
        """The share of the copy that lies outside the original."""
        return 1 - self.inverse.shown_share

    @property
    def angle(self) -> float:
        """How far the copy is turned, in degrees from 0 to 180, apart from any mirror."""
        x, y = self.layout.matrix[:2, 1]
        return float(abs(np.degrees(np.arctan2(x, y))))

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.layout.matrix) < 0)

    def laid(self, box: Box) -> Image.Image:
        """Return the original on a part of the copy."""
        source, back = self._source
        if self.layout.is_whole:
            return source.crop(box)
        back = back @ [[1, 0, box[0]], [0, 1, box[1]], [0, 0, 1]]
        size, view = (box[2] - box[0], box[3] - box[1]), back[:2].ravel().tolist()
        return source.transform(size, Image.Transform.AFFINE, view, Image.Resampling.BICUBIC)

    def compressed(self, box: Box) -> Image.Image:
        """Return `laid`, saved as the copy was if that is a JPEG."""
        if not (options := self.copy.facts.jpeg_options):
            return self.laid(box)
        self.laid(box).save(file := io.BytesIO(), "JPEG", **options)
        return Image.open(file)

    def depths(self, box: Box) -> np.ndarray:
        """Return how far each pixel of a part of the copy lies inside the original, in pixels."""
        x, y = np.arange(box[0], box[2]) + 0.5, np.arange(box[1], box[3])[:, None] + 0.5
        rows, sides = np.linalg.inv(self.layout.matrix)[:2], self.original.image.size
        across, down = (
            zoom * (side / 2 - abs(a * x + b * y + c - side / 2))
            for (a, b, c), side, zoom in zip(rows, sides, self.zooms, strict=True)
        )
        return np.minimum(across, down)

    def turned_whole(self, method: Image.Resampling) -> Image.Image:
        """Return all of the original as all of the copy."""
        image, matrix = self.original.image, self.layout.matrix
        if not matrix[0, 0]:
            image = image.transpose(Image.Transpose.TRANSPOSE)
        for row, flip in enumerate(
            [Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM]
        ):
            if matrix[row, :2].sum() < 0:
                image = image.transpose(flip)
        return (
            image
            if image.size == self.copy.image.size
            else image.resize(self.copy.image.size, method)
        )

    @cached_property
    def _source(self) -> tuple[Image.Image, np.ndarray]:
        """The original at the copy's scale, and the matrix from the copy to that."""
        if self.layout.is_whole:
            return self.turned_whole(Image.Resampling.LANCZOS), np.eye(3)
        image, scaling = self.original.image, np.eye(3)
        if self.zoom < 0.98:
            image, scaling = _scaled(image, self.zoom, Image.Resampling.LANCZOS)
        return image, scaling @ np.linalg.inv(self.layout.matrix)


def refined(a: Image.Image, b: Image.Image, layout: Layout) -> Layout:
    """Improve a layout from keypoints by Gauss-Newton steps on the pixels."""
    matrix, greys = layout.matrix, (a.convert("L"), b.convert("L"))
    zoom = np.sqrt(abs(np.linalg.det(matrix)))
    finest = min(zoom, 1) / zoom
    for scale in sorted({min(side / max(b.size), finest) for side in REFINING_SIDES}):
        (grey_a, to_a), (grey_b, to_b) = _scaled(greys[0], scale * zoom), _scaled(greys[1], scale)
        back = _descend(grey_a, grey_b, to_a @ np.linalg.inv(to_b @ matrix))
        matrix = np.linalg.inv(to_b) @ np.linalg.inv(back) @ to_a
    # A crop or a margin moves a picture by whole pixels, and is then exact.
    rounded, corners = np.rint(matrix), corners_of(a.size)
    rounded[:2, 2] = np.rint(
        np.mean(transform(matrix, corners) - corners @ rounded[:2, :2].T, axis=0)
    )
    is_exact = abs(transform(rounded, corners) - transform(matrix, corners)).max() < 0.3
    return layout._replace(matrix=rounded if is_exact else matrix)


def tiles_of(image: Image.Image, overlap: int = 0) -> Iterator[Box]:
    for top in range(0, max(image.height - overlap, 1), TILE - overlap):
        for left in range(0, max(image.width - overlap, 1), TILE - overlap):
            yield left, top, min(left + TILE, image.width), min(top + TILE, image.height)


def sample_tiles(image: Image.Image) -> list[Box]:
    boxes = list(tiles_of(image))
    return boxes[len(boxes) // N_SAMPLE_TILES // 2 :: -(-len(boxes) // N_SAMPLE_TILES)]


def _scaled(
    image: Image.Image, zoom: float, method: Image.Resampling = Image.Resampling.BICUBIC
) -> tuple[Image.Image, np.ndarray]:
    size = max(round(image.width * zoom), 2), max(round(image.height * zoom), 2)
    return image.resize(size, method), np.diag([*np.divide(size, image.size), 1])


def _descend(a: Image.Image, b: Image.Image, back: np.ndarray) -> np.ndarray:
    """Improve the affine matrix from b to a, by weighted least squares on a sample of b's edges."""
    ours, theirs = (gaussian_filter(np.asarray(image, np.float32), 1) for image in (a, b))
    down, across = (each.ravel() for each in np.gradient(theirs))
    edges = np.flatnonzero(abs(down) + abs(across) > 1)
    edges = edges[:: len(edges) // N_SAMPLES + 1]
    y, x = np.divmod(edges, b.width)
    places = np.column_stack([x + 0.5, y + 0.5, np.ones(len(x))])
    slopes = np.hstack([across[edges, None] * places, down[edges, None] * places])
    for _ in range(N_STEPS):
        in_a = places @ back[:2].T
        is_inside = (abs(in_a - np.divide(a.size, 2)) < np.divide(a.size, 2) - 4).all(axis=1)
        if is_inside.sum() < 50:
            break
        errors = theirs.ravel()[edges] - map_coordinates(ours, in_a.T[::-1] - 0.5, order=1)
        weights = is_inside / (1 + (errors / (3 * np.median(abs(errors[is_inside])) + 1)) ** 2)
        step = np.linalg.lstsq(slopes * weights[:, None], errors * weights, rcond=1e-6)[0]
        back = back @ (np.eye(3) + np.append(step, [0, 0, 0]).reshape(3, 3))
    return back
