"""Extraction and a grid search on two real worker processes, one of which is killed."""

import os
import signal
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from sktexton import TextonEmbedding, make_retrieval_pipeline
from sktexton.metrics import precision_at_r_scorer

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")


class WatchedPath:
    """A path that notes which process opens it, and can kill the first worker that does."""

    def __init__(self, path, is_fatal):
        self.path, self.is_fatal, self.owner = path, is_fatal, os.getpid()

    def __fspath__(self):
        if os.getpid() != self.owner:
            (self.path.parent / f"{os.getpid()}.worked").touch()
            mark = self.path.parent / "killed"
            if self.is_fatal and not mark.exists():
                mark.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return str(self.path)


class CountedEmbedding(TextonEmbedding):
    def __setstate__(self, state):
        with Path(state["log"]).open("a") as log:
            log.write(".")
        super().__setstate__(state)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(params=[False, True], ids=["healthy", "one killed"])
def paths(request, client, samples, tmp_path):
    client.wait_for_workers(2)
    for i, image in enumerate(samples[0]):
        Image.fromarray(image).save(tmp_path / f"{i}.bmp")
    yield [WatchedPath(tmp_path / f"{i}.bmp", request.param and i == 150) for i in range(192)]
    assert (tmp_path / "killed").exists() == request.param
    assert len(list(tmp_path.glob("*.worked"))) >= 2


def test_extraction(paths, tmp_path):
    embedding = CountedEmbedding().fit(paths[::8])
    embedding.log = tmp_path / "models received"
    expected = embedding.transform(paths * 8)
    with parallel_config(backend="dask"):
        assert_array_equal(embedding.transform(paths * 8), expected)
    assert 2 <= len(embedding.log.read_text()) <= 20  # Not once for each 64 images.


def test_grid_search(paths, samples):
    # Plain lists, since joblib leaves an array with one worker alone, and it would die with it.
    labels = samples[1].tolist()
    folds = [(a.tolist(), b.tolist()) for a, b in StratifiedKFold(3).split(paths, labels)]
    pipeline, grid = make_retrieval_pipeline("mth"), {"rank__k": [1, 10, 100]}
    search = GridSearchCV(pipeline, grid, scoring=precision_at_r_scorer(5), cv=folds)
    expected = search.fit(paths, labels).cv_results_["mean_test_score"]
    with parallel_config(backend="dask"):
        assert_array_equal(search.fit(paths, labels).cv_results_["mean_test_score"], expected)
