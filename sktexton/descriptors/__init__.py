"""Transformers from images to vectors."""

from ._base import ImageTransformer
from .baselines import ColorHistogram, LocalBinaryPatterns
from .embedding import TextonEmbedding
from .glcm import GLCMTransformer
from .iif import IIFWeighter
from .mtcd import MTCDTransformer
from .mth import MTHTransformer
from .pretrained import (
    SIGLIP,
    ModelError,
    PretrainedEmbedding,
    knows_words,
    revision_of,
    text_network,
)
from .projection import NeighborProjection
from .tcm import TCMTransformer
from .texton_counter import TextonCounter
from .tfiif import TFIIFTransformer

__all__ = [
    "SIGLIP",
    "ColorHistogram",
    "GLCMTransformer",
    "IIFWeighter",
    "ImageTransformer",
    "LocalBinaryPatterns",
    "MTCDTransformer",
    "MTHTransformer",
    "ModelError",
    "NeighborProjection",
    "PretrainedEmbedding",
    "TCMTransformer",
    "TFIIFTransformer",
    "TextonCounter",
    "TextonEmbedding",
    "knows_words",
    "revision_of",
    "text_network",
]
