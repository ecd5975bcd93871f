"""Compares the methods on a folder whose subfolders are classes."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import click
import numpy as np
from sklearn.utils import gen_batches

from ..images import ImageError, list_images, map_chunks, open_picture, reason_for
from ..index import Skipped
from ..metrics import mean_average_precision, precision_at_r, recall_at_r
from ..pipelines import METHODS, working_area
from ..retrieval import Retriever
from . import terminal

MAX_QUERIES = 1000  # Each query ranks the whole folder, so all of them would take quadratic time.
MEASURES: dict[str, Callable[..., float]] = {
    "precision": precision_at_r,
    "recall": recall_at_r,
    "mean_average_precision": mean_average_precision,
}


def run_evaluation(folder: Path, r: int | None, methods: tuple[str, ...], style: str) -> None:
    areas, skipped = _usable_images(folder)
    names = sorted(areas)
    classes, labels, sizes = np.unique(
        [name.partition("/")[0] for name in names], return_inverse=True, return_counts=True
    )
    terminal.note_skipped(skipped)
    queries = np.flatnonzero(sizes[labels] > 1)
    if len(classes) < 2 or not len(queries):
        raise ValueError(
            f"{str(folder)!r} needs two subfolders of images, one for each class, and a class "
            "with two images."
        )
    queries = np.random.default_rng(0).permutation(queries)[:MAX_QUERIES]
    r = r or min(12, int(np.median(sizes[labels[queries]])) - 1)
    protocol = (
        f"Leave-one-out: {len(queries)} queries among {len(names)} images in {len(classes)} "
        "classes. A query does not count as its own hit. Labels are used only to score."
    )
    results = {}
    for method in methods:
        descriptor = METHODS[method].descriptor(
            n_pixels=working_area(method, areas.values()), n_jobs=-1
        )
        descriptor.verbose = sys.stderr.isatty()
        vectors = descriptor.fit_transform([folder / name for name in names])
        results[method] = _score(vectors, METHODS[method].metric, labels, queries, r)
    if style == "json":
        rows = [{"method": method, **scores} for method, scores in results.items()]
        terminal.print_json({"protocol": protocol, "r": r, "results": rows})
        return
    click.echo(f"{protocol}\n\n{'method':<10}{f'P@{r}':>8}{f'R@{r}':>8}{'mAP':>8}")
    for method, scores in results.items():
        click.echo(f"{method:<10}" + "".join(f"{score:8.1%}" for score in scores.values()))


def _usable_images(folder: Path) -> tuple[dict[str, int], list[Skipped]]:
    """Return the area of each image that lies in a class and that every method can read."""
    listing, areas = list_images(folder), {}
    reasons = {name: reason_for(error) for name, error in listing.unreadable.items()}
    min_side = max(method.descriptor().min_side() for method in METHODS.values())

    def try_reading(names: Sequence[str]) -> None:
        for name in names:
            try:
                with open_picture(folder / name) as picture:
                    picture.resampled(min_side**2, min_side)
                    areas[name] = picture.area
            except (ImageError, OSError) as error:
                reasons[name] = reason_for(error)

    list(map_chunks(try_reading, [name for name in listing.images if "/" in name], n_jobs=-1))
    return areas, [Skipped(folder / name, reasons[name]) for name in sorted(reasons)]


def _score(
    vectors: np.ndarray, metric: str, labels: np.ndarray, queries: np.ndarray, r: int
) -> dict[str, float]:
    retriever = Retriever(len(vectors), metric=metric, n_jobs=-1).fit(vectors)
    scores = dict.fromkeys(MEASURES, 0.0)
    for batch in gen_batches(len(queries), 50):
        own = queries[batch]
        hits = retriever.kneighbors(vectors[own], return_distance=False)
        ranked = labels[hits[hits != own[:, None]].reshape(len(own), -1)]
        for name, measure in MEASURES.items():
            scope = None if measure is mean_average_precision else r
            scores[name] += measure(labels[own], ranked, scope) * len(own) / len(queries)
    return scores
