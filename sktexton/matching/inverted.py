"""The inverted file: for each visual word, the images that hold it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol, Self

import numpy as np

from .._kernels.pairing import vote
from .features import Features

# A point's word is the first 16 bits of its code, which a mirror leaves alone. Its signature is
# 32 more, which tell apart the points of one word.
N_WORDS = 2**16
POSTING = np.dtype([("image", "<u2"), ("signature", "<u4")])
SEGMENT_IMAGES = 2**15  # A posting numbers its image within a segment of this many.
N_DOUBTFUL = 2  # A query's point also looks under each word that its least sure bits could give.
# A word with more postings than this share of the images, within these bounds, is a stop word. Such
# words are most of the reading, and their votes mislead.
STOP_SHARE, STOP_BOUNDS = 0.2, (200, 4000)
CHANCE_RANK, STANDING_OUT = 40, 1.4  # Votes stand out at so many times those of this rank.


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

    def lengths(self, words: np.ndarray) -> np.ndarray:
        return self.starts[words + 1] - self.starts[words]

    def look_up(self, words: np.ndarray) -> "Segment":
        """Return the postings of some words, as a segment whose words are their positions."""
        lengths = self.lengths(words)
        starts = np.concatenate([[0], lengths.cumsum()])
        entries = np.repeat(self.starts[words] - starts[:-1], lengths) + np.arange(starts[-1])
        return Segment(starts, self.postings[entries])


class InvertedFile(Protocol):
    n_images: int

    def lengths(self, words: np.ndarray) -> np.ndarray:
        """Return how many postings each word has, over all segments."""

    def look_up(self, words: np.ndarray) -> Iterator[tuple[int, Segment]]:
        """Yield the number of each segment, and its postings for these words."""


def in_segments(images: Mapping[int, Features]) -> dict[int, Segment]:
    numbers = {image // SEGMENT_IMAGES for image in images}
    return {
        number: Segment.of(item for item in images.items() if item[0] // SEGMENT_IMAGES == number)
        for number in numbers
    }


def most_voted(query: Features, doubts: np.ndarray, file: InvertedFile) -> tuple[np.ndarray, int]:
    """Return the images that share keypoints with a query, by weighted votes, most first.

    Also return how many of them stand out from the votes that chance gives.
    """
    words, signatures = words_and_signatures(query.codes)
    bits = 1 << np.argsort(doubts[:, :16], axis=1, kind="stable")[:, :N_DOUBTFUL]
    flips = np.arange(2**N_DOUBTFUL)[:, None] >> np.arange(N_DOUBTFUL) & 1
    asked, lists = np.unique(words[:, None] ^ bits @ flips.T, return_inverse=True)
    lists, lengths = lists.reshape(len(words), len(flips)), file.lengths(asked)
    is_read = (lengths > 0) & (lengths <= np.clip(STOP_SHARE * file.n_images, *STOP_BOUNDS))
    # Inverse image frequency: a word that many images hold says little about any of them.
    weights = np.log1p(file.n_images / np.maximum(lengths, 1))
    totals: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((SEGMENT_IMAGES, 2), np.float32))
    for number, (starts, postings) in file.look_up(asked[is_read]):
        images = postings["image"] % np.uint16(SEGMENT_IMAGES)  # The loop does not check bounds.
        starts = starts[np.concatenate([[0], is_read.cumsum()])]
        filed = np.ascontiguousarray(postings["signature"])
        vote(lists, signatures, weights, starts, images, filed, totals[number])
    best = np.zeros((max(totals, default=0) + 1, SEGMENT_IMAGES), np.float32)
    for number, both_ways in totals.items():
        best[number] = np.maximum(*both_ways.T)
    images = np.flatnonzero(best)
    images = images[np.argsort(-best.ravel()[images], kind="stable")]
    votes = best.ravel()[images]
    chance = votes[CHANCE_RANK] if len(votes) > CHANCE_RANK else 0
    return images, int(np.sum(votes >= STANDING_OUT * chance))
