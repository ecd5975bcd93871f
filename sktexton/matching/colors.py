"""Compares the colours of two aligned pictures, whatever the light.

The constants were tuned on the Grocery Store cartons and the Stanford photos, in grey levels.
"""

from typing import NamedTuple

import numpy as np

TO_OPPONENTS = np.array([[1, -1, 0], [0.58, 0.58, -1.16]], np.float32).T  # Red-green, yellow-blue.
DARK = 25.0  # It is added before a logarithm, so that noise in the dark is no colour.
MAX_CAST = 0.25, 0.6  # How far a lamp can shift all the logarithms along each axis.
NOISE = 0.02  # The variance of colours that noise alone gives, as a share of the contrast.
EXPOSURE_GAINS = 0.3, 4  # The range in which a photo's brightness is scaled to the sketch's.
SATURATION_GAINS = 0.6, 1.6  # The range in which a camera scales the colours.
FAINT_HUE = 10.0  # A mean colour that is this near to grey has hardly any hue.


class Colors(NamedTuple):
    """The defaults are those of one thing in two photos. They stand in where colour is unknown."""

    difference: float = 0.45  # What no lamp explains: 0 if they are equal, about 1 if unrelated.
    correlation: float = 0.7  # Once each channel has its own gain and haze taken out.
    fading: float = 0.0  # The logarithm of how much less colourful the photo is.
    hue: float = 0.5  # The cosine between their mean colours.


def compare_colors(photo: np.ndarray, sketch: np.ndarray, weights: np.ndarray) -> Colors | None:
    """Compare two lists of RGB pixels. It is None if either is grey, which says nothing."""
    if min(weights @ abs(rgb @ TO_OPPONENTS).sum(axis=1) for rgb in (photo, sketch)) < 1:
        return None

    def product(a: np.ndarray, b: np.ndarray) -> float:
        return float(weights @ ((a @ TO_OPPONENTS) * (b @ TO_OPPONENTS)).sum(axis=1)) + NOISE

    centred = [rgb - weights @ rgb for rgb in (photo, sketch)]
    spreads = [np.sqrt(weights @ each**2 + 4) for each in centred]
    a, b = (each / spread for each, spread in zip(centred, spreads, strict=True))
    correlation = product(a, b) / np.sqrt(product(a, a) * product(b, b))
    a, b = (each / spread.mean() for each, spread in zip(centred, spreads, strict=True))
    fading = max(np.log(product(b, b) / product(a, a)), 0)
    a, b = (np.append(weights @ rgb @ TO_OPPONENTS, FAINT_HUE) for rgb in (photo, sketch))
    hue = a @ b / np.sqrt((a @ a) * (b @ b))
    return Colors(_difference(photo, sketch, weights), *map(float, (correlation, fading, hue)))


def _difference(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    """Return the share of the colours that no exposure, cast or saturation explains."""
    a = a * np.clip((weights @ b).sum() / ((weights @ a).sum() + 1), *EXPOSURE_GAINS)
    a, b = np.log(a + DARK) @ TO_OPPONENTS, np.log(b + DARK) @ TO_OPPONENTS
    mean_a, mean_b = weights @ a, weights @ b
    a, b = a - mean_a, b - mean_b
    variance_a = weights @ np.square(a).sum(axis=1)
    variance_b = weights @ np.square(b).sum(axis=1)
    gain = np.clip(
        np.sqrt((variance_b + NOISE / 10) / (variance_a + NOISE / 10)), *SATURATION_GAINS
    )
    excess_cast = np.maximum(abs(gain * mean_a - mean_b) - MAX_CAST, 0)
    unexplained = weights @ np.square(gain * a - b).sum(axis=1) + excess_cast @ excess_cast
    return float(np.sqrt(unexplained / (gain**2 * variance_a + variance_b + NOISE)))
