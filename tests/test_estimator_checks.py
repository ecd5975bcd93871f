"""scikit-learn's own checks, on every estimator that any part of the package exports."""

from importlib import import_module
from inspect import isabstract
from pkgutil import iter_modules

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.utils import InputTags
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted, validate_data

import sktexton
from sktexton import ImageTransformer
from sktexton.matching import MatchableEmbedding, MatchReRanker
from sktexton.matching.reranker import Embedded

PARTS = [import_module(f"sktexton.{m.name}") for m in iter_modules(sktexton.__path__) if m.ispkg]
EXPORTS = [getattr(part, name) for part in PARTS for name in getattr(part, "__all__", [])]
CLASSES = [c for c in EXPORTS if isinstance(c, type) and issubclass(c, BaseEstimator)]
CLASSES = [c for c in dict.fromkeys(CLASSES) if not isabstract(c)]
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
        return _as_array(super().fit_transform(self._images(X, reset=True), y))

    def transform(self, X):
        check_is_fitted(self)
        return _as_array(super().transform(self._images(X, reset=False)))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags()
        return tags


def _as_array(output):
    return output.vectors if isinstance(output, Embedded) else output


class MatchReRankerOnRows(MatchReRanker):
    """Takes each row for the vector of a tiny image, which has no keypoints."""

    def fit(self, X, y=None):
        X = validate_data(self, X, dtype=np.float64)
        images = [
            np.frombuffer(np.random.default_rng(i).bytes(48), "u1").reshape(4, 4, 3)
            for i in range(len(X))
        ]
        return super().fit(Embedded(X, images, None), y)

    def kneighbors(self, X=None, *arguments, **options):
        check_is_fitted(self)
        return super().kneighbors(validate_data(self, X, reset=False), *arguments, **options)


def checkable(cls):
    if cls is MatchReRanker:
        return MatchReRankerOnRows()
    if not issubclass(cls, ImageTransformer):
        return cls()
    name = f"{cls.__name__}OnRows"
    globals()[name] = type(name, (RowsAsImages, cls), {"__module__": __name__})  # For pickle.
    return globals()[name]()


def test_none_escapes():
    assert {MatchableEmbedding, MatchReRanker, sktexton.Retriever} < set(CLASSES)


@parametrize_with_checks([checkable(c) for c in CLASSES])
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("value", ["nonsense", -2.5])
def test_a_bad_parameter_fails_in_fit_by_name(cls, value, samples):
    X = samples[0][:4] if issubclass(cls, ImageTransformer) else np.eye(4)
    if cls is MatchReRanker:
        X = MatchableEmbedding().fit_transform(samples[0][:4])
    for name in cls().get_params():
        if name in ("model", "device") and value == "nonsense":  # Only the hub or PyTorch can tell.
            continue
        estimator = cls(**{name: value})
        with pytest.raises(ValueError, match=rf"\b{name}\b"):
            estimator.fit(X, [0, 0, 1, 1])
