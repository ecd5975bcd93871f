"""The index's descriptor: making it, and keeping its fitted state as plain arrays."""

import io
import zipfile
from collections.abc import Collection
from pathlib import Path

import numpy as np

from ..descriptors._base import ImageTransformer
from ..pipelines import METHODS
from ._store import Model, damaged

# Bounds for the papers' descriptors: a crowd of icons must not shrink the pictures to nothing, and
# camera photos need not be decoded in full.
SMALLEST_AREA, LARGEST_AREA = 64 * 64, 250_000
LARGEST_STATE = 2**27  # Bytes, unpacked.
VECTOR_TYPE = np.dtype("<f4")


def make_descriptor(method: str, areas: Collection[int], n_jobs: int | None) -> ImageTransformer:
    """Return an unfitted descriptor whose working size suits images of these areas."""
    descriptor = METHODS[method][0](n_jobs=n_jobs)
    if descriptor.n_pixels == "auto":
        descriptor.n_pixels = int(np.clip(np.median(list(areas)), SMALLEST_AREA, LARGEST_AREA))
    return descriptor


def dump_state(descriptor: ImageTransformer) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **{name: v for name, v in vars(descriptor).items() if name.endswith("_")})
    return buffer.getvalue()


def load_descriptor(model: Model, file: Path, n_jobs: int | None) -> ImageTransformer:
    """Rebuild a fitted descriptor from a file that may be a stranger's."""
    try:
        descriptor = METHODS[model.method][0](n_jobs=n_jobs)
        with np.load(io.BytesIO(model.state or b""), allow_pickle=False) as arrays:
            if sum(member.file_size for member in arrays.zip.infolist()) > LARGEST_STATE:
                raise ValueError("it is too large")
            descriptor.n_pixels_ = int(arrays["n_pixels_"])
            if not 0 < descriptor.n_pixels_ <= LARGEST_AREA:
                raise ValueError("its working size is out of range")
            # Compiled loops do not check bounds, so every shape is checked here.
            for name, shape in descriptor._learned_shapes().items():
                array = arrays[name]
                wanted = tuple(want or got for want, got in zip(shape, array.shape, strict=True))
                if array.shape != wanted or array.dtype.kind != "f" or not np.isfinite(array).all():
                    raise ValueError(f"{name} is malformed")
                setattr(descriptor, name, array)
    except (KeyError, ValueError, TypeError, EOFError, OSError, zipfile.BadZipFile) as error:
        raise damaged(file, f"its model cannot be read: {error}") from error
    return descriptor
