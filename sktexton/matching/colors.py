"""Compares the colours of two aligned pictures, whatever the light.

The constants were tuned on the Grocery Store cartons and the Stanford photos, in grey levels.
"""

from typing import NamedTuple

import numpy as np

TO_OPPONENTS = np.array([[1, -1, 0], [0.58, 0.58, -1.16]], np.float32)  # Red-green, yellow-blue.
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
    """Compare pixels, as rows of red, green and blue. It is None if either picture is grey."""
    if min((abs(TO_OPPONENTS @ rgb) @ weights).sum() for rgb in (photo, sketch)) < 1:
        return None
    means, covariance = _moments(np.concatenate([photo, sketch]), weights)
    spreads = np.sqrt(covariance.diagonal() + 4)

    def products(divisors: np.ndarray) -> np.ndarray:
        """Return the mean products of the two pictures' opponent colours, as a 2x2 matrix."""
        scaled = (covariance / np.outer(divisors, divisors)).reshape(2, 3, 2, 3)
        return np.einsum("aibj,ij->ab", scaled, TO_OPPONENTS.T @ TO_OPPONENTS) + NOISE

    (aa, ab), (_, bb) = products(spreads)
    correlation = ab / np.sqrt(aa * bb)
    (aa, _), (_, bb) = products(spreads.reshape(2, 3).mean(axis=1).repeat(3))
    fading = max(np.log(bb / aa), 0)
    a, b = (np.append(TO_OPPONENTS @ mean, FAINT_HUE) for mean in (means[:3], means[3:]))
    hue = a @ b / np.sqrt((a @ a) * (b @ b))
    exposure = np.float32(np.clip(means[3:].sum() / (means[:3].sum() + 1), *EXPOSURE_GAINS))
    difference = _difference(exposure * photo, sketch, weights)
    return Colors(difference, *map(float, (correlation, fading, hue)))


def _difference(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    """Return the share of the colours that no cast or saturation explains."""
    opponents = [TO_OPPONENTS @ np.log(rgb + DARK) for rgb in (a, b)]
    means, covariance = _moments(np.concatenate(opponents), weights)
    (aa, ab), (_, bb) = np.einsum("aibi->ab", covariance.reshape(2, 2, 2, 2))
    gain = np.clip(np.sqrt((bb + NOISE / 10) / (aa + NOISE / 10)), *SATURATION_GAINS)
    excess_cast = np.maximum(abs(gain * means[:2] - means[2:]) - MAX_CAST, 0)
    unexplained = max(gain**2 * aa - 2 * gain * ab + bb, 0) + excess_cast @ excess_cast
    return float(np.sqrt(unexplained / (gain**2 * aa + bb + NOISE)))


def _moments(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted means of some rows, and their covariance."""
    centred = rows - (means := rows @ weights)[:, None]
    return means.astype(float), ((centred * weights) @ centred.T).astype(float)
