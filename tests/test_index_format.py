"""Indexes that format 1 wrote must open whole. golden/ holds one of each method."""

import io
import lzma
import multiprocessing
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import data

import sktexton
from sktexton import ImageIndex, ImageTransformer, TextonEmbedding, make_retrieval_pipeline
from sktexton.descriptors.embedding import encode
from sktexton.images import open_picture
from sktexton.index import IndexFileError, PartialIndexWarning, _connection, _update
from sktexton.index._errors import ReadOnlyError
from sktexton.index._recipes import Recipe
from sktexton.matching import Features, features_of
from sktexton.matching.geometry import find_match

pytestmark = pytest.mark.filterwarnings("ignore:These are the vectors of an earlier")

TILES = {f"{i // 16}/{i}.png": i for i in (0, 1, 64, 65, 80, 81)}
PAPERS = ["mth", "mtcd", "tcm", "tfiif"]


@pytest.fixture
def golden(tmp_path, samples):
    """Lay out a golden index with its files, and return it with the vectors that it holds."""

    def lay_out(method, folder=tmp_path / "old"):
        folder.mkdir()
        packed = Path(__file__).parent / f"golden/format-1-{method}.db.xz"
        (folder / ".sktexton.db").write_bytes(lzma.decompress(packed.read_bytes()))
        with closing(sqlite3.connect(folder / ".sktexton.db")) as db, db:
            for name, i in TILES.items():
                (folder / name).parent.mkdir(exist_ok=True)
                Image.fromarray(samples[0][i]).save(folder / name)
                status = (folder / name).stat()
                row = status.st_size, status.st_mtime_ns, name.encode()
                db.execute("UPDATE images SET size = ?, mtime_ns = ? WHERE path = ?", row)
            rows = db.execute("SELECT vector FROM images WHERE vector NOT NULL ORDER BY path")
            return ImageIndex(folder), np.array([np.frombuffer(v, "<f4") for (v,) in rows])

    return lay_out


@pytest.fixture
def read_only(monkeypatch):
    def refuse(*args, **kwargs):
        raise ReadOnlyError

    monkeypatch.setattr(_connection.Store, "claim", refuse)


@pytest.mark.parametrize("method", PAPERS)
def test_the_papers_vectors_carry_over_unchanged(golden, method, monkeypatch, samples):
    index, old = golden(method)
    assert index.search([samples[0][64]])[0].distance == pytest.approx(0, abs=1e-6)
    with monkeypatch.context() as patch:
        patch.delattr(Recipe, "describe")
        assert index.update().unchanged == 6
        (index.folder / "5/81.png").rename(index.folder / "5/82.png")
        index.update()
    assert_array_equal(index.vectors()[1], old)

    Image.fromarray(samples[0][170]).save(index.folder / "new.png")
    index.update()
    names, vectors = index.vectors()
    expected = make_retrieval_pipeline(method)[0].fit_transform([index.folder / n for n in names])
    assert_allclose(vectors, expected, rtol=1e-6)


@pytest.mark.parametrize("first_use", ["search", "update"])
def test_embedding_rows_are_described_again_and_not_counted_as_added(golden, samples, first_use):
    index, old = golden("embedding")
    assert_array_equal(index.vectors()[1], old)
    Image.fromarray(samples[0][170]).save(index.folder / "new.png")
    if first_use == "search":
        hits = index.search([samples[0][64]])
        assert (hits[0].id, len(hits), index.vectors()[1].shape) == ("4/64.png", 6, (6, 256))
    report = index.update()
    assert (report.added, report.changed, report.removed, report.unchanged) == (1, 0, 0, 6)


def test_old_vectors_stay_while_their_files_are_out_of_reach(golden, samples, tmp_path):
    index, old = golden("embedding")
    for name in "045":
        shutil.move(index.folder / name, tmp_path / name)
    with pytest.raises(IndexFileError, match="run `sktexton index"):
        index.search([samples[0][64]])
    shutil.move(tmp_path / "4", index.folder / "4")
    assert index.update().missing == 4
    with pytest.warns(PartialIndexWarning, match="4 out of reach"):
        assert len(index.search([samples[0][64]])) == 2
    assert_array_equal(index.vectors()[1], old)
    assert index.update(prune=True).removed == 4
    assert index.vectors()[1].shape == (2, 256)


@pytest.mark.parametrize("method", ["embedding", "tfiif"])
def test_without_the_right_to_write(golden, samples, method, read_only):
    index, old = golden(method)
    before = index.index_file.read_bytes()
    assert_array_equal(index.vectors()[1], old)
    if method == "embedding":
        with pytest.raises(IndexFileError, match="Run `sktexton index"):
            index.search([samples[0][64]])
    else:
        assert index.search([samples[0][64]])[0].id == "4/64.png"
    assert index.index_file.read_bytes() == before


class Trap:
    def __reduce__(self):
        return pytest.fail, ("A pickle in the index was run.",)


@pytest.mark.parametrize(
    "iif", [np.array([Trap()]), np.ones(3), None], ids=["pickle", "shape", "row"]
)
def test_a_damaged_old_index_is_left_untouched(golden, iif):
    index, state = golden("tfiif")[0], io.BytesIO()
    np.savez(state, n_pixels_=9216, iif_=iif)
    with closing(sqlite3.connect(index.index_file)) as db, db:
        if iif is None:
            db.execute("UPDATE images SET crc = 0 WHERE rowid = 3")
        else:
            db.execute("UPDATE models SET state = ?", [state.getvalue()])
    before = index.index_file.read_bytes()
    with pytest.raises(IndexFileError, match="damaged"):
        index.update()
    assert index.index_file.read_bytes() == before


def migrate_and_die(folder, fuse):
    """Die, as if killed, just before so many SQL statements have run."""
    connect, n_left = sqlite3.connect, [fuse]

    def count(statement):
        n_left[0] -= 1
        if not n_left[0]:
            os._exit(9)

    def watched(*args, **kwargs):
        db = connect(*args, **kwargs)
        db.execute("PRAGMA cache_size = 1")
        db.set_trace_callback(count)
        return db

    sqlite3.connect = watched
    _update.COMMIT_SECONDS, _update.COMMIT_SHARE = 0, 1e9
    ImageIndex(folder, n_jobs=1).update()


@pytest.mark.skipif(os.name != "posix", reason="a new interpreter for each kill would be slow")
@pytest.mark.parametrize("method", ["embedding", "tfiif"])
def test_a_migration_that_is_killed_at_random_points_loses_nothing(golden, tmp_path, method, rng):
    whole = golden(method)[0]
    whole.update()
    context, n_killed = multiprocessing.get_context("forkserver"), 0
    context.set_forkserver_preload(["sktexton.index", "pytest"])
    for fuse in rng.choice(np.arange(1, 260 if method == "embedding" else 110), 6, replace=False):
        index, old = golden(method, tmp_path / str(fuse))
        child = context.Process(target=migrate_and_die, args=(index.folder, fuse))
        child.start(), child.join()
        n_killed += child.exitcode == 9
        names, vectors = index.vectors()
        assert names.tolist() == list(TILES)
        assert_allclose(
            vectors, old if vectors.shape == old.shape else whole.vectors()[1], atol=1e-5
        )
        assert index.update().added == 0
        assert_allclose(index.vectors()[1], whole.vectors()[1], atol=1e-5)
    assert n_killed >= 4


EXPORTS = [getattr(sktexton, name) for name in sktexton.__all__]
DESCRIPTORS = [c for c in EXPORTS if isinstance(c, type) and ImageTransformer in c.__mro__[1:]]


@pytest.mark.parametrize("cls", DESCRIPTORS)
def test_no_descriptors_values_have_changed(cls):
    """The second image is resampled. A failure means that stored vectors no longer fit."""
    stored = np.load(Path(__file__).parent / "golden/descriptors.npz")[cls.__name__]
    images = [data.astronaut()[:96, 200:329], data.coffee()]
    if cls is TextonEmbedding:  # Other processors round a few of its codes the other way.
        assert_allclose(np.sum(cls(adapt=False).transform(images) * stored, axis=1), 1, atol=1e-3)
    else:
        assert_allclose(cls(n_pixels=96 * 129).fit_transform(images), stored, rtol=1e-9)


def test_what_format_2_stores_of_an_image_has_not_changed(samples):
    """A failure here means that stored indexes no longer fit their queries."""
    stored = np.load(Path(__file__).parent / "golden/format-2-image.npz")
    with open_picture(samples[0][70]) as picture:
        assert abs(encode(picture) - stored["description"].astype(int)).mean() < 0.05
        query = features_of(picture)
    found = find_match(query, Features.from_bytes(stored["keypoints"].tobytes()))
    assert found.n_sure > 0.6 * len(query.points)
    assert_allclose(found.matrix, np.eye(3), atol=0.1)
