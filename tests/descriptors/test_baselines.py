import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage import data
from skimage.color import rgb2gray
from skimage.feature import local_binary_pattern
from skimage.util import img_as_ubyte

from sktexton import ColorHistogram, LocalBinaryPatterns


@pytest.fixture
def images(rng):
    """Few levels make many ties, which the interpolation must round as scikit-image does."""
    noise = [85 * rng.integers(4, size=(*shape, 1), dtype="u1") for shape in [(2, 2), (40, 300)]]
    return [data.coffee()[::3, ::3], *(np.repeat(each, 3, axis=2) for each in noise)]


def test_binary_patterns_are_scikit_images(images):
    found = LocalBinaryPatterns(n_pixels=None).fit_transform(images)
    for image, shares in zip(images, found, strict=True):
        bins = local_binary_pattern(img_as_ubyte(rgb2gray(image)), 8, 1, "nri_uniform")
        assert_allclose(shares, np.bincount(bins.ravel().astype(int), minlength=59) / bins.size)


def test_the_color_histogram_has_eight_levels_a_channel(images):
    found = ColorHistogram(n_pixels=None).fit_transform(images)
    for image, shares in zip(images, found, strict=True):
        counts = np.histogramdd(image.reshape(-1, 3), 8, [(0, 256)] * 3)[0].ravel()
        assert_allclose(shares, counts / counts.sum())
