import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sktexton import KNNReRanker, MTHTransformer, Retriever, TextonEmbedding, plotting, retrieve
from sktexton.metrics import precision_at_r_scorer, recall_at_r_scorer

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _render_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.fixture(scope="module")
def pipeline(samples):
    return make_pipeline(MTHTransformer(), KNNReRanker(K=20)).fit(*samples)


def test_right_and_wrong_differ_by_more_than_colour(samples):
    images = samples[0]
    display = plotting.RetrievalDisplay(images[:1], [images[1:3]], relevant=[[True, False]]).plot()
    _, right, wrong = display.ax_[0]
    assert (right.get_title(), wrong.get_title()) == ("1 ✓", "2 ✗")
    assert right.spines["top"].get_linestyle() != wrong.spines["top"].get_linestyle()


def test_sheets_show_the_estimators_hits(samples, pipeline):
    images, labels = samples
    queries, y = images[[50, 170]], labels[[50, 170]]
    after = retrieve(pipeline, queries, 8, return_distance=False)
    before = pipeline[1].estimator_.kneighbors(pipeline[0].transform(queries), 8, False)
    assert (before != after).any()
    sheet = plotting.RetrievalDisplay.from_estimator(pipeline, images, queries, y)
    assert_array_equal(sheet.hits, images[after])
    assert_array_equal(sheet.relevant, labels[after] == y[:, None])
    both = plotting.ReRankingDisplay.from_estimator(pipeline, images, queries, y)
    assert_array_equal(both.hits[::2], images[before])
    assert_array_equal(both.relevant[1::2], sheet.relevant)
    with pytest.raises(ValueError, match="192 images"):
        plotting.RetrievalDisplay.from_estimator(pipeline, images[:5], queries)


def test_curves_and_bars_agree_with_the_scorers(pipeline):
    curves = plotting.ScopeDisplay.from_estimators({"$\\costs$": pipeline}, max_r=6)
    precision, recall = (axes.lines[0].get_ydata()[4] / 100 for axes in curves.ax_)
    assert precision == pytest.approx(precision_at_r_scorer(5)(pipeline, None))
    assert recall == pytest.approx(recall_at_r_scorer(5)(pipeline, None))
    _, axes = plt.subplots()
    bars = plotting.ClassPrecisionDisplay.from_estimator(pipeline, r=5, ax=axes)
    assert bars.ax_ is axes
    assert np.mean([bar.get_width() for bar in axes.patches]) == pytest.approx(100 * precision)


def test_heat_map(samples, pipeline):
    grid = {"estimator__k": [1, 100, 10000], "K": [1, 9]}
    search = GridSearchCV(KNNReRanker(Retriever()), grid, scoring=precision_at_r_scorer(5), cv=2)
    search.fit(pipeline[0].transform(samples[0]), samples[1])
    display = plotting.GridSearchDisplay.from_search(search)
    assert_allclose(display.scores, search.cv_results_["mean_test_score"].reshape(2, 3))
    with pytest.raises(ValueError, match="must match one"):
        plotting.GridSearchDisplay.from_search(search, x="gamma")


def test_stages(samples):
    image, mth = samples[0][50, :95], MTHTransformer(color_bins=3)
    display = plotting.DescriptorDisplay.from_image(image, mth)
    heights = [bar.get_height() for bar in display.ax_[4].patches]
    assert_array_equal(heights, mth.fit_transform([image])[0])
    assert display.textons.shape == (95, 96)


def test_without_matplotlib_the_error_names_the_extra(samples, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"sktexton\[plot\]"):
        plotting.DescriptorDisplay.from_image(samples[0][0])


def test_a_match_is_drawn_with_its_points(samples):
    display = plotting.MatchDisplay.from_images(samples[0][33][10:, 10:], samples[0][33])
    assert len(display.ax_.collections[0].get_offsets()) == 2 * display.match.n_points
    assert (
        plotting.MatchDisplay.from_images(samples[0][33], samples[0][70]).ax_.get_title()
        == "No match"
    )


def test_the_embeddings_stages_lie_where_the_image_does(samples):
    image = np.full((106, 160, 3), (200, 40, 90), np.uint8)
    image[:, 80:] = 255 * (np.arange(80) // 3 % 2)[:, None]
    embedding = TextonEmbedding(8).fit(samples[0][::20])
    display = plotting.EmbeddingDisplay.from_estimator(embedding, image)
    assert_allclose(255 * display.working_copy[50, 20], (200, 40, 90), atol=1)
    plain, striped = display.textons[:, :15], display.textons[:, -15:]
    assert set(plain.ravel()).isdisjoint(striped.ravel())
    assert_array_equal(display.vector, embedding.transform([image])[0])
    with pytest.raises(TypeError, match="must be a TextonEmbedding"):
        plotting.EmbeddingDisplay.from_estimator(MTHTransformer(), image)


def test_a_texton_is_shown_by_a_window_of_the_images_or_else_left_white():
    examples = plotting.TextonDisplay.from_images([np.full((64, 64, 3), 51, np.uint8)]).examples
    assert set(examples.round(3).ravel()) == {0.2, 1}
