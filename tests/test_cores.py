"""Whole jobs use all the cores, give what one core gives, and show their progress."""

import multiprocessing
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from sktexton import ImageIndex, NeighborProjection, make_retrieval_pipeline, near_duplicate_groups
from sktexton._progress import Progress
from sktexton.cli import batch
from sktexton.descriptors import projection
from sktexton.index import update
from sktexton.metrics import evaluate
from sktexton.processes import ProcessWorker
from tests.cli.test_cli import run


@pytest.fixture
def index(folder):
    (index := ImageIndex(folder)).update()
    return index


def test_a_fit_never_lets_blas_use_threads(rng, monkeypatch):
    """Their number changes the rounding. It shows only on large matrices, which would be slow."""
    seen, svd = set(), projection.randomized_svd

    def spy(*arguments, **options):
        seen.update(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")
        return svd(*arguments, **options)

    monkeypatch.setattr(projection, "randomized_svd", spy)
    with threadpool_limits(2):
        NeighborProjection(4).fit(rng.normal(size=(3000, 8)))
    assert seen == {1}


def test_an_index_does_not_depend_on_when_its_commits_fall(index, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("sktexton.index.vectors.ROUGH_IMAGES", 12)
    monkeypatch.setattr(update, "COMMIT_SECONDS", 1e9)  # After the first chunk, and after the last.
    monkeypatch.setattr(update, "CHUNK_SIZE", 2)
    (slow := ImageIndex(folder, tmp_path / "slow.db", n_jobs=1)).update()
    assert_array_equal(slow.vectors()[1], index.vectors()[1])


def test_tags_are_the_same_on_any_number_of_threads(index, folder):
    photos = sorted(folder.glob("*/*.png"))[::4]
    one, three = (ImageIndex(folder, n_jobs=n).tag(photos, "folder") for n in (1, 3))
    assert one == three
    assert [tag.guess for tag in one] == list("012345")


def test_processes_share_a_batch_in_order_and_may_be_killed(index, folder, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    files, others = sorted(map(str, folder.glob("*/*.png"))), set(multiprocessing.active_children())
    expected = [index.search([file], 3) for file in files]
    shared, n_calls, call = batch.Batch(tuple(files)), count(), ProcessWorker.call
    [process] = set(multiprocessing.active_children()) - others
    shared._processes[0].call(index, "status")  # Else this process would answer them all.

    def call_then_kill(*arguments, **options):
        if next(n_calls) == 3:
            process.kill()
            process.join()
        return call(*arguments, **options)

    monkeypatch.setattr(ProcessWorker, "call", call_then_kill)
    answers = list(shared.answers(index, lambda call, file: call("search", [file], 3), True))
    assert [(name, hits) for name, _, hits in answers] == list(zip(files, expected, strict=True))
    assert next(n_calls) == 4


def test_a_batch_says_once_that_its_answers_are_partial(index, folder, tmp_path):
    shutil.copytree(folder / "2", queries := tmp_path / "queries")
    (table := tmp_path / "table.csv").write_text("file,price\n1/4.png,5\n")
    run("index", folder, "--table", table)
    table.unlink()
    result = run("search", folder, queries, "--each", "--no-update")
    assert (result.stderr.count("partial"), len(result.stdout.splitlines())) == (1, 4)


@pytest.mark.parametrize("verbose", [False, True])
def test_long_jobs_show_progress_if_asked(folder, tmp_path, capsys, verbose):
    paths, index = sorted(folder.glob("*/*.png"))[:8], ImageIndex(folder, verbose=verbose)
    store = ImageIndex(None, tmp_path / "store.db", verbose=verbose)
    methods, labels = {"mth": make_retrieval_pipeline("mth")}, np.arange(8) // 4
    for job, titles in [
        (index.update, ["Indexing", "Fitting"]),
        (lambda: index.tag(paths[:2], "folder"), ["Tagging"]),
        (lambda: index.duplicates(similar=True), ["Reading keypoints", "Aligning"]),
        (index.groups, ["Grouping"]),
        (lambda: store.add(paths, list(map(str, paths))), ["Adding"]),
        (lambda: near_duplicate_groups(paths, verbose=verbose), ["Keypoints"]),
        (lambda: evaluate(methods, paths, labels, verbose=verbose), ["MTH", "Scoring mth"]),
    ]:
        job()
        shown = capsys.readouterr().err
        assert all(title in shown for title in titles) if verbose else not shown, titles


def test_a_ctrl_c_within_a_bar_leaves_its_lock_free(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with Progress(total=2) as bar, monkeypatch.context() as patch:
        patch.setattr(bar, "display", interrupt)
        with pytest.raises(KeyboardInterrupt):
            bar.refresh()
    lock = Progress.get_lock()
    with ThreadPoolExecutor(1) as other:
        assert other.submit(lambda: lock.acquire(timeout=5) and not lock.release()).result()


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="it needs /dev/fd")
def test_a_query_that_is_a_descriptor_is_read_by_this_process(folder):
    with (folder / "1/4.png").open("rb") as file:
        assert batch.read_query(f"/dev/fd/{file.fileno()}") == (folder / "1/4.png").read_bytes()


def test_a_query_that_goes_after_its_check_is_skipped(index, folder, capsys):
    def answer(call, file):
        if file.endswith("4.png"):
            os.remove(file)
        return call("search", [file], 1)

    assert len(list(batch.Batch((str(folder / "1"),)).answers(index, answer, True))) == 3
    assert "4.png: no such file" in capsys.readouterr().err
