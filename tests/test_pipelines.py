import pickle

import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sktexton import KNNReRanker, MTCDTransformer, Retriever, make_retrieval_pipeline, retrieve
from sktexton.metrics import precision_at_r_scorer
from sktexton.pipelines import WITHOUT_DOWNLOAD


@pytest.mark.parametrize("method", WITHOUT_DOWNLOAD)
def test_each_method_is_far_above_chance(samples, method):
    pipeline = make_retrieval_pipeline(method).fit(*samples)
    assert precision_at_r_scorer(5)(pipeline, None) > 0.45


def test_a_grid_search_retrieves_and_pickles(samples):
    images, labels = samples
    pipeline = Pipeline([("mtcd", MTCDTransformer()), ("rank", KNNReRanker(Retriever()))])
    grid = {"rank__estimator__k": [1, 100], "rank__K": [1, 7]}
    search = GridSearchCV(pipeline, grid, scoring=precision_at_r_scorer(5), cv=3)
    with pytest.raises(NotFittedError):
        retrieve(search, images[:1])
    search.fit(images, labels)
    assert len(set(search.cv_results_["mean_test_score"])) == 4
    restored = pickle.loads(pickle.dumps(search))
    assert_array_equal(retrieve(restored, images[:3], 5), retrieve(search, images[:3], 5))


def test_an_unknown_method():
    with pytest.raises(ValueError, match="method must be one of"):
        make_retrieval_pipeline("sift")
