"""How each method splits into a fixed description and an adaptation to the collection."""

import json
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..descriptors import IIFWeighter, NeighborProjection, TextonEmbedding, TFIIFTransformer
from ..descriptors.embedding import N_CODES, encode, to_vectors
from ..images import Picture
from ..pipelines import LARGEST_AREA, METHODS, SMALLEST_AREA, working_area

COLOR, PATTERN = "color", "pattern"  # The views: each has its own adaptation and vectors.


@dataclass(frozen=True)
class Recipe:
    """A method with the settings of `make_retrieval_pipeline`, at one working size."""

    method: str
    n_pixels: int

    @classmethod
    def suiting(cls, method: str, areas: Collection[int]) -> Self:
        return cls(method, working_area(method, areas))

    @classmethod
    def from_json(cls, method: str, text: str) -> Self:
        n_pixels = int(json.loads(text)["n_pixels"])
        if method not in METHODS or not SMALLEST_AREA <= n_pixels <= LARGEST_AREA:
            raise ValueError("its method or its working size is unknown")
        return cls(method, n_pixels)

    def to_json(self) -> str:
        parameters = self._descriptor.get_params()
        del parameters["n_jobs"], parameters["verbose"]
        return json.dumps(parameters)

    @cached_property
    def _descriptor(self) -> Any:
        descriptor = METHODS[self.method].descriptor(n_pixels=self.n_pixels)
        descriptor.n_pixels_ = self.n_pixels
        return descriptor

    @property
    def is_embedding(self) -> bool:
        return isinstance(self._descriptor, TextonEmbedding)

    @property
    def views(self) -> list[str]:
        return [COLOR, PATTERN] if self.is_embedding else [COLOR]

    @cached_property
    def _layout(self) -> tuple[np.dtype, int]:
        if self.is_embedding:
            return np.dtype("i1"), N_CODES
        return np.dtype("<f4"), len(self._descriptor.feature_names())

    def describe(self, picture: Picture) -> np.ndarray:
        if self.is_embedding:
            return encode(picture, self.n_pixels)
        return self._descriptor.describe_picture(picture)  # For TF-IIF, the plain counts.

    def pack(self, description: np.ndarray) -> bytes:
        """Compress a description, which also gives it a checksum."""
        packer = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
        return packer.compress(description.astype(self._layout[0]).tobytes()) + packer.flush()

    def unpack(self, data: bytes) -> np.ndarray:
        dtype, length = self._layout
        unpacker = zlib.decompressobj()
        description = np.frombuffer(unpacker.decompress(data, dtype.itemsize * length + 1), dtype)
        if not unpacker.eof or len(description) != length:
            raise ValueError("it has the wrong length")
        return description

    def features(self, descriptions: np.ndarray, view: str) -> np.ndarray:
        """Return what the view's adaptation takes."""
        return to_vectors(descriptions, view == COLOR) if self.is_embedding else descriptions

    def adapter(self) -> Any:
        """Return the unfitted adaptation, or None where the descriptions are the vectors."""
        if isinstance(self._descriptor, TFIIFTransformer):
            options = self._descriptor.smooth_iif, self._descriptor.sublinear_tf
            return IIFWeighter(smooth_iif=options[0], sublinear_tf=options[1])
        return NeighborProjection(copy=False) if self.is_embedding else None

    def learned_shapes(self, view: str) -> dict[str, tuple[int, ...]]:
        """Return the shape of each array that the adaptation learns."""
        dtype, length = self._layout
        n_features = self.features(np.ones((1, length), dtype), view).shape[1]
        if self.is_embedding:
            return {"mean_": (n_features,), "projection_": (n_features, self.n_components)}
        return {} if self.adapter() is None else {"iif_": (n_features,)}

    @property
    def n_components(self) -> int:
        return self._descriptor.n_components if self.is_embedding else self._layout[1]
