"""Texton frequency, inverse image frequency."""

from typing import Any, Self

import numpy as np

from .iif import check_weighting, inverse_image_frequency, weigh
from .texton_counter import TextonCounter


class TFIIFTransformer(TextonCounter):
    """TF-IIF (Azhar et al., 2020): `TextonCounter` and `IIFWeighter` in one step.

    The defaults are the paper's formula. With `smooth_iif` and `sublinear_tf` it scores far
    better. Compare the vectors by cosine distance.

    Parameters
    ----------
    n_textons : {4, 6}, default=6
        How many of the pairs p=q, p=r, p=s, q=r, r=s and q=s of a block ``p q / r s`` count.
    color_bins : int, default=4
        The ranges that each channel is cut into, up to 16. There are ``color_bins**3`` colours.
    orientation_bins : int, default=18
        The bins that 0 to 180 degrees are cut into, up to 180.
    smooth_iif : bool, default=False
        Use ``1 + ln((1 + N) / (1 + IF))``, which keeps the features that every image holds.
    sublinear_tf : bool, default=False
        Use ``1 + ln(TF)``, so that the few largest counts do not decide the ranking.
    {shared parameters}
    iif_ : ndarray of shape (n_features,)
        The weight of each feature.

    References
    ----------
    .. [1] Y. Azhar, A. E. Minarno, Y. Munarko and Z. Ibrahim, "Image retrieval based on texton
       frequency-inverse image frequency", Kinetik 5(2), 2020. doi:10.22219/kinetik.v5i2.1026

    Examples
    --------
    >>> import numpy as np
    >>> from sktexton import TFIIFTransformer
    >>> TFIIFTransformer().fit_transform([np.zeros((4, 4)), np.ones((4, 4))]).shape
    (2, 492)
    """

    def __init__(
        self,
        *,
        n_textons: int = 6,
        color_bins: int = 4,
        orientation_bins: int = 18,
        smooth_iif: bool = False,
        sublinear_tf: bool = False,
        n_pixels: int | str | None = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_textons = n_textons
        self.color_bins = color_bins
        self.orientation_bins = orientation_bins
        self.smooth_iif = smooth_iif
        self.sublinear_tf = sublinear_tf
        self.n_pixels = n_pixels
        self.n_jobs = n_jobs
        self.verbose = verbose

    def check_parameters(self) -> None:
        super().check_parameters()
        check_weighting(self.smooth_iif, self.sublinear_tf)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the working size and the weights from a list of images. `y` is ignored."""
        self._fit_counts(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit and transform, reading each image once."""
        return weigh(self._fit_counts(X), self.iif_, self.sublinear_tf)

    def transform(self, X: Any) -> np.ndarray:
        """Return the weighted counts of a list of images."""
        return weigh(np.asarray(super().transform(X)), self.iif_, self.sublinear_tf)

    def _fit_counts(self, X: Any) -> np.ndarray:
        counts = self._map(self.describe_picture, self._start_fit(X))
        self.iif_ = inverse_image_frequency(counts, self.smooth_iif)
        return counts
