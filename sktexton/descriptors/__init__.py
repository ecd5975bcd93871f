"""Transformers from images to vectors."""

from .embedding import TextonEmbedding
from .glcm import GLCMTransformer
from .iif import IIFWeighter
from .mtcd import MTCDTransformer
from .mth import MTHTransformer
from .tcm import TCMTransformer
from .texton_counter import TextonCounter
from .tfiif import TFIIFTransformer

__all__ = [
    "GLCMTransformer",
    "IIFWeighter",
    "MTCDTransformer",
    "MTHTransformer",
    "TCMTransformer",
    "TFIIFTransformer",
    "TextonCounter",
    "TextonEmbedding",
]
