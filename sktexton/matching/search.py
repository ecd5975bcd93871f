"""Puts confirmed matches ahead of look-alikes. The index and the pipeline both search this way."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Protocol

import numpy as np
from PIL import Image

from ..images import ImageSource, Picture, open_picture
from .features import Features, features_and_doubts, features_of
from .geometry import Match, find_match
from .inverted import InvertedFile, most_voted

N_ALIKE, N_VOTED = 5, 15  # Candidates to check from each source. Every match earns one more.
PATIENCE = 2  # Misses in a row that end a search, once it has a match and the votes are chance's.
VIEW_PIXELS = 4 * 160 * 106
VIEW_ANGLES = 18, 36, 54, 72, 108, 126, 144, 162
VIEW_GAIN = 0.7  # A view's nearest image leads if its distance is under this share of the best.


class Stored(InvertedFile, Protocol):
    """What a search needs of the stored images, which it knows by number."""

    def __contains__(self, image: int) -> bool: ...

    def features(self, image: int) -> Features | None: ...

    def with_digest(self, digest: bytes) -> list[int]: ...


@dataclass
class MatchQuery:
    features: Features
    doubts: np.ndarray
    rgb: np.ndarray  # A small copy, to take views of.
    digest: bytes

    @classmethod
    def of(cls, picture: Picture) -> "MatchQuery":
        features, doubts = features_and_doubts(picture)
        return cls(features, doubts, picture.reduced(VIEW_PIXELS), picture.digest)

    def match(self, other: Features | None, is_identical: bool) -> Match | None:
        if other and (alignment := find_match(self.features, other)):
            return alignment.to_match()
        # A blank or smooth picture has no keypoints, but its very bytes are proof enough.
        width, height = self.features.size
        whole = Match(((0, 0), (width, 0), (width, height), (0, height)), 0)
        return whole if is_identical else None


def match_images(a: ImageSource, b: ImageSource) -> Match | None:
    """Tell whether two images show the very same flat thing, and where.

    Either may show just a part of the other. They may differ in angle, size, perspective, light
    and colour, and one may be mirrored. A shared watermark, caption or frame is no match.

    Parameters
    ----------
    a, b : path, bytes, binary file, PIL image or array

    Returns
    -------
    match : Match or None
        Where `a` lies in `b`. Images with almost no detail match only if they are identical.

    Examples
    --------
    >>> from skimage import data
    >>> from sktexton import match_images
    >>> match = match_images(data.coffee()[100:300, 250:500], data.coffee())
    >>> [round(x, -1) for x in match.corners[0]]
    [250.0, 100.0]
    >>> print(match_images(data.cat(), data.coffee()))
    None
    """
    with open_picture(a) as picture:
        query = MatchQuery.of(picture)
    with open_picture(b) as picture:
        return query.match(features_of(picture), picture.digest == query.digest)


def matches_first(
    queries: Sequence[MatchQuery],
    alike: Sequence[int],
    stored: Stored,
    left_out: Collection[int],
    n_hits: int,
    nearest: Callable[[list[Any]], tuple[np.ndarray, np.ndarray]] | None,
) -> dict[int, Match | None]:
    """Return up to ``n_hits`` images: the matches of any query, then the look-alikes in ``alike``.

    ``nearest`` gives the distance to the nearest stored image for each of some images, and its
    number.
    """
    matches: dict[int, Match] = {}
    for query in queries:
        for image, match in _matches(query, alike, stored, left_out, n_hits):
            if image not in matches or match.n_points > matches[image].n_points:
                matches[image] = match
    leading = sorted(matches, key=lambda image: -matches[image].n_points)
    if not matches and nearest and alike:
        # Plain weaves and smooth things have few keypoints, but look alike from the right angle.
        distances, images = nearest(_views(queries[0].rgb))
        if distances.min() < VIEW_GAIN * distances[0]:
            leading = [int(images[distances.argmin()])]
    return {image: matches.get(image) for image in list(dict.fromkeys([*leading, *alike]))[:n_hits]}


def _matches(
    query: MatchQuery, alike: Sequence[int], stored: Stored, left_out: Collection[int], n_hits: int
) -> Iterator[tuple[int, Match]]:
    voted, n_standing_out = most_voted(query.features, query.doubts, stored)
    identical = stored.with_digest(query.digest)
    likely = [*identical, *alike[:N_ALIKE], *voted[:n_standing_out].tolist()]
    checked: set[int] = set()
    n_matches = n_misses = 0
    for rank, image in enumerate(chain(likely, map(int, voted[n_standing_out:]))):
        is_spent = len(checked) >= N_ALIKE + N_VOTED + min(n_matches, n_hits)
        if is_spent or (n_matches and rank >= len(likely) and n_misses >= PATIENCE):
            return
        if image not in checked and image in stored and image not in left_out:
            checked.add(image)
            match = query.match(stored.features(image), image in identical)
            n_misses = 0 if match else n_misses + 1
            if match:
                n_matches += 1
                yield image, match


def _views(rgb: np.ndarray) -> list[Image.Image]:
    """Return the image, then the middle of it, and then it turned every way."""
    image = Image.fromarray(rgb)
    views = [image, _middle(image, 0.6 * image.width, 0.6 * image.height)]
    views += [image.rotate(angle, expand=True) for angle in (90, 180, 270)]
    for angle in VIEW_ANGLES:
        turn = math.radians(angle)
        side = min(image.size) / (abs(math.cos(turn)) + abs(math.sin(turn)))
        views.append(_middle(image.rotate(angle, Image.Resampling.BILINEAR), side, side))
    return [view for view in views if min(view.size) >= 4] or [image]


def _middle(image: Image.Image, width: float, height: float) -> Image.Image:
    x, y = image.width / 2, image.height / 2
    return image.crop((x - width / 2, y - height / 2, x + width / 2, y + height / 2))
