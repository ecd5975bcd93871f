import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

from sktexton import KNNReRanker, Retriever, retrieve
from sktexton.metrics import precision_at_r_scorer

LINE = np.arange(1.0, 9)[:, None]


@pytest.mark.parametrize("inner", [None, NearestNeighbors(n_neighbors=8)])
def test_the_vote_by_hand(inner):
    """Among six hits, b and a tie on two votes and b is nearer. The last two hits stay."""
    ranker = KNNReRanker(inner, K=6).fit(LINE, list("cbaabdaa"))
    distances, indices = ranker.kneighbors([[0]])
    assert indices.tolist() == [[1, 4, 2, 3, 0, 5, 6, 7]]
    assert_array_equal(distances, ranker.estimator_.kneighbors([[0]])[0][0][indices])
    assert ranker.kneighbors([[0]], 2)[1].tolist() == [[1, 4]]
    assert ranker.predict([[0]]).tolist() == ["b"]


def test_the_vote_against_plain_python(rng):
    X, y = rng.random((1100, 3)), rng.integers(6, size=1100)
    first = Retriever(15).fit(X).kneighbors(return_distance=False)
    for before, after in zip(
        first, KNNReRanker(K=15).fit(X, y).kneighbors(None, 15)[1], strict=True
    ):
        votes = list(y[before])
        assert list(after) == sorted(before, key=lambda i: (-votes.count(y[i]), votes.index(y[i])))


def test_the_vote_needs_labels():
    with pytest.raises(ValueError, match=r"KNNReRanker.*requires y"):
        KNNReRanker().fit(LINE)


@pytest.mark.parametrize(
    "estimator",
    [
        Retriever(),
        KNNReRanker(),
        KNNReRanker(NearestNeighbors()),
        make_pipeline(StandardScaler(), KNNReRanker(K=15)),
        GridSearchCV(KNNReRanker(), {"K": [20]}, cv=2),
    ],
    ids=repr,
)
def test_leave_one_out_scores_chance_on_noise(rng, estimator):
    X, y = rng.random((3000, 16)), rng.permutation(3000) % 20
    assert precision_at_r_scorer(5)(estimator.fit(X, y), None, y) == pytest.approx(0.05, abs=0.012)


@pytest.mark.parametrize("wrap", [lambda step: step, make_pipeline, make_union])
def test_leave_one_out_refuses_a_step_that_saw_the_labels(rng, wrap):
    X, y = rng.random((30, 5)), np.arange(30) % 3
    pipeline = make_pipeline(wrap(LinearDiscriminantAnalysis()), Retriever()).fit(X, y)
    assert retrieve(pipeline, X, 2, return_distance=False).shape == (30, 2)
    with pytest.raises(ValueError, match="cross-validation"):
        retrieve(pipeline)
