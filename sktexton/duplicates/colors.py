"""Luma and chroma, as JPEG has them. It keeps the first far better than the others."""

import numpy as np

TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]], np.float32
).T


def is_grey(rgb: np.ndarray) -> bool:
    return bool(abs(rgb @ TO_YCBCR[:, 1:]).max() < 1)
