import io
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from sktexton import ImageIndex, Retriever, make_retrieval_pipeline
from sktexton.index import IndexBusyError, IndexFileError, _reading, _store, _update
from sktexton.metrics import precision_at_r_scorer
from sktexton.pipelines import METHODS

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links, signals or raw names")


def counts(report):
    return report.added, report.changed, report.removed, report.unchanged


def reasons(report):
    return {item.path.name: item.reason for item in report.skipped}


def sql(file, statement, *values):
    with closing(sqlite3.connect(file)) as db, db:
        return db.execute(statement, values).fetchall()


@pytest.fixture
def index(folder):
    index = ImageIndex(folder, method="tfiif")
    index.update()
    return ImageIndex(folder)


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that get decoded from now on."""
    names, open_rgb = [], _reading.open_rgb

    def spy(path, *args):
        names.append(path.name)
        return open_rgb(path, *args)

    monkeypatch.setattr(_reading, "open_rgb", spy)
    return names


@pytest.mark.parametrize("method", METHODS)
def test_the_index_holds_the_pipelines_vectors(folder, method, decoded):
    index = ImageIndex(folder, method=method)
    assert counts(index.update()) == (24, 0, 0, 0)
    assert len(decoded) == 24
    names, vectors = ImageIndex(folder).vectors()
    expected = make_retrieval_pipeline(method)[0].fit_transform([folder / name for name in names])
    assert_allclose(vectors, expected, rtol=1e-6)
    assert index.search([folder / "0/0.png"], 1)[0].path.parent.name == "0"


def test_an_update_reads_only_what_is_new(index, folder, decoded):
    shutil.copy(folder / "0/0.png", folder / "new.png")
    shutil.copy(folder / "0/0.png", folder / "1/4.png")
    (folder / "2/8.png").unlink()
    assert counts(index.update()) == (1, 1, 1, 22)
    assert sorted(decoded) == ["4.png", "new.png"]
    assert counts(index.update()) == (0, 0, 0, 24)
    assert len(decoded) == 2
    copies = index.search([folder / "1/../0/0.png"], 2)
    assert [(hit.path.name, hit.distance) for hit in copies] == [("4.png", 0), ("new.png", 0)]


def test_the_folder_can_move_and_is_not_written_to(index, folder):
    before = {path: path.read_bytes() for path in folder.glob("*/*")}
    moved = folder.rename(folder.with_name("moved?#%"))
    assert counts(ImageIndex(moved).update()) == (0, 0, 0, 24)
    assert ImageIndex(moved).search([moved / "0/0.png"])[0].path.exists()
    moved.rename(folder)
    assert {path: path.read_bytes() for path in folder.glob("*/*")} == before
    assert [path.name for path in folder.glob(".*")] == [".sktexton.db"]


def test_the_method_is_remembered_and_can_change(tmp_path, folder):
    empty, file = tmp_path / "empty", tmp_path / "elsewhere.db"
    empty.mkdir()
    assert counts(ImageIndex(empty, file, method="tcm").update()) == (0, 0, 0, 0)
    with pytest.raises(IndexFileError, match="holds no images"):
        ImageIndex(empty, file).vectors()
    for method, length in [(None, 13), ("mth", 82), (None, 82)]:
        ImageIndex(folder, file, method=method).update()
        assert ImageIndex(folder, file).vectors()[1].shape == (24, length)


def test_a_grown_index_scores_like_one_built_at_once(tmp_path, samples):
    grown = ImageIndex(tmp_path)
    for i, image in enumerate(samples[0]):
        Image.fromarray(image).save(tmp_path / f"{i:03}.png")
        if i + 1 in (1, 5, 30, 175, 192):
            grown.update()
    at_once = ImageIndex(tmp_path, tmp_path / "other.db")
    at_once.update()
    retrievers = [
        Retriever(metric="cosine").fit(i.vectors()[1], samples[1]) for i in (grown, at_once)
    ]
    scores = [precision_at_r_scorer(5)(retriever, None) for retriever in retrievers]
    assert scores[0] > scores[1] - 0.03
    assert sql(grown.index_file, "SELECT count(DISTINCT model) FROM images") == [(1,)]


def test_bad_files_are_reported_each_time_and_read_once(index, folder, decoded):
    whole = (folder / "0/0.png").read_bytes()
    (folder / "0/0.png").write_bytes(whole[:2000])
    (folder / "empty.jpg").touch()
    (folder / "._hidden.jpg").touch()
    (folder / "notes.txt").touch()
    Image.new("RGB", (1, 1)).save(folder / "dot.gif")
    first, second = index.update(), index.update()
    assert counts(first) == (0, 0, 1, 23)
    assert reasons(first) == reasons(second)
    expected = {"0.png": "truncated", "dot.gif": "too small", "empty.jpg": "empty"}
    assert reasons(first).keys() == expected.keys()
    assert all(cause in reasons(first)[name] for name, cause in expected.items())
    assert decoded.count("0.png") == 1
    (folder / "0/0.png").write_bytes(whole)
    (folder / "empty.jpg").unlink()
    assert list(reasons(index.update())) == ["dot.gif"]
    assert len(index.vectors()[0]) == 24


def test_heic_names_its_extra_and_works_once_it_is_there(index, folder, monkeypatch):
    Image.new("RGB", (64, 64)).save(folder / "phone.HEIC")
    with monkeypatch.context() as without:
        without.delitem(Image.OPEN, "HEIF")
        without.setattr(Image, "ID", [name for name in Image.ID if name != "HEIF"])
        assert "sktexton[heic]" in reasons(index.update())["phone.HEIC"]
    assert counts(index.update()) == (1, 0, 0, 24)


@posix_only
def test_links_pipes_and_raw_names(index, folder):
    (folder / "0/loop").symlink_to(folder)
    (folder / "-alias").symlink_to(folder / "1")
    (folder / "dangling.png").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.png")
    (folder / "link.png").symlink_to(folder / "0/0.png")
    raw = folder / os.fsdecode(b"caf\xe9.png")
    shutil.copy(folder / "0/0.png", raw)
    assert counts(index.update()) == (2, 0, 0, 24)
    hits = index.search([folder / "0/0.png"], 23)
    assert hits[0].path == raw
    assert len(hits) == 23
    assert "link.png" not in [hit.path.name for hit in hits]


def test_a_file_that_vanishes_midway(folder, monkeypatch):
    open_rgb = _reading.open_rgb

    def vanish(path, *args):
        (folder / "0/0.png").unlink(missing_ok=True) if path.name == "0.png" else None
        return open_rgb(path, *args)

    monkeypatch.setattr(_reading, "open_rgb", vanish)
    report = ImageIndex(folder, method="mth").update()
    assert (report.added, report.skipped) == (23, [])


def test_an_unreadable_subfolder_is_not_a_deletion(index, folder, monkeypatch):
    scandir = os.scandir

    def refuse(path):
        if os.path.normpath(path) == str(folder / "0"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    for i in range(30):  # Enough to call for a new model.
        shutil.copy(folder / "1/4.png", folder / f"{i}.png")
    monkeypatch.setattr(os, "scandir", refuse)
    report = index.update()
    assert counts(report) == (30, 0, 0, 24)
    assert reasons(report)["0"].startswith("permission denied; its images stay indexed")
    with pytest.raises(IndexFileError, match="Cannot change the method"):
        ImageIndex(folder, method="mth").update()


KILLED_RUN = """
import os, signal, sys
from sktexton import ImageIndex
from sktexton.index import _store, _update

_update.BATCH_SIZE, commit, n_commits = 5, _store.Store.commit, 0

def die_within_the_third(store):
    global n_commits
    n_commits += 1
    if n_commits == 3:
        store.db.execute("PRAGMA cache_size = 1")  # Spills half-done work into the file.
        store.db.execute("UPDATE images SET vector = zeroblob(99999)")
        os.kill(os.getpid(), signal.SIGKILL)
    commit(store)

_store.Store.commit = die_within_the_third
ImageIndex(sys.argv[1], method="mth").update()
"""


@posix_only
@pytest.mark.parametrize("is_replacing", [False, True])
def test_a_killed_update_goes_on_from_its_last_batch(folder, decoded, is_replacing):
    index = ImageIndex(folder)
    if is_replacing:
        ImageIndex(folder, method="tcm").update()
    assert subprocess.run([sys.executable, "-c", KILLED_RUN, folder]).returncode == -9
    assert (folder / ".sktexton.db-journal").exists()
    assert index.vectors()[1].shape == ((24, 13) if is_replacing else (10, 82))
    decoded.clear()
    index.update()
    assert len(decoded) == 14
    assert index.vectors()[1].shape == (24, 82)


def test_a_full_disk_keeps_the_finished_batches(folder, monkeypatch):
    commit = _store.Store.commit

    def commit_then_fill_up(store):
        commit(store)
        store.db.execute("PRAGMA max_page_count = 1")  # SQLite takes this as "no more".

    index = ImageIndex(folder, method="tfiif")
    with monkeypatch.context() as patch:
        patch.setattr(_update, "BATCH_SIZE", 5)
        patch.setattr(_store.Store, "commit", commit_then_fill_up)
        with pytest.raises(IndexFileError, match="disk is full"):
            index.update()
    n_kept = len(index.vectors()[0])
    assert 5 <= n_kept < 24
    assert counts(index.update()) == (24 - n_kept, 0, 0, n_kept)


def test_readers_and_a_second_writer_during_an_update(index, folder, monkeypatch):
    before, put, n_checks = index.vectors()[1], _store.Store.put, []

    def put_and_look(store, *args):
        put(store, *args)
        assert_array_equal(index.vectors()[1], before)
        with pytest.raises(IndexBusyError, match="Another process"):
            index.update()
        n_checks.append(1)

    monkeypatch.setattr(_update, "BATCH_SIZE", 12)
    monkeypatch.setattr(_store.Store, "put", put_and_look)
    ImageIndex(folder, method="mth").update()
    assert len(n_checks) == 2
    assert index.vectors()[1].shape == (24, 82)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("A pickle in the index was run.",)


def plant_state(file, **arrays):
    state = io.BytesIO()
    np.savez(state, n_pixels_=9216, **arrays)
    sql(file, "UPDATE models SET state = ?", state.getvalue())


DAMAGE = {
    "text": lambda file: file.write_text("not a database, just some notes"),
    "one byte": lambda file: file.write_text("x"),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:40000]),
    "other program": lambda file: sql(file, "PRAGMA application_id = 7"),
    "view": lambda file: sql(file, "CREATE VIEW v AS SELECT 1"),
    "vector": lambda file: sql(file, "UPDATE images SET vector = zeroblob(1968) WHERE rowid = 3"),
    "pickle": lambda file: plant_state(file, iif_=np.array([Trap()])),
    "shape": lambda file: plant_state(file, iif_=np.ones(3)),
    "newer": lambda file: sql(file, "PRAGMA user_version = 2"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_or_newer_file_is_named_and_left_untouched(index, folder, kind):
    DAMAGE[kind](index.index_file)
    before = index.index_file.read_bytes()
    (folder / "0/0.png").unlink()
    message = r"\.sktexton\.db.*" + ("newer format 2" if kind == "newer" else "damaged")
    for use in (index.update, index.vectors):
        with pytest.raises(IndexFileError, match=message):
            use()
    assert index.index_file.read_bytes() == before


def test_a_strangers_paths_cannot_lead_out_of_the_folder(index, folder):
    with _store.open_store(index.index_file, write=True) as store:
        model = store.models()[0].id
        store.put(model, [next(store.entries(model))._replace(path="../private.png")])
        store.commit()
    with pytest.raises(IndexFileError, match="out of the folder"):
        index.search([folder / "0/0.png"], 99)


def test_the_index_is_never_a_picture(folder):
    with pytest.raises(ValueError, match="an image's name"):
        ImageIndex(folder, folder / "0/0.png")


def test_a_crowd_of_icons_does_not_shrink_the_pictures(folder):
    for i in range(30):
        Image.new("RGB", (2, 2)).save(folder / f"icon{i}.gif")
    index = ImageIndex(folder, method="mth")
    index.update()
    assert {hit.path.parent.name for hit in index.search([folder / "0/0.png"], 3)} == {"0"}


def test_a_date_centuries_away(index, folder):
    os.utime(folder / "0/0.png", (10**10, 10**10))
    assert counts(index.update()) == (0, 1, 0, 23)


@posix_only
def test_an_unplugged_drive_is_not_a_deletion(index, folder, tmp_path):
    (folder / "0").rename(tmp_path / "drive")
    (folder / "0").symlink_to(tmp_path / "drive")
    (tmp_path / "drive").rename(tmp_path / "unplugged")
    report = index.update()
    assert counts(report) == (0, 0, 0, 24)
    assert "leads nowhere" in reasons(report)["0"]
    (folder / "0").unlink()
    assert counts(index.update()) == (0, 0, 4, 20)
