"""Print the papers' tables beside what sktexton measures.

Usage: python examples/reproduce_papers.py DATA_FOLDER

DATA_FOLDER holds any of wang/, corel10k/ and batik300/. "in" counts the query as its own first hit,
and "out" does not. Only the re-ranked rows use labels, and only those of the stored images.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold, StratifiedShuffleSplit

from sktexton import (
    IIFWeighter,
    KNNReRanker,
    MTCDTransformer,
    MTHTransformer,
    Retriever,
    TCMTransformer,
    TextonCounter,
)
from sktexton.datasets import load_batik300, load_corel, load_wang
from sktexton.metrics import precision_at_r_scorer

# The data and the measure, the method, the published figures, and ours.
Row = tuple[str, str, str, list[float]]
MTCD_RETRIEVER = Retriever(metric="modified_canberra", n_jobs=-1)


def query_in(X, y, scopes, **options):
    retriever = Retriever(n_jobs=-1, **options).fit(X, y)
    return [precision_at_r_scorer(r)(retriever, X, y) for r in scopes]


def query_out(X, y, r, metric):
    return precision_at_r_scorer(r)(Retriever(metric=metric, n_jobs=-1).fit(X, y), None, y)


def sweep_K(X, y, values, scopes, cv):
    """Return the held-out precision for each K and scope. K=1 is no re-ranking."""
    scoring = {str(r): precision_at_r_scorer(r) for r in scopes}
    search = GridSearchCV(
        KNNReRanker(MTCD_RETRIEVER), {"K": values}, scoring=scoring, cv=cv, refit=False
    )
    results = search.fit(X, y).cv_results_
    return {K: [results[f"mean_test_{r}"][i] for r in scopes] for i, K in enumerate(values)}


def wang_rows(paths, y) -> Iterator[Row]:
    mth = MTHTransformer(n_jobs=-1).fit_transform(paths)
    data = "Wang, P@20 / P@100, in"
    yield data, "MTH, Euclidean", "55.5 / 36.9", query_in(mth, y, (20, 100), metric="euclidean")
    yield data, "MTH, city block", "61.4 / 42.8", query_in(mth, y, (20, 100), metric="cityblock")
    published = {1: "69.1 / 46.7", 100: "73.1 / 49.5 (k not given)"}
    for k in (1, 10, 100, 1000, 10000):
        yield data, f"MTH, k = {k}", published.get(k, "none"), query_in(mth, y, (20, 100), k=k)
    tcm = TCMTransformer(n_jobs=-1).fit_transform(paths)
    yield "Wang, P@20, in", "TCM, k = 1", "none", query_in(tcm, y, [20])


def reranking_rows(data, scores, published) -> Iterator[Row]:
    for K, ours in scores.items():
        method = "MTCD, modified Canberra" if K == 1 else f"re-ranked, K = {K}"
        yield data, method, published[K], ours


def batik_rows(paths, y) -> Iterator[Row]:
    mtcd = MTCDTransformer(n_jobs=-1).fit_transform(paths)
    published = {
        1: "99.0 / 98.0 / 96.4",
        5: "99.7 / 98.6 / 96.4",
        7: "98.3 / 98.3 / 97.2",
        10: "97.7 / 97.2 / 96.4",
        12: "98.9 / 98.2 / 97.0",
        15: "98.9 / 98.0 / 96.9",
    }
    scores = sweep_K(mtcd, y, list(published), (3, 4, 5), StratifiedKFold(6))
    yield from reranking_rows("Batik300, P@3 / P@4 / P@5, six folds", scores, published)
    yield from tfiif_paper("Batik300, P@5, out", paths, mtcd, y, 5, (88, 88, 92, 86, 90, 93))


def corel_rows(paths, y) -> Iterator[Row]:
    mth = MTHTransformer(n_jobs=-1).fit_transform(paths)
    yield "Corel-5k, P@12, in", "MTH, k = 1", "49.98", query_in(mth[y < 50], y[y < 50], [12])
    yield "Corel-10k, P@12, in", "MTH, k = 1", "40.87", query_in(mth, y, [12])

    mtcd = MTCDTransformer(n_jobs=-1).fit_transform(paths)
    published = {1: "35.9", 20: "46.7", 50: "52.4", 100: "48.8"}
    cv = StratifiedShuffleSplit(10, test_size=len(set(y)), random_state=0)
    scores = sweep_K(mtcd, y, list(published), [12], cv)
    yield from reranking_rows("Corel-10k, P@12, 100 queries x 10", scores, published)

    published = {1: "28.8", 20: "34.8", 30: "36.9", 50: "37.3", 100: "34.4"}
    cv = StratifiedShuffleSplit(1, test_size=0.5, random_state=0)
    scores = sweep_K(mtcd, y, list(published), [12], cv)
    yield from reranking_rows("Corel-10k, P@12, half and half", scores, published)
    yield from tfiif_paper("Corel-10k, P@12, out", paths, mtcd, y, 12, (47, 51, 55, 49, 53, 62))


def tfiif_paper(data, paths, mtcd, y, r, published) -> Iterator[Row]:
    counts = TextonCounter(n_jobs=-1).fit_transform(paths)
    weights, glcm = IIFWeighter().fit_transform(counts), mtcd[:, 82:]
    with_options = IIFWeighter(smooth_iif=True, sublinear_tf=True).fit_transform(counts)
    methods = {
        "MTH-6": (mtcd[:, :82], "canberra"),
        "GLCM": (glcm, "canberra"),
        "MTCD": (mtcd, "modified_canberra"),
        "TF-IIF, 4 textons": (weights[:, : 4 * 82], "cosine"),
        "TF-IIF, 6 textons": (weights, "cosine"),
        "TF-IIF + GLCM": (np.hstack([weights, glcm]), "cosine"),
        "TF-IIF, smooth and sublinear": (with_options, "cosine"),
    }
    for (method, (X, metric)), figure in zip(methods.items(), [*published, "none"], strict=True):
        yield data, method, str(figure), [query_out(X, y, r, metric)]


SETS = {
    "wang": (load_wang, wang_rows),
    "batik300": (load_batik300, batik_rows),
    "corel10k": (load_corel, corel_rows),
}


def rows(folder: Path) -> Iterator[Row]:
    for name, (load, rows_of) in SETS.items():
        try:
            paths, y = load(folder / name, return_X_y=True)
        except FileNotFoundError as error:  # It says where to get the set.
            print(error, file=sys.stderr)
        else:
            yield from rows_of(paths, y)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    folder, previous = parser.parse_args().data_folder, None
    for data, method, published, ours in rows(folder):
        if previous is None:
            print("| Data, measure | Method | Published | sktexton |\n|---|---|---|---|")
        figures = " / ".join(f"{100 * value:.1f}" for value in ours)
        print(f"| {data * (data != previous)} | {method} | {published} | {figures} |", flush=True)
        previous = data
    if previous is None:
        sys.exit("None of the sets is there.")
