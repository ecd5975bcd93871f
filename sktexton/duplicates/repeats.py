"""Finds the pictures that a test set holds twice. That deletes nothing, so it needs no proof."""

import io
from collections.abc import Sequence
from functools import partial

import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet

from ..images import ImageSource, map_chunks, open_picture, read_image
from .candidates import upright_thumbnails
from .errors import errs_no_more
from .fingerprint import Fingerprint
from .registration import thumbnails_agree
from .version import encoded

# A picture that was saved again errs no more than at this quality. They were set by hand.
QUALITY, SLACK = 30, 4.0


def saved_again(images: list[ImageSource], n_jobs: int | None) -> list[int]:
    """Return the positions of the images that are an earlier one, only resized or saved again."""
    read = [each for chunk in map_chunks(_read, list(enumerate(images)), n_jobs) for each in chunk]
    same, first_with = DisjointSet(range(len(images))), dict[bytes, int]()
    for position, (digest, _) in enumerate(read):
        same.merge(position, first_with.setdefault(digest, position))
    firsts = np.array(list(first_with.values()))
    thumbnails = np.array([fingerprint.thumbnail for _, fingerprint in read])
    pairs = np.unique(np.sort(upright_thumbnails(thumbnails, firsts, firsts)), axis=0).tolist()
    pairs = [(a, b) for a, b in pairs if thumbnails_agree(read[a][1], read[b][1])]
    for chunk in map_chunks(partial(_repeats_among, images), pairs, n_jobs):
        for a, b in chunk:
            same.merge(a, b)
    return sorted(position for group in same.subsets() for position in sorted(group)[1:])


def _read(images: Sequence[tuple[int, ImageSource]]) -> list[tuple[bytes, Fingerprint]]:
    found = []
    for position, image in images:
        with open_picture(image, position) as picture:
            found.append((picture.digest, Fingerprint.of(picture, 256 * 256)))
    return found


def _repeats_among(
    images: list[ImageSource], pairs: Sequence[tuple[int, int]]
) -> list[tuple[int, int]]:
    found = []
    for pair in pairs:
        pictures = (Image.fromarray(read_image(images[i])) for i in pair)
        small, large = sorted(pictures, key=lambda image: image.width * image.height)
        expected = large.resize(small.size)
        trial = Image.open(io.BytesIO(encoded(expected, "JPEG", quality=QUALITY)))
        if errs_no_more(small, trial, expected, small.size != large.size, SLACK):
            found.append(pair)
    return found
