"""The inverted file: for each visual word, the images that hold it."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from .._kernels.pairing import vote
from .features import Features

# A point's word is the first 16 bits of its code, which a mirror leaves alone. Its signature is
# 32 more, which tell apart the points of one word.
N_WORDS = 2**16
POSTING = np.dtype([("image", "<u2"), ("signature", "<u4")])
SEGMENT_IMAGES = 2**15  # A posting numbers its image within a segment of this many.
N_DOUBTFUL = 3  # A query's point also looks under each word that its least sure bits could give.


def words_and_signatures(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return codes[:, 0].astype(np.uint16), codes[:, 0] >> 16 | codes[:, 1] << 16


class Segment(NamedTuple):
    """Postings in the order of their words: word w has those from ``starts[w]`` on."""

    starts: np.ndarray
    postings: np.ndarray

    @classmethod
    def of(cls, images: Iterable[tuple[int, Features]]) -> Self:
        all_words, parts = [np.empty(0, np.uint16)], [np.empty(0, POSTING)]
        for image, features in images:
            part = np.empty(len(features.points), POSTING)
            words, part["signature"] = words_and_signatures(features.points["code"])
            part["image"] = image % SEGMENT_IMAGES
            all_words.append(words)
            parts.append(part)
        words, postings = np.concatenate(all_words), np.concatenate(parts)
        del all_words, parts
        starts = np.concatenate([[0], np.bincount(words, minlength=N_WORDS).cumsum()])
        return cls(starts, postings[np.argsort(words, kind="stable")])

    def look_up(self, words: np.ndarray) -> "Segment":
        """Return the postings of some words, as a segment whose words are their positions."""
        lengths = self.starts[words + 1] - self.starts[words]
        starts = np.concatenate([[0], lengths.cumsum()])
        entries = np.repeat(self.starts[words] - starts[:-1], lengths) + np.arange(starts[-1])
        return Segment(starts, self.postings[entries])


LookUp = Callable[[np.ndarray], Iterable[tuple[int, Segment]]]


def in_segments(images: Mapping[int, Features]) -> dict[int, Segment]:
    numbers = {image // SEGMENT_IMAGES for image in images}
    return {
        number: Segment.of(item for item in images.items() if item[0] // SEGMENT_IMAGES == number)
        for number in numbers
    }


def most_voted(query: Features, doubts: np.ndarray, look_up: LookUp, n_images: int) -> np.ndarray:
    """Return the images that share keypoints with a query, by weighted votes, most first.

    ``look_up`` gives the number of each segment, and its postings for some words.
    """
    words, signatures = words_and_signatures(query.codes)
    bits = 1 << np.argsort(doubts[:, :16], axis=1, kind="stable")[:, :N_DOUBTFUL]
    flips = np.arange(2**N_DOUBTFUL)[:, None] >> np.arange(N_DOUBTFUL) & 1
    asked, lists = np.unique(words[:, None] ^ bits @ flips.T, return_inverse=True)
    found = list(look_up(asked))
    # Inverse image frequency: a word that many images hold says little about any of them.
    n_holding = sum(np.diff(segment.starts) for _, segment in found)
    weights = np.log1p(n_images / np.maximum(n_holding, 1))
    scores = np.zeros((max((n for n, _ in found), default=0) + 1, 2**16, 2))
    for number, (starts, postings) in found:
        images, filed = (np.ascontiguousarray(postings[name]) for name in ("image", "signature"))
        vote(
            lists.reshape(len(words), len(flips)),
            signatures,
            weights,
            starts,
            images,
            filed,
            scores[number],
        )
    best = np.maximum(scores[:, :SEGMENT_IMAGES, 0], scores[:, :SEGMENT_IMAGES, 1]).ravel()
    images = np.flatnonzero(best)
    return images[np.argsort(-best[images], kind="stable")]
