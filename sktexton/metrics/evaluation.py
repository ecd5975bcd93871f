"""Scores several methods on one labelled collection, query by query, and reports the scores."""

import html
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from numbers import Integral
from textwrap import shorten
from typing import Any, NamedTuple

import joblib
import numpy as np
from PIL import Image
from scipy import stats
from scipy.sparse import issparse
from scipy.sparse.csgraph import connected_components
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import (
    _safe_indexing,
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
    gen_batches,
    get_tags,
)

from .._progress import progress, showing_progress
from .._validation import check_flag, check_integer
from ..duplicates import copy_groups
from ..images import as_image_list
from ..retrieval import (
    Retriever,
    check_held_out,
    is_labelled,
    is_search,
    learns_from_labels,
    precision_sums,
    rank_without,
    ranker_and_queries,
    warn_of_unanswerable,
)
from .ranking import normalized_ranks

BATCH_HITS = 500_000  # The length of the rankings that are held at once, all together.
LATEX_SIGNS = {
    "\\": "backslash",
    "~": "asciitilde",
    "^": "asciicircum",
    "<": "less",
    ">": "greater",
    "|": "bar",
}


def measures_at(r: int | list[int]) -> dict[str, str]:
    """Return the name of each score in a row, with its heading in a table."""
    named = {
        name if isinstance(r, int) else f"{name}@{cutoff}": f"{name[0].upper()}@{cutoff}"
        for name in ("precision", "recall")
        for cutoff in ([r] if isinstance(r, int) else r)
    }
    return named | {"average_precision": "mAP", "nmrr": "ANMRR"}


class Evaluation(list[dict[str, Any]]):
    """A list with a row for each method and query, which ``pandas.DataFrame`` takes as it is.

    A row has the ``method``, the ``query``'s position in ``X``, its ``label``, its ``precision``
    and ``recall`` at `r`, its ``average_precision``, and its ``nmrr``, whose mean is `anmrr`.
    If `r` is a list, it has ``precision@5``, ``recall@5`` and so on instead of the first two.
    If `evaluate` was given groups, it has the query's ``group`` too.

    Attributes
    ----------
    protocol : str
        The sentences to print beside the figures.
    r : int or list of int
    copies : list of int
        The positions that were left out as copies of others.

    See Also
    --------
    evaluate : Scores several methods on one labelled collection.
    """

    def __init__(
        self, rows: Iterable[dict[str, Any]], protocol: str, r: int | list[int], copies: list[int]
    ):
        super().__init__(rows)
        self.protocol, self.r, self.copies = protocol, r, copies

    def __repr__(self) -> str:
        names = ", ".join(map(repr, dict.fromkeys(row["method"] for row in self)))
        return f"<Evaluation of {shorten(names, 200)}: {len(self):,} rows. {self.protocol}>"

    def _repr_html_(self) -> str:
        """Return `cells` as the table that a notebook shows."""
        headings, *rows = self.cells()

        def line(tag: str, cells: list[str]) -> str:
            return "".join(["<tr>", *(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells), "</tr>"])

        return (
            f'<table><caption style="caption-side: bottom">{html.escape(self.caption())}</caption>'
            f"<thead>{line('th', headings)}</thead>"
            f"<tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"
        )

    def summary(self, confidence: float = 0.95) -> list[dict[str, Any]]:
        """Return a row for each ``method`` and ``measure``: its ``mean``, ``low`` and ``high``.

        The interval is Student's, over the queries, or over their groups if they have any. A query
        of several splits counts once.
        """
        rows, groups = [], self._groups()
        for method, table in self._by_query().items():
            for measure, scores in zip(measures_at(self.r), table.T, strict=True):
                mean, low, high = np.clip(_interval(scores, groups, confidence), 0, 1).tolist()
                rows.append(
                    {"method": method, "measure": measure, "mean": mean, "low": low, "high": high}
                )
        return rows

    def compare(self, against: str, confidence: float = 0.95) -> list[dict[str, Any]]:
        """Test each other method against one, by a two-sided paired t-test over queries or groups.

        A row has the ``method`` and ``measure``, the mean ``difference`` from `against` with its
        ``low`` and ``high``, and the ``p_value``, which is not corrected for the number of tests.
        """
        tables = self._by_query()
        if against not in tables:
            raise ValueError(
                f"against must be one of {', '.join(map(repr, tables))}; got {against!r}."
            )
        reference, rows, groups = tables.pop(against), [], self._groups()
        for method, table in tables.items():
            for measure, gains in zip(measures_at(self.r), (table - reference).T, strict=True):
                mean, low, high = np.clip(_interval(gains, groups, confidence), -1, 1).tolist()
                p_value = _p_value(gains, groups)
                figures = {"difference": mean, "low": low, "high": high, "p_value": p_value}
                rows.append({"method": method, "measure": measure, **figures})
        return rows

    def cells(self, against: str | None = None) -> list[list[str]]:
        """Return the headings, and a row for each method: percentages with 95% intervals.

        With `against`, precision and mAP are also given as differences from that method.
        """
        measures = measures_at(self.r)
        headings, tested = ["method", *measures.values()], [m for m in measures if "precision" in m]
        rows = defaultdict(list)
        for row in self.summary():
            figures = (100 * row[name] for name in ("mean", "low", "high"))
            rows[row["method"]].append("{:.1f} ({:.1f}-{:.1f})".format(*figures))
        if against is not None:
            for row in self.compare(against):
                if row["measure"] in tested:
                    p = "p<0.001" if row["p_value"] < 0.001 else f"p={row['p_value']:.3f}"
                    rows[row["method"]].append(f"{100 * row['difference']:+.1f} ({p})")
            headings += [f"{measures[name]} vs {against}" for name in tested]
            rows[against] += [""] * len(tested)
        return [headings, *([str(method), *cells] for method, cells in rows.items())]

    def to_markdown(self, against: str | None = None) -> str:
        """Return `cells` as a Markdown table, with the protocol below it."""
        headings, *rows = ([_markdown(cell) for cell in row] for row in self.cells(against))
        rule = ["---", *["---:"] * (len(headings) - 1)]
        lines = (f"| {' | '.join(row)} |" for row in [headings, rule, *rows])
        return "\n".join([*lines, "", _markdown(self.caption(against))])

    def to_latex(self, against: str | None = None) -> str:
        """Return `cells` as a LaTeX table that needs no package, captioned with the protocol."""
        cells = self.cells(against)
        headings, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in cells)
        return "\n".join(
            [
                r"\begin{table}",
                r"\centering",
                rf"\caption{{{_latex(self.caption(against))}}}",
                rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}",
                *[r"\hline", headings, r"\hline", *rows, r"\hline"],
                r"\end{tabular}",
                r"\end{table}",
            ]
        )

    def caption(self, against: str | None = None) -> str:
        """Return the protocol, and how to read `cells`."""
        is_grouped = bool(self) and "group" in self[0]
        units = f"the {self._groups().max() + 1} groups of queries" if is_grouped else "the queries"
        test = "" if against is None else f" Differences have a paired t-test over {units}."
        return (
            f"{self.protocol} Figures are in percent, with 95% intervals"
            f"{f' over {units}' if is_grouped else ''}. A lower ANMRR is better.{test}"
        )

    def _groups(self) -> np.ndarray:
        """Return a number for the group of each row of `_by_query`. By default, each is its own."""
        group_of = {row["query"]: row.get("group", row["query"]) for row in self}
        numbers: dict[Any, int] = {}
        return np.array([numbers.setdefault(group_of[q], len(numbers)) for q in sorted(group_of)])

    def _by_query(self) -> dict[str, np.ndarray]:
        """Return each method's scores, with a row for each query and a column for each measure."""
        names = measures_at(self.r)
        scores: dict[str, Any] = defaultdict(lambda: defaultdict(list))
        for row in self:
            scores[row["method"]][row["query"]].append([row[name] for name in names])
        return {
            method: np.array([np.mean(by_query[query], axis=0) for query in sorted(by_query)])
            for method, by_query in scores.items()
        }


def _standard_error(values: np.ndarray, groups: np.ndarray) -> float:
    """Return that of the mean, by the jackknife, which leaves out each group in turn.

    For groups of one size, this is the usual standard error of the groups' means.
    """
    sums, sizes = np.bincount(groups, values), np.bincount(groups)
    means_without = (sums.sum() - sums) / (len(values) - sizes)
    return float(np.sqrt((len(sizes) - 1) * means_without.var()))


def _interval(values: np.ndarray, groups: np.ndarray, confidence: float) -> list[float]:
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1; got {confidence!r}.")
    reach = np.inf
    if degrees := groups.max():
        reach = _standard_error(values, groups) * stats.t.ppf((1 + confidence) / 2, degrees)
    return [values.mean(), values.mean() - reach, values.mean() + reach]


def _p_value(gains: np.ndarray, groups: np.ndarray) -> float:
    if not (degrees := groups.max()):
        return 1.0
    if (error := _standard_error(gains, groups)) < 1e-12:  # The test would divide by zero.
        return float(abs(gains.mean()) < 1e-12)
    return float(2 * stats.t.sf(abs(gains.mean()) / error, degrees))


def _markdown(text: str) -> str:
    return re.sub(r"[\\|*_`\[\]]|<(?!\d)", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    def escaped(sign: re.Match[str]) -> str:
        name = LATEX_SIGNS.get(sign[0])
        return rf"\text{name}{{}}" if name else rf"\{sign[0]}"

    return re.sub(r"[\\~^<>|&%$#_{}]", escaped, " ".join(text.split()))


# The protocol: which images are stored, which are queries, and how each is scored
# --------------------------------------------------------------------------------


class Split(NamedTuple):
    stored: np.ndarray
    queries: np.ndarray
    n_relevant: np.ndarray  # For each query, the relevant images that there are to find.


def evaluate(
    methods: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    r: int | Sequence[int] | None = None,
    cv: Any = None,
    groups: Any = None,
    drop_copies: bool = True,
    max_queries: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Evaluation:
    """Score pipelines on the same queries, none of which counts as its own hit.

    Parameters
    ----------
    methods : dict of str to estimator
        Rankers, or pipelines that end in one. Clones of them are fitted. A value may also be
        vectors with a row for each of `X`, which are ranked by cosine, or a pair of such vectors
        and the estimator to give them to.
    X : list of images, data frame, or array-like of shape (n_samples, n_features)
        Whatever the pipelines take. They get the rows of a frame or a Series as one of that kind.
    y : array-like of shape (n_samples,)
        A hit is relevant if it has the query's label. An image with no relevant one to find is not
        used as a query, and a warning counts those.
    r : int or list of int, default=None
        The cut-off of precision and recall, or several. None is 12, or fewer for small classes.
    cv : int, splitter or iterable of splits, default=None
        Each training part is stored, and its test part queries it. None stores all the images and
        leaves each out in turn, which is refused for a method that learns from labels.
    groups : array-like of shape (n_samples,), default=None
        Images of one group are not independent, as photos of one specimen or the groups of
        `near_duplicate_groups` are not. No hit from a query's own group counts, and intervals and
        tests are over groups. The splitter gets them, and so does a method that is a search such
        as ``GridSearchCV``. An integer `cv` is then a ``StratifiedGroupKFold``.
    drop_copies : bool, default=True
        Leave out an image that is another one, resized or saved again, since it is a free hit. The
        one that stays is the one that `cv` stores most often, and then the earliest. Of vectors,
        and of a frame without one column of images, only equal rows count. False keeps a published
        set whole.
    max_queries : int, default=None
        Draw no more queries than this from each split. Each ranks the whole collection.
    random_state : int, RandomState or None, default=0
        Seeds that draw.
    n_jobs : int, default=None
        The number of threads that look for copies.
    verbose : bool, default=False
        Whether to show progress bars.

    Returns
    -------
    rows : Evaluation

    See Also
    --------
    precision_at_r_scorer : The same precision, for ``GridSearchCV`` and ``cross_validate``.
    sktexton.near_duplicate_groups : Groups that keep crops and rotations on one side of a split.

    Examples
    --------
    >>> from sktexton import Retriever
    >>> from sktexton.metrics import evaluate
    >>> rows = evaluate({"L1": Retriever()}, [[1], [2], [2], [8], [9]], list("aaabb"))
    >>> len(rows), rows.copies, rows.summary()[0]
    (4, [2], {'method': 'L1', 'measure': 'precision', 'mean': 1.0, 'low': 1.0, 'high': 1.0})
    """
    if not isinstance(methods, Mapping) or not methods:
        raise ValueError("methods must be a dict from names to estimators, and not be empty.")
    check_flag(drop_copies, "drop_copies")
    check_integer(1 if max_queries is None else max_queries, "max_queries", 1)
    is_list = isinstance(r, Iterable) and not isinstance(r, str)
    cutoffs: list[Any] = list(r) if is_list else [1 if r is None else r]  # type: ignore[arg-type]
    for cutoff in cutoffs or [r]:
        check_integer(cutoff, "r", 1)
    X, y, rng = _as_rows(X), column_or_1d(y), check_random_state(random_state)
    check_consistent_length(X, y, groups)
    classes = _numbered(y, "y has blank labels")
    # Without groups, each image is one of its own, which leaves a query out of its own hits.
    group_of = np.arange(len(y))
    if groups is not None:
        groups = column_or_1d(groups)
        group_of = _numbered(groups, "groups has blank values")
    inputs = {name: _input_of(name, method, X) for name, method in methods.items()}
    methods = {name: method for name, (_, method) in inputs.items()}
    kinds = {get_tags(method).input_tags.pairwise for data, method in inputs.values() if data is X}
    are_distances, *mixed = kinds or {False}
    if mixed:
        raise ValueError("Methods on precomputed distances need a call of their own.")

    parts = _parts(cv, X, y, groups)
    copies, on_copies = [], "Copies count as hits. "
    if drop_copies and (images := _images_in(X)):
        with showing_progress(verbose):
            copies = _copies(copy_groups(images, n_jobs), parts)
        on_copies = f"Copies left out: {len(copies)}. "
    elif drop_copies:
        copies = _copies(_equal_rows(np.asarray(X), are_distances), parts)
        on_copies = f"Copies left out: {len(copies)}. Only equal rows count as copies. "
    splits = _splits(parts, copies, classes, group_of, max_queries, rng)
    all_n_relevant = np.concatenate([split.n_relevant for split in splits])
    cutoffs = (
        [min(12, int(np.median(all_n_relevant)))]
        if r is None
        else [*map(int, dict.fromkeys(cutoffs))]
    )
    r = cutoffs if is_list else cutoffs[0]

    rows, labels = [], y.tolist()
    facts = {"label": labels} | ({} if groups is None else {"group": groups.tolist()})
    measures, most_relevant = measures_at(r), all_n_relevant.max()
    with showing_progress(verbose):
        for (name, (data, method)), split in product(inputs.items(), splits):
            fitted = _fit(method, data, y, groups, split.stored)
            rankings = _rankings(fitted, data, split, group_of, cv is not None)
            queries = progress(f"Scoring {name}", split.queries.tolist(), unit="query")
            for query, n, hits in zip(queries, split.n_relevant, rankings, strict=True):
                values = _scores(classes[hits] == classes[query], n, cutoffs, most_relevant)
                scores = dict(zip(measures, map(float, values), strict=True))
                about = {fact: column[query] for fact, column in facts.items()}
                rows.append({"method": name, "query": query, **about, **scores})
    learners = [
        str(name)
        for name, method in methods.items()
        if learns_from_labels(method) or any(_searches_in(method))
    ]
    protocol = (
        f"{_protocol_sizes(splits, classes, cv is not None)} A query does not count as its own hit"
        + (". " if groups is None else ", and nor does any image of its group. ")
        + on_copies
        + "Labels are used only to score"
        + (f", but {', '.join(learners)} also used those of stored images." if learners else ".")
    )
    return Evaluation(rows, protocol, r, copies)


def _protocol_sizes(splits: list[Split], classes: np.ndarray, is_held_out: bool) -> str:
    n_queries, sizes = sum(len(s.queries) for s in splits), [len(s.stored) for s in splits]
    n_classes = len(set(classes[np.concatenate([split.stored for split in splits])]))
    if not is_held_out:
        return f"Leave-one-out: {n_queries} queries among {sizes[0]} images in {n_classes} classes."
    kind = f"Held out, in {len(splits)} splits" if splits[1:] else "Held out"
    n_stored = f"{min(sizes)} to {max(sizes)}" if min(sizes) < max(sizes) else sizes[0]
    return f"{kind}: {n_queries} queries against {n_stored} stored images in {n_classes} classes."


def _numbered(values: np.ndarray, problem: str) -> np.ndarray:
    """Return a number from 0 for each value, which equal values share."""
    if not is_labelled(values).all():
        raise ValueError(f"{problem}. Leave those images out.")
    return np.unique(values, return_inverse=True)[1]


def _parts(cv: Any, X: Any, y: np.ndarray, groups: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the positions of each training part and its test part."""
    positions = np.arange(len(y))
    if cv is None:
        return [(positions, positions)]
    if groups is not None and isinstance(cv, Integral):
        cv = StratifiedGroupKFold(cv)
    splitter = check_cv(cv, y, classifier=True)
    parts = [(positions[train], positions[test]) for train, test in splitter.split(X, y, groups)]
    if any(np.isin(test, train).any() for train, test in parts):
        raise ValueError("A split of cv stores some of its own queries.")
    return parts


def _copies(copy_group_of: np.ndarray, parts: list[tuple[np.ndarray, np.ndarray]]) -> list[int]:
    """Return all but one of each group of copies. A training image outlasts its leaked copy."""
    n_times_stored = np.zeros(len(copy_group_of), int)
    for train, _ in parts:
        n_times_stored[train] += 1
    order = np.argsort(-n_times_stored, kind="stable")
    kept = order[np.unique(copy_group_of[order], return_index=True)[1]]
    return np.setdiff1d(order, kept).tolist()


def _splits(
    parts: list[tuple[np.ndarray, np.ndarray]],
    copies: list[int],
    classes: np.ndarray,
    group_of: np.ndarray,
    max_queries: int | None,
    rng: np.random.RandomState,
) -> list[Split]:
    """Leave the copies out of each part, and draw the queries that have a relevant image."""
    class_in_group = np.unique(classes * len(classes) + group_of, return_inverse=True)[1]
    splits, n_asked, n_unanswerable = [], 0, 0
    for part in parts:
        stored, asked = (np.setdiff1d(positions, copies) for positions in part)
        in_class, in_own_group = (
            np.bincount(numbers[stored], minlength=len(numbers))[numbers]
            for numbers in (classes, class_in_group)
        )
        n_relevant = in_class - in_own_group
        n_asked += len(asked)
        n_unanswerable += int(np.sum(n_relevant[asked] == 0))
        asked = np.sort(rng.permutation(asked[n_relevant[asked] > 0])[:max_queries])
        if len(asked):
            splits.append(Split(stored, asked, n_relevant[asked]))
    if not splits:
        raise ValueError(
            "No query has a relevant image to find: a class needs two different images, which are "
            "not of one group."
        )
    warn_of_unanswerable(n_unanswerable, n_asked)
    return splits


def _as_rows(X: Any) -> Any:
    """Return a data frame or a Series as it is, a matrix of vectors, or else a list of images."""
    if issparse(X):
        raise TypeError("Sparse vectors cannot be ranked. Use X.toarray().")
    rows = np.asarray(X) if hasattr(X, "__array__") else X
    first = np.asarray(rows[0] if len(rows) else None)
    are_vectors = first.ndim == 1 and first.dtype.kind in "biuf"
    if hasattr(X, "columns") or (hasattr(X, "to_frame") and not are_vectors):
        return X
    return np.array(list(rows)) if are_vectors else as_image_list(X)


def _input_of(name: str, method: Any, X: Any) -> tuple[Any, Any]:
    """Return what a method is given, and its estimator."""
    if hasattr(method, "fit"):
        return X, method
    if isinstance(method, str):
        raise ValueError(f"{method!r} is a name. Pass make_retrieval_pipeline({method!r}).")
    is_pair = isinstance(method, tuple) and len(method) == 2 and hasattr(method[1], "fit")
    vectors, estimator = method if is_pair else (method, Retriever(metric="cosine"))
    vectors = check_array(vectors, input_name=str(name))
    if len(vectors) != len(X):
        raise ValueError(f"{name!r} has {len(vectors)} vectors, and X has {len(X)} images.")
    return vectors, estimator


def _images_in(X: Any) -> list[Any] | None:
    """Return the images of a list, or of the one column of a frame that holds any."""
    if isinstance(X, list):
        return X
    columns = np.asarray(X).reshape(len(X), -1).T
    found = [column for column in columns if _is_image(column[0])]
    return as_image_list(found[0]) if len(found) == 1 else None


def _equal_rows(table: np.ndarray, are_distances: bool) -> np.ndarray:
    """Return a number for each row, which its copies share."""
    if are_distances:  # Between copies, they may be 0 only to within rounding.
        return connected_components(table <= 1e-6 * table.max(), directed=False)[1]
    if table.dtype.kind in "biuf":
        return np.unique(table, axis=0, return_inverse=True)[1].ravel()
    rows = table.reshape(len(table), -1).tolist()
    return np.unique(list(map(joblib.hash, rows)), return_inverse=True)[1]


def _is_image(cell: Any) -> bool:
    if isinstance(cell, str | os.PathLike):
        return os.path.isfile(cell)
    return isinstance(cell, bytes | Image.Image) or hasattr(cell, "read") or np.ndim(cell) > 1


def _searches_in(method: Any, prefix: str = "") -> Iterator[str]:
    """Yield, for each search such as ``GridSearchCV``, the name under which `fit` takes groups."""
    if is_search(method):
        yield f"{prefix}groups"
    elif isinstance(method, Pipeline):
        for name, step in method.steps:
            yield from _searches_in(step, f"{prefix}{name}__")


def _rows_for(method: Any, X: Any, rows: np.ndarray, stored: np.ndarray) -> Any:
    if get_tags(method).input_tags.pairwise:
        return np.asarray(X)[np.ix_(rows, stored)]
    return _safe_indexing(X, rows)


def _fit(method: Any, X: Any, y: np.ndarray, groups: Any, stored: np.ndarray) -> Any:
    routed = {} if groups is None else dict.fromkeys(_searches_in(method), groups[stored])
    with config_context(enable_metadata_routing=False):  # These names are for the plain routing.
        return clone(method).fit(_rows_for(method, X, stored, stored), y[stored], **routed)


def _rankings(
    fitted: Any, X: Any, split: Split, group_of: np.ndarray, is_held_out: bool
) -> Iterator[np.ndarray]:
    """Yield each query's whole ranking without its own group, one at a time, as positions in X."""
    stored, asked, _ = split
    ranker, queries = ranker_and_queries(fitted, _rows_for(fitted, X, asked, stored))
    stored_groups = group_of[stored]
    share_groups = bool(np.isin(group_of[asked], stored_groups).any())
    if share_groups:
        ranker_and_queries(fitted, None)  # It refuses a step that learned from labels.
    check_held_out(ranker, queries, share_groups and is_held_out)
    if type(ranker) is Retriever:  # It re-ranks nothing, so a batch can be ranked at once.
        for batch in gen_batches(len(asked), max(BATCH_HITS // len(stored), 1)):
            rankings = ranker.kneighbors(_safe_indexing(queries, batch), len(stored), False)
            for query, hits in zip(asked[batch], rankings, strict=True):
                yield stored[hits[stored_groups[hits] != group_of[query]]]
        return
    for row, query in enumerate(asked):
        own = np.flatnonzero(stored_groups == group_of[query])
        vector = _safe_indexing(queries, slice(row, row + 1))
        yield stored[rank_without(ranker, vector, len(stored), own)[1][0]]


def _scores(
    is_relevant: np.ndarray, n_relevant: int, cutoffs: list[int], most_relevant: int
) -> list[Any]:
    n_found = np.array([is_relevant[:r].sum() for r in cutoffs])
    return [
        *n_found / cutoffs,
        *n_found / n_relevant,
        precision_sums(is_relevant[None])[0] / n_relevant,
        normalized_ranks(is_relevant[None], np.array([n_relevant]), most_relevant)[0],
    ]
