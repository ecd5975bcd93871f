"""Measure speed and memory, each figure beside its peer from the same run.

Usage: python benchmark.py DATA_FOLDER [SECTION ...] [--scale SHARE]

DATA_FOLDER holds wang/ and corel10k/. Without sections, all of them run, for about ten minutes.
--scale shrinks the made-up inputs, for a quick trial.
It needs the "bench" extra and Linux or macOS. Work is on one core unless its row says otherwise.
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from joblib.externals.loky import get_reusable_executor
from PIL import Image
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

import sktexton
from sktexton.datasets import load_corel, load_wang
from sktexton.metrics import precision_at_r_scorer
from sktexton.pipelines import METHODS, WITHOUT_DOWNLOAD


def row(work, figure, peer=""):
    print(f"| {work} | {figure} | {peer} |", flush=True)


def race(*jobs, rounds=8):
    """Return each job's best time. They take turns, so that a slow spell hits them all."""
    times = []
    for _ in range(rounds):
        for job in jobs:
            sktexton.clear_cache()
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
    return np.reshape(times, (-1, len(jobs))).min(axis=0)


def peak_bytes(job):
    """Return the most that Python, NumPy and Numba hold for a job at once."""
    sktexton.clear_cache()
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _timed_with_peak(job):
    start = time.perf_counter()
    result = job()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return result, seconds, peak * (1 if sys.platform == "darwin" else 1024)


def in_new_process(function, *arguments):
    """Make a call in a process of its own. Return its result, its seconds and the peak bytes."""
    # A child inherits its parent's peak, and the fork server's is small.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_timed_with_peak, partial(function, *arguments)).result()


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return partial(
        subprocess.run, command, check=True, capture_output=True, env=os.environ | environment
    )


def decode(path):
    with Image.open(path) as image:
        return np.asarray(image)


def decode_all(paths):
    for path in paths:
        decode(path)


def skimage_glcm(rgb):
    from skimage.feature import graycomatrix, graycoprops

    grey = ((rgb @ np.array([9798, 19235, 3735]) + 16384) >> 15).astype(np.uint8)
    matrix = graycomatrix(grey, [1], np.radians([0, 45, 90, 135]), normed=True)
    values = [graycoprops(matrix, name)[0] for name in ("energy", "contrast", "correlation")]
    return np.hstack([*values, graycoprops(matrix, "entropy")[0] / np.log(2)])


def mahotas_tcm(rgb):
    import mahotas

    codes = 32 * (rgb[..., 0] >> 5) + 4 * (rgb[..., 1] >> 5) + (rgb[..., 2] >> 6)
    ends, kept = (slice(None, -1), slice(1, None)), np.zeros(codes.shape, bool)
    corners = [(rows, columns) for rows in ends for columns in ends]
    for corner in corners:
        kept[corner] |= sum(codes[corner] == codes[other] for other in corners) >= 3
    return mahotas.features.haralick(codes * kept).mean(axis=0)


def extraction(folder):
    everything = load_wang(folder / "wang").data
    paths = everything[::4]
    arrays = [decode(path) for path in paths]
    embedding = sktexton.TextonEmbedding().fit(everything)
    jobs = {
        "MTH, from an array": (sktexton.MTHTransformer().fit(arrays), arrays),
        "Texton counts, from an array": (sktexton.TextonCounter().fit(arrays), arrays),
        "MTCD, from an array": (sktexton.MTCDTransformer().fit(arrays), arrays),
        "`TextonEmbedding`, from the file": (embedding, paths),
    }
    for name, (transformer, X) in jobs.items():
        ours, unit = race(partial(transformer.transform, X), partial(decode_all, paths))
        row(name, f"{ours / unit:.2f} decodes", f"a decode: {1000 * unit / len(paths):.2f} ms")

    few = arrays[::5]
    for name, transformer, peer, function in [
        ("GLCM", sktexton.GLCMTransformer(), "scikit-image", skimage_glcm),
        ("TCM", sktexton.TCMTransformer(), "mahotas", mahotas_tcm),
    ]:
        np.testing.assert_allclose(transformer.fit_transform(few), list(map(function, few)), 1e-6)
        ours, theirs = race(
            partial(transformer.transform, few), lambda f=function: list(map(f, few)), rounds=3
        )
        row(f"{name}, from an array", f"{theirs / ours:.0f} times faster", f"{peer}, same values")

    for name, transformer in [
        ("MTCD", jobs["MTCD, from an array"][0]),
        ("The embedding", embedding),
    ]:
        runs = [
            lambda t=transformer, n=n: t.set_params(n_jobs=n).transform(everything) for n in (1, 2)
        ]
        one, two = race(*runs, rounds=3)
        row(f"{name} from files, two threads", f"{one / two:.2f} times faster", "one thread")


def methods(folder):
    """Time each method from the file. Those that download a model run if SKTEXTON_NEURAL is set."""
    paths = load_wang(folder / "wang").data[::10]
    names = METHODS if "SKTEXTON_NEURAL" in os.environ else WITHOUT_DOWNLOAD
    descriptors = {name: METHODS[name].descriptor() for name in names}
    if "hybrid" in names:
        descriptors["DINOv2-small"] = sktexton.PretrainedEmbedding()
    for name, descriptor in descriptors.items():
        descriptor.fit(paths)
        with threadpool_limits(1):
            ours, unit = race(
                partial(descriptor.transform, paths), partial(decode_all, paths), rounds=2
            )
        row(name, f"{1000 * ours / len(paths):.1f} ms", f"{ours / unit:.1f} decodes")


def grid_search(steps, X, y, n_jobs):
    """Run the README's search, and return its scores."""
    pipeline = Pipeline([*steps, ("rank", sktexton.KNNReRanker(sktexton.Retriever()))])
    grid = {"rank__estimator__k": [1, 100], "rank__K": [1, 15]}
    search = GridSearchCV(pipeline, grid, scoring=precision_at_r_scorer(5), cv=3, n_jobs=n_jobs)
    return search.fit(X, y).cv_results_["mean_test_score"]


def describe_then_search(first_stage, second_stage, X, y, n_jobs):
    return grid_search([("fit", second_stage)], first_stage.fit_transform(X), y, n_jobs)


def restart_workers(paths):
    """Start joblib's workers anew, with the imports done and the cache empty."""
    get_reusable_executor().shutdown()
    for descriptor in sktexton.TFIIFTransformer(), sktexton.TextonEmbedding():
        grid_search([("describe", descriptor)], paths, np.arange(len(paths)) % 2, 2)


def without_cache(job):
    with patch.dict(os.environ, SKTEXTON_CACHE_MB="0"):
        job()


def cache(folder):
    paths, y = load_wang(folder / "wang", return_X_y=True)
    others = load_corel(folder / "corel10k").data[:30]
    counter, plain = sktexton.TextonCounter(), sktexton.TextonEmbedding(adapt=False)
    for name, descriptor, *stages in [
        ("MTH", sktexton.MTHTransformer(), sktexton.MTHTransformer(), "passthrough"),
        ("TF-IIF", sktexton.TFIIFTransformer(), counter, sktexton.IIFWeighter()),
        ("the embedding", sktexton.TextonEmbedding(), plain, sktexton.NeighborProjection()),
    ]:
        for n_jobs in 1, 2:
            jobs = (
                partial(grid_search, [("describe", descriptor)], paths, y, n_jobs),
                partial(describe_then_search, *stages, paths, y, n_jobs),
            )
            np.testing.assert_allclose(jobs[0](), jobs[1]())
            times = []
            for _ in range(3):
                if n_jobs > 1:
                    restart_workers(others)
                times.append(race(*jobs, rounds=1))
            ours, least = np.min(times, axis=0)
            work = f"The README's grid search with {name}, `n_jobs={n_jobs}`"
            row(work, f"{ours / least:.2f} times ({ours:.1f} s)", "describing once, and searching")

    arrays = [decode(path) for path in paths[::4]]
    inputs = {"files": paths[::4], "arrays": arrays, "PIL images": [*map(Image.fromarray, arrays)]}
    for name, descriptor in ("MTH", sktexton.MTHTransformer()), ("The embedding", plain):
        for kind, X in inputs.items():
            job = partial(descriptor.fit_transform, X)
            ours, theirs = race(job, partial(without_cache, job))
            row(f"{name} of new {kind}", f"{ours / theirs - 1:+.0%}", "the cache turned off")


def search(folder):
    import faiss
    from scipy.spatial.distance import cdist

    faiss.omp_set_num_threads(1)
    paths = [*load_corel(folder / "corel10k").data, *load_wang(folder / "wang").data][:10_500]
    is_query = np.arange(len(paths)) % 21 == 0
    mth = sktexton.MTHTransformer(n_jobs=-1).fit_transform(paths)
    embedded = sktexton.TextonEmbedding(n_jobs=-1).fit(paths[::10]).transform(paths)
    for name, X, metric, flat in [
        ("weighted L1 on MTH", mth, "weighted_l1", faiss.IndexFlat(82, faiss.METRIC_Canberra)),
        ("cosine on the embedding", embedded, "cosine", faiss.IndexFlatIP(256)),
    ]:
        queries, stored = X[is_query], X[~is_query]
        flat.add(stored.astype(np.float32))
        ours = [sktexton.Retriever(metric=metric, n_jobs=n).fit(stored) for n in (1, 2)]
        jobs = [partial(retriever.kneighbors, queries) for retriever in ours]
        with threadpool_limits(1):
            one, two, theirs = race(*jobs, partial(flat.search, queries.astype(np.float32), 12))
        work = f"Top 12 by {name}, {len(queries)} queries in {len(stored):,}"
        row(work, f"{theirs / one:.2f} times faster ({1000 * one:.0f} ms)", "FAISS's flat index")
        if metric == "weighted_l1":
            one_again, scipy = race(jobs[0], partial(cdist, queries, stored, "canberra"), rounds=3)
            row("The same", f"{scipy / one_again:.1f} times faster", "SciPy's `cdist`, Canberra")
        row("The same, two threads", f"{one / two:.2f} times faster", "one thread")


def tenfold(name, small, large):
    base, grown = race(small, large, rounds=3)
    memory = peak_bytes(large) / peak_bytes(small)
    row(
        f"Ten times the {name}",
        f"{grown / base:.1f} times the time",
        f"{memory:.1f} times the memory",
    )


def describe_on_many_threads(path):
    os.environ["SKTEXTON_CACHE_MB"] = "0"  # The eight are one file.
    sktexton.MTCDTransformer(n_jobs=8).fit_transform([path] * 8)


def scale(folder, share):
    paths = load_wang(folder / "wang").data
    mtcd = sktexton.MTCDTransformer(n_pixels=None).fit(paths).transform
    tiled = np.tile(decode(paths[0]), (3, 3, 1))
    tenfold("pixels (MTCD)", partial(mtcd, [tiled]), partial(mtcd, [np.tile(tiled, (2, 5, 1))]))

    n = int(share * 10**6)
    X = 1000 * np.random.default_rng(0).standard_gamma(0.3, (500 + n, 82), np.float32)
    queries, stored = X[:500], X[500:]

    def answer(queries, n_stored):
        return sktexton.Retriever().fit(stored[:n_stored]).kneighbors(queries)

    tenfold("stored vectors", partial(answer, queries, n // 10), partial(answer, queries, n))
    extra = peak_bytes(partial(answer, queries, n))
    row(
        f"500 queries in {n:,} of 82 values",
        f"{extra / 1e6:.0f} MB extra",
        f"the data: {stored.nbytes / 1e6:.0f} MB",
    )
    retrievers = [sktexton.Retriever(n_jobs=n_jobs).fit(stored) for n_jobs in (1, 2)]
    one, two = race(*(partial(retriever.kneighbors, queries[:1]) for retriever in retrievers))
    row(
        "One query in those, two threads",
        f"{one / two:.2f} times faster",
        f"one: {1000 * one:.0f} ms",
    )

    with tempfile.TemporaryDirectory() as scratch:
        photo, zoom = Path(scratch, "photo.jpg"), share**0.5
        Image.fromarray(tiled).resize((int(8000 * zoom), int(6000 * zoom))).save(photo)
        _, seconds, peak = in_new_process(describe_on_many_threads, photo)
        work = f"MTCD of 8 JPEGs of {48 * share:g} megapixels, 8 threads"
        row(work, f"{seconds:.0f} s, {peak / 1e9:.2f} GB")


def start_up(folder):
    imports = "from sktexton import make_retrieval_pipeline, retrieve"
    ours, theirs = race(
        python("-c", imports), python("-c", "import sklearn.neighbors, numba"), rounds=3
    )
    row("Importing the estimators", f"{ours:.2f} s", f"scikit-learn and Numba: {theirs:.2f} s")
    paths = list(load_wang(folder / "wang").data[:3])
    for method in ("mth", "embedding"):
        program = f"{imports}; retrieve(make_retrieval_pipeline({method!r}).fit({paths}), {paths})"
        with tempfile.TemporaryDirectory() as cache:
            job, start = python("-c", program, NUMBA_CACHE_DIR=cache), time.perf_counter()
            job()
            cold = time.perf_counter() - start
            warm = race(job, rounds=2)[0]
        row(
            f"A whole program on three images, {method}",
            f"{warm:.1f} s",
            f"cold cache: {cold:.0f} s",
        )


SECTIONS = {
    section.__name__: section for section in (extraction, methods, cache, search, scale, start_up)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("sections", nargs="*", metavar="|".join(SECTIONS))
    parser.add_argument("--scale", type=float, default=1.0)
    arguments = parser.parse_args()
    for section in [SECTIONS[name] for name in arguments.sections or SECTIONS]:
        print(f"\n| {section.__name__} | Measured | Beside |\n|---|---|---|")
        options = [arguments.scale] if section is scale else []
        section(arguments.data_folder, *options)
