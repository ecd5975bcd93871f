"""The project's own descriptor: a fixed description of each image, and the estimator over it."""

from .description import MIN_SIDE, N_PIXELS, encode
from .estimator import TextonEmbedding

__all__ = ["MIN_SIDE", "N_PIXELS", "TextonEmbedding", "encode"]
