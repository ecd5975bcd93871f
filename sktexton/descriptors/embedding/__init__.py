"""The project's own descriptor: a fixed description of each image, and the estimator over it."""

from .description import (
    MIN_SIDE,
    N_CODES,
    N_COLORS,
    N_PIXELS,
    color_likeness,
    encode,
    is_grey,
    to_vectors,
)
from .estimator import TextonEmbedding

__all__ = [
    "MIN_SIDE",
    "N_CODES",
    "N_COLORS",
    "N_PIXELS",
    "TextonEmbedding",
    "color_likeness",
    "encode",
    "is_grey",
    "to_vectors",
]
