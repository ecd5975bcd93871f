"""A query for matching. It is not stored, so it can have more keypoints, and from more views."""

import math
from functools import cached_property

import numpy as np
from PIL import Image

from ..images import Picture
from .features import MAX_ZOOM, WorkingCopy
from .keypoints import Keypoints

# These were tuned on half of the Grocery Store cartons.
POINTS_FACTOR = 2  # A query has so many times the points of a stored image.
# Keypoints bear a tilt of about 30 degrees. As in ASIFT, views that are each squeezed in one
# direction undo a greater tilt.
SQUEEZE = 0.6
N_DIRECTIONS = 4
# The views are also enlarged, which finds a small thing in a scene.
MAX_VIEW_ZOOM = 1.6
MAX_VIEW_AREA = 300_000
VIEW_POINTS = 900  # In each view, or more for a large image.
LOOK_AREA = 2 * 160 * 106  # The embedding's finest scale.


class MatchQuery:
    """``to_whole`` maps the picture to the one that it was cut from, if it is a part."""

    def __init__(self, picture: Picture, to_whole: np.ndarray | None = None) -> None:
        self.to_whole = np.eye(3) if to_whole is None else to_whole
        self.working = WorkingCopy(picture)
        self.extent, self.digest = self.working.extent, picture.digest
        self.small = picture.reduced(LOOK_AREA)  # For its turns, which are compared by look.
        self._in_color: dict[float, Image.Image] = {}

    @cached_property
    def keypoints(self) -> Keypoints:
        return Keypoints.of(self.working.grey, POINTS_FACTOR * self.working.n_points)

    @cached_property
    def tilted_keypoints(self) -> Keypoints:
        """Those of the squeezed views, with their frames brought back to the working copy."""
        area = math.prod(self.extent.working_size)
        zoom = min(MAX_VIEW_ZOOM, MAX_ZOOM / self.working.zoom, math.sqrt(MAX_VIEW_AREA / area))
        zoom = max(zoom, 1)
        width, height = (round(zoom * side) for side in self.extent.working_size)
        enlarged = self.working.grey.resize((width, height), Image.Resampling.BICUBIC)
        views = []
        for angle in np.arange(N_DIRECTIONS) * np.pi / N_DIRECTIONS:
            along = np.array([np.cos(angle), np.sin(angle)])
            views.append(self._view(enlarged, np.eye(2) - (1 - SQUEEZE) * np.outer(along, along)))
        return Keypoints.joined(views)

    @cached_property
    def all_keypoints(self) -> Keypoints:
        return Keypoints.joined([self.keypoints, self.tilted_keypoints])

    def in_color(self, shrink: float) -> Image.Image:
        """Return the working copy at about this fraction of its size. Few sizes are ever made."""
        shrink = max(2 ** (round(2 * math.log2(shrink)) / 2), 1)
        if shrink not in self._in_color:
            self._in_color[shrink] = self.working.in_color(shrink)
        return self._in_color[shrink]

    def _view(self, grey: Image.Image, squeeze: np.ndarray) -> Keypoints:
        """Find the keypoints of one squeezed view, and map them to the working copy."""
        corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * grey.size @ squeeze.T
        width, height = np.ceil(np.ptp(corners, axis=0)).astype(int)
        if width * height > 3 * grey.width * grey.height:  # A thin strip, squeezed aslant.
            width = height = 1
        to_source = np.linalg.inv(squeeze) @ np.column_stack([np.eye(2), corners.min(axis=0)])
        view = grey.transform(
            (width, height),
            Image.Transform.AFFINE,
            to_source.ravel().tolist(),
            Image.Resampling.BILINEAR,
            fillcolor=128,
        )
        found = Keypoints.of(view, max(VIEW_POINTS, self.working.n_points))
        to_source *= np.divide(self.extent.working_size, grey.size)[:, None]
        frames = to_source[:, :2] @ found.frames
        frames[:, :, 2] += to_source[:, 2]
        return Keypoints(frames, found.codes, found.bit_weights)
