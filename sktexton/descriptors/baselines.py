"""Two classic histograms, which a new descriptor should beat."""

import numpy as np

from .._kernels.patterns import N_PATTERNS, UNIFORM_BINS, count_binary_patterns
from .._kernels.textons import color_map
from ._base import ImageTransformer


class ColorHistogram(ImageTransformer):
    """The share of the pixels in each of 8x8x8 RGB bins: 512 values. Compare them by L1 distance.

    Parameters
    ----------
    {shared parameters}

    See Also
    --------
    LocalBinaryPatterns : A baseline that sees only texture.
    TextonEmbedding : The default descriptor, which usually ranks better.

    Examples
    --------
    >>> import numpy as np
    >>> from sktexton import ColorHistogram
    >>> ColorHistogram().fit_transform([np.array([[0.0, 1.0], [1.0, 1.0]])])[0, [0, 511]]
    array([0.25, 0.75])
    """

    cacheable = True
    default_metric = "cityblock"

    def describe(self, rgb: np.ndarray) -> np.ndarray:
        colors = color_map(rgb, 8, 8, 8)
        return np.bincount(colors.ravel(), minlength=512) / colors.size

    def feature_names(self) -> list[str]:
        return [f"color_{i}" for i in range(512)]


class LocalBinaryPatterns(ImageTransformer):
    """The share of each of scikit-image's 59 uniform patterns of eight neighbours, at radius 1.

    Compare them by L1 distance.

    Parameters
    ----------
    {shared parameters}

    See Also
    --------
    ColorHistogram : A baseline that sees only colour.
    GLCMTransformer : Co-occurrence features of the grey levels.

    References
    ----------
    .. [1] T. Ojala, M. Pietikäinen and T. Mäenpää, "Multiresolution gray-scale and rotation
       invariant texture classification with local binary patterns", IEEE TPAMI 24(7), 2002, as
       scikit-image's ``feature.local_binary_pattern`` describes it.

    Examples
    --------
    >>> from sktexton import LocalBinaryPatterns
    >>> from sktexton.datasets import load_samples
    >>> LocalBinaryPatterns().fit_transform(load_samples().data[:2]).shape
    (2, 59)
    """

    cacheable = True
    default_metric = "cityblock"

    def describe(self, rgb: np.ndarray) -> np.ndarray:
        # These are slow to load, and every search loads this module.
        from skimage.color import rgb2gray
        from skimage.util import img_as_ubyte

        counts = count_binary_patterns(img_as_ubyte(rgb2gray(rgb)))
        return np.bincount(UNIFORM_BINS, counts) / counts.sum()

    def feature_names(self) -> list[str]:
        return [f"pattern_{i}" for i in range(N_PATTERNS)]
