import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import data

from sktexton import TextonEmbedding, make_retrieval_pipeline, retrieve
from sktexton.descriptors import _base, embedding


def test_vectors_are_short_of_unit_length_and_blind_to_labels(samples):
    images, labels = samples[0][::8], samples[1][::8]
    vectors = TextonEmbedding().fit_transform(images, labels)
    assert vectors.shape == (24, 24)
    assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)
    fitted = TextonEmbedding().fit(images)
    assert_array_equal(fitted.transform(images), vectors)
    assert_array_equal(fitted.transform(images[5:6]), vectors[5:6])
    assert np.sum(fitted.transform(images[:, :, ::-1]) * vectors, axis=1).min() > 0.98
    assert not np.allclose(TextonEmbedding(random_state=1).fit_transform(images), vectors)


@pytest.mark.parametrize("n_stored", [1, 2, 5, 8])
@pytest.mark.parametrize("refine", [None, "graph"])
def test_a_cropped_half_size_copy_finds_its_original(n_stored, refine):
    names = ["astronaut", "cat", "coffee", "brick", "grass", "gravel", "coins", "rocket"]
    images = [Image.fromarray(getattr(data, name)()) for name in names[:n_stored]]
    copies = [i.crop((30, 20, i.width - 50, i.height - 40)).reduce(2) for i in images]
    pipeline = make_retrieval_pipeline(refine=refine).fit(images)
    assert retrieve(pipeline, copies, 1)[1].ravel().tolist() == list(range(n_stored))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "images",
    [
        [np.zeros((40, 40))],
        [np.full((40, 40), level) for level in (0, 0.5, 1)],
        [data.brick()] * 60,
        [data.brick(), np.ones((4, 4)), np.ones((4, 9000)), np.ones((9000, 4))],
    ],
    ids=["black", "flat", "identical", "thin"],
)
def test_degenerate_collections_give_unit_vectors(images):
    vectors = TextonEmbedding().fit(images).transform([*images, data.cat()])
    assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)


def test_fit_reads_a_bounded_sample(samples, monkeypatch):
    read, open_rgb = set(), _base.open_rgb

    def spy(source, n_pixels, min_side, position):
        read.add(position)
        return open_rgb(source, n_pixels, min_side, position)

    monkeypatch.setattr(_base, "open_rgb", spy)
    monkeypatch.setattr(embedding, "PROJECTION_IMAGES", 10)
    TextonEmbedding().fit(samples[0])
    assert len(read) == 10


def test_plain_swatches_rank_by_colour(rng):
    colors = np.repeat(rng.integers(20, 235, (10, 3)), 2, axis=0) + rng.integers(-9, 9, (20, 3))
    swatches = [np.full((32, 32, 3), color, np.uint8) for color in colors]
    nearest = retrieve(make_retrieval_pipeline().fit(swatches), None, 1)[1].ravel()
    assert np.mean(nearest == np.arange(20) ^ 1) >= 0.8
