"""Weighting of counts by inverse image frequency."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from .._validation import check_flag


class IIFWeighter(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Weight counts by inverse image frequency: ``TF * ln(N / IF)``.

    ``N`` is the number of images seen by `fit`, and ``IF`` is how many of them hold the feature.
    Without smoothing, a feature that `fit` never saw weighs 0.

    Parameters
    ----------
    smooth_iif : bool, default=False
        Use ``1 + ln((1 + N) / (1 + IF))``, which keeps the features that every image holds.
    sublinear_tf : bool, default=False
        Use ``1 + ln(TF)``, so that the few largest counts do not decide the ranking.

    Attributes
    ----------
    iif_ : ndarray of shape (n_features,)
        The weight of each feature.

    References
    ----------
    .. [1] Y. Azhar, A. E. Minarno, Y. Munarko and Z. Ibrahim, "Image retrieval based on texton
       frequency-inverse image frequency", Kinetik 5(2), 2020. doi:10.22219/kinetik.v5i2.1026

    Examples
    --------
    >>> from sktexton import IIFWeighter
    >>> IIFWeighter().fit_transform([[3, 1, 0], [2, 0, 0]]).round(2)
    array([[0.  , 0.69, 0.  ],
           [0.  , 0.  , 0.  ]])
    """

    def __init__(self, *, smooth_iif: bool = False, sublinear_tf: bool = False) -> None:
        self.smooth_iif = smooth_iif
        self.sublinear_tf = sublinear_tf

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the weights from counts of shape (n_images, n_features). `y` is ignored."""
        check_weighting(self.smooth_iif, self.sublinear_tf)
        X = validate_data(self, X)
        check_non_negative(X, "IIFWeighter")
        self.iif_ = inverse_image_frequency(X, self.smooth_iif)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Weight counts of shape (n_images, n_features)."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        check_non_negative(X, "IIFWeighter")
        return weigh(X, self.iif_, self.sublinear_tf)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


def check_weighting(smooth_iif: Any, sublinear_tf: Any) -> None:
    check_flag(smooth_iif, "smooth_iif")
    check_flag(sublinear_tf, "sublinear_tf")


def inverse_image_frequency(counts: np.ndarray, smooth: bool) -> np.ndarray:
    n_images, n_holding = len(counts), np.count_nonzero(counts, axis=0)
    if smooth:
        return 1 + np.log((1 + n_images) / (1 + n_holding))
    return np.log(n_images / np.where(n_holding > 0, n_holding, n_images))


def weigh(counts: np.ndarray, iif: np.ndarray, sublinear: bool) -> np.ndarray:
    weights, held = counts.astype(np.float64), counts > 0
    if sublinear:
        np.log(weights, out=weights, where=held)
        weights += held
    weights *= iif
    return weights
