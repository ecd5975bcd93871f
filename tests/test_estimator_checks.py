"""scikit-learn's own checks, on every estimator that the package exports."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.utils import InputTags
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted, validate_data

import sktexton
from sktexton import ImageTransformer

EXPORTS = [getattr(sktexton, name) for name in sktexton.__all__]
CLASSES = [c for c in EXPORTS if isinstance(c, type) and issubclass(c, BaseEstimator)]
CLASSES.remove(ImageTransformer)
pytestmark = pytest.mark.usefixtures("stand_in_network")


class RowsAsImages:
    """Turns each row into a tiny image. With image tags, almost every check would be skipped."""

    def _images(self, X, reset):
        if isinstance(X, list) and np.ndim(X[0]) == 3:  # One method of the estimator calls another.
            return X
        X = validate_data(self, X, reset=reset, dtype=np.float64)
        return [np.resize(np.sin(row) ** 2, (8, 9, 3)) for row in X]

    def fit(self, X, y=None):
        return super().fit(self._images(X, reset=True), y)

    def fit_transform(self, X, y=None):
        return super().fit_transform(self._images(X, reset=True), y)

    def transform(self, X):
        check_is_fitted(self)
        return super().transform(self._images(X, reset=False))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags()
        return tags


def checkable(cls):
    if not issubclass(cls, ImageTransformer):
        return cls()
    name = f"{cls.__name__}OnRows"
    globals()[name] = type(name, (RowsAsImages, cls), {"__module__": __name__})  # For pickle.
    return globals()[name]()


@parametrize_with_checks([checkable(c) for c in CLASSES])
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("value", ["nonsense", -2.5])
def test_a_bad_parameter_fails_in_fit_by_name(cls, value, samples):
    X = samples[0][:4] if issubclass(cls, ImageTransformer) else np.eye(4)
    for name in cls().get_params():
        if name in ("model", "device") and value == "nonsense":  # Only the hub or PyTorch can tell.
            continue
        estimator = cls(**{name: value})
        with pytest.raises(ValueError, match=rf"\b{name}\b"):
            estimator.fit(X, [0, 0, 1, 1])
