"""scikit-learn's own checks, on every estimator that any part of the package exports."""

import pickle
from importlib import import_module
from inspect import isabstract
from pkgutil import iter_modules

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.utils import InputTags
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted, validate_data

import sktexton
from sktexton import ImageTransformer
from sktexton.matching import MatchableEmbedding, MatchReRanker
from sktexton.matching.estimators import Embedded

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


# The rest runs each estimator as scikit-learn's users do, on images or on their vectors.


class Roughness(ImageTransformer):
    """A user's descriptor, as the manual writes one."""

    def __init__(self, radius=1):
        self.radius = radius

    def describe(self, rgb):
        return abs(rgb.astype(float) - np.roll(rgb, self.radius, axis=1)).mean(axis=(0, 1))

    def feature_names(self):
        return ["red", "green", "blue"]


class CentredRoughness(Roughness):
    """A user's descriptor that overrides both steps."""

    def fit(self, X, y=None):
        super().fit(X)
        self.mean_ = np.asarray(super().transform(X)).mean(axis=0)
        return self

    def transform(self, X):
        return np.asarray(super().transform(X)) - self.mean_


ESTIMATORS = [*CLASSES, Roughness, CentredRoughness]
TRANSFORMERS = [c for c in ESTIMATORS if hasattr(c, "transform")]


@pytest.fixture(scope="module")
def frame(samples, tmp_path_factory):
    """Shuffled rows, whose index is a permutation of floats that could pass for positions."""
    folder, rng = tmp_path_factory.mktemp("frame"), np.random.default_rng(0)
    rows = [16 * label + i for label in (0, 4, 9) for i in range(6)]
    table = pd.DataFrame({"path": [str(folder / f"{i}.png") for i in rows], "y": samples[1][rows]})
    for row, path in zip(rows, table["path"], strict=True):
        Image.fromarray(samples[0][row]).save(path)
    table[list("rgb")] = samples[0][rows].mean(axis=(1, 2))
    return table.set_axis(np.arange(len(rows), dtype=float)).iloc[rng.permutation(len(rows))]


def columns_for(cls):
    return "path" if issubclass(cls, ImageTransformer | MatchReRanker) else list("rgb")


def pipeline_around(cls):
    if cls in (MatchableEmbedding, MatchReRanker):
        return sktexton.make_retrieval_pipeline(refine="match")
    if cls in TRANSFORMERS:
        return make_pipeline(cls(), sktexton.Retriever(metric="euclidean"))
    return make_pipeline(StandardScaler(), cls())


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("cls", TRANSFORMERS)
def test_rows_keep_their_place_in_a_frame(cls, output, frame):
    columns = columns_for(cls)
    expected = np.asarray(cls().fit_transform(frame[columns].to_numpy()))
    colors = frame[list("rgb")].to_numpy()
    X = frame if output == "pandas" else pl.DataFrame(frame.to_dict("list"))
    # PCA gives other names. With polars, scikit-learn 1.7 cannot join two columns of one name.
    other = make_pipeline("passthrough" if columns != "path" else Roughness(), PCA(1))
    union = make_union(cls(), other)
    by_column = make_column_transformer((cls(), columns), ("passthrough", list("rgb")))
    for estimator, given in [(cls(), X[columns]), (union, X[columns]), (by_column, X)]:
        estimator.set_output(transform=output)
        for table in estimator.fit_transform(given), clone(estimator).fit(given).transform(given):
            assert_allclose(np.asarray(table)[:, : expected.shape[1]], expected, atol=1e-6)
            if cls is not MatchableEmbedding:  # Its output carries images, which no frame could.
                assert type(table) is type(X)
                assert output == "polars" or table.index.equals(frame.index)
    assert_allclose(np.asarray(table)[:, -3:], colors)


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("cls", ESTIMATORS)
def test_a_fold_of_a_frame_scores_as_its_arrays_do(cls, output, frame):
    X, y = frame[columns_for(cls)], frame["y"]
    options = {"cv": 2, "error_score": "raise"}
    expected = cross_val_score(pipeline_around(cls), X.to_numpy(), y.to_numpy(), **options)
    pipeline = pipeline_around(cls).set_output(transform=output)
    assert_allclose(cross_val_score(pipeline, X, y, **options), expected)


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_a_fitted_pipeline_survives_pickle_and_skops(cls, frame):
    X = frame[columns_for(cls)]
    pipeline = pipeline_around(cls).fit(X.iloc[3:], frame["y"].iloc[3:])
    saved = skops.io.dumps(pipeline)
    trusted = skops.io.get_untrusted_types(data=saved)
    for loaded in pickle.loads(pickle.dumps(pipeline)), skops.io.loads(saved, trusted=trusted):
        assert_allclose(
            sktexton.retrieve(loaded, X.iloc[:3]), sktexton.retrieve(pipeline, X.iloc[:3])
        )


def test_a_subclass_may_take_its_column_from_a_frame(frame):
    class OfPath(Roughness):
        def fit(self, X, y=None):
            return super().fit(X["path"])

        def transform(self, X):
            return super().transform(X["path"])

    assert_allclose(OfPath().fit_transform(frame), Roughness().fit_transform(frame["path"]))


def test_a_subclass_with_its_own_init_keeps_the_shared_parameters(frame):
    tuned = clone(Roughness(2, n_jobs=2).set_params(n_pixels=400))
    assert tuned.get_params() == {"radius": 2, "n_pixels": 400, "n_jobs": 2, "verbose": False}
    assert repr(tuned) == "Roughness(n_jobs=2, n_pixels=400, radius=2)"
    assert tuned.fit(frame["path"]).n_pixels_ == 400
    assert "n_pixels" not in sktexton.PretrainedEmbedding().get_params()  # Its class fixes that.
