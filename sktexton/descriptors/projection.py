"""A projection, learned without labels, that draws the vectors of similar images together."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags, gen_batches
from sklearn.utils.extmath import randomized_svd, row_norms
from sklearn.utils.validation import check_is_fitted, validate_data

from .._kernels.vectors import OTHER, keep_nearest, project
from .._progress import progress
from .._threads import serial_blas
from .._validation import check_flag, check_integer, check_number, check_seed
from ..images import read_only

# These were tuned on the stored images of Corel-10k, Wang, DTD-10 and Batik300.
PRIOR_ROWS = 40  # The mean is shrunk as if this many more rows lay at the origin.
# Only this share of the mean is taken away, or else a collection of near-copies would be left with
# nothing but its noise.
CENTRING = 0.75
# A row has about one neighbour for so many rows. In a smaller collection, its nearest need not be
# like it at all.
ROWS_A_NEIGHBOR = 18
# A neighbour's affinity rises from 0 to 1 as its cosine rises between these shares of the second
# nearest's. Rows in small, tight groups then have no affinity for rows outside them.
AFFINITY_RAMP = 0.5, 0.75
MUTUAL_SHARE = 0.6  # This share of an affinity needs each row to be a neighbour of the other.
RIDGE_PENALTY = 0.25  # Of the regression that finds the directions of a neighbourhood.
HALF_ENERGY_SHARE = 0.55  # This far through the output, a component's energy has fallen to a half.
# Among short vectors, neighbours only confirm the few directions that found them, so affinities are
# halved at this length. Tuned on the roots of MTH and MTCD, and on DINOv2's vectors.
SHORT_VECTORS = 400


class NeighborProjection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Shorten vectors so that neighbours draw together. Compare the results by cosine.

    `fit` takes no labels. It finds each row's nearest neighbours, and keeps the directions in
    which the collection varies most relative to how neighbours differ. It then finds the
    neighbours again in its own output, and repeats.

    All of this comes in gradually with the number of rows. Fitted on a handful, it leaves their
    cosines, and those of queries to them, nearly as they were.

    Parameters
    ----------
    n_components : int, default=256
        The length of a result, unless the vectors are shorter. Later components weigh less.
    n_neighbors : int, default=25
        The most neighbours of a row, in the last round. Each earlier round has half as many.
    n_iter : int, default=3
        The number of rounds. With 0, the result is whitened principal components.
    strength : float, default=4.0
        How hard neighbours are drawn together. Vectors of under about 400 values get less.
    whiten : float, default=0.3
        Each principal axis is first divided by its variance to this power. 0.5 whitens in full.
    max_samples : int, default=8000
        The most rows that `fit` learns from.
    copy : bool, default=True
        False lets `fit` overwrite its input, which spares the memory.
    random_state : int, RandomState or None, default=0
        Seeds that sample, and the randomised steps.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        What is taken from each vector, once it has unit length.
    projection_ : ndarray of shape (n_features, n_components)

    See Also
    --------
    TextonEmbedding : The descriptor that learns this projection by default.
    sklearn.decomposition.PCA : A projection that keeps variance alone.

    Examples
    --------
    >>> import numpy as np
    >>> from sktexton import NeighborProjection
    >>> vectors = np.random.default_rng(0).normal(size=(500, 384))
    >>> NeighborProjection(32).fit_transform(vectors).shape
    (500, 32)
    """

    def __init__(
        self,
        n_components: int = 256,
        *,
        n_neighbors: int = 25,
        n_iter: int = 3,
        strength: float = 4.0,
        whiten: float = 0.3,
        max_samples: int = 8000,
        copy: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.n_iter = n_iter
        self.strength = strength
        self.whiten = whiten
        self.max_samples = max_samples
        self.copy = copy
        self.random_state = random_state

    def sample(self, n_rows: int) -> np.ndarray:
        """Return the positions that `fit` learns from, so that a caller can prepare only those."""
        check_integer(self.max_samples, "max_samples", 1)
        return np.sort(check_seed(self.random_state).permutation(n_rows)[: self.max_samples])

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from vectors of shape (n_samples, n_features). `y` is ignored."""
        check_integer(self.n_components, "n_components", 1)
        check_integer(self.n_neighbors, "n_neighbors", 1)
        check_integer(self.n_iter, "n_iter", 0)
        check_number(self.strength, "strength")
        check_number(self.whiten, "whiten", 0.5)
        check_flag(self.copy, "copy")
        rng = check_seed(self.random_state)
        X = validate_data(self, X, dtype=[np.float64, np.float32], order="C")
        sample = self.sample(len(X))
        if self.copy or len(sample) < len(X) or not X.flags.writeable:
            X = X[sample]
        X /= _lengths(X)
        X = X.astype(np.float32, copy=False)
        n_rows = len(X)
        self.mean_ = X.sum(axis=0) * np.float32(CENTRING / (n_rows + PRIOR_ROWS))
        X -= self.mean_
        # The rounding of BLAS depends on its number of threads, and the rounds would magnify that.
        with serial_blas(), progress("Fitting", total=1 + self.n_iter, unit="step") as bar:
            self.projection_ = self._learn(X, rng, bar.update)
        return self

    def _learn(
        self, X: np.ndarray, rng: np.random.RandomState, advance: Callable[[], Any]
    ) -> np.ndarray:
        """Return the projection for centred rows, and ``advance`` after each step."""
        n_rows, n_features = X.shape
        # An eighth of the output is kept for what lies outside the axes, if anything does.
        n_out = min(self.n_components, n_features)
        n_axes = min(n_rows, n_out if n_out == n_features else n_out - n_out // 8)

        # Start from partly whitened principal axes.
        _, singular_values, axes = randomized_svd(
            X, n_axes, n_iter=1, transpose=False, random_state=rng
        )
        scales = (1 + singular_values**2 / _noise_floor(n_rows)) ** np.float32(self.whiten)
        half_rank = HALF_ENERGY_SHARE * self.n_components
        taper = _taper(np.arange(n_axes), half_rank)
        directions = axes.T / scales * taper
        advance()

        # Each round is a discriminant analysis, with neighbours in the place of classes.
        if n_rows > 2 and self.n_iter:
            regress = _ridge_regression(X)
            strength = self.strength / (1 + (SHORT_VECTORS / n_features) ** 2)
            for rounds_left in reversed(range(self.n_iter)):
                n_neighbors = self.n_neighbors / 2**rounds_left
                output = normalize(X @ directions)
                affinities = _affinities(output, n_neighbors)
                basis = axes.T
                if n_axes < min(X.shape):  # The axes would miss faint directions that part groups.
                    basis = linalg.qr(regress(_smoothed(output, affinities)), mode="economic")[0]
                # Without any affinities, this regulariser would give the whitening again.
                overlap = axes @ basis
                regularizer = np.eye(n_axes) + overlap.T * (scales**2 - 1) @ overlap
                affinities *= 2 * strength / n_neighbors
                directions = basis @ _discriminants(X @ basis, affinities, regularizer) * taper
                advance()

        rest = _random_complement(axes, n_out - n_axes, rng) * _taper(n_rows, half_rank)
        return np.ascontiguousarray(np.hstack([directions, rest]), np.float32)

    def transform(self, X: Any) -> np.ndarray:
        """Return float32 vectors of unit length."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=[np.float64, np.float32], order="C")
        vectors = np.empty((len(X), self.projection_.shape[1]), np.float32)
        for start in range(0, len(X), 64):
            batch = X[start : start + 64]
            rows = (batch / _lengths(batch) - self.mean_).astype(np.float32, copy=False)
            vectors[start : start + 64] = project(rows, self.projection_)
        vectors /= _lengths(vectors)
        return vectors

    @property
    def _n_features_out(self) -> int:
        return self.projection_.shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.maximum(row_norms(rows), 1e-30)[:, None]


def _noise_floor(n_rows: int) -> float:
    """Return the energy, in rows, under which whitening spares an axis, lest it magnify noise."""
    return 0.7 + 8 * n_rows / (n_rows + 80) + n_rows / 4000


def _taper(rank: Any, half: float) -> Any:
    """Weigh components so that their energy falls smoothly, and is halved at rank ``half``."""
    return np.float32((1 + (rank / half) ** 4) ** -0.5)


def _affinities(rows: np.ndarray, n_neighbors: float) -> csr_array:
    """Return the weighted k-nearest-neighbour graph of unit rows, with weights from 0 to 1."""
    n_rows = len(rows)
    # A fractional count, whose last neighbour weighs less, leaves no step between sizes.
    count = n_neighbors * np.tanh(n_rows / ROWS_A_NEIGHBOR / n_neighbors)
    n_found = max(int(np.ceil(count)), 2)
    cosines, indices = _nearest(rows, n_found)
    weights = np.interp(cosines / np.maximum(cosines[:, [1]], 1e-3), AFFINITY_RAMP, (0, 1))
    weights *= np.clip(count - np.arange(n_found), 0, 1)
    starts = n_found * np.arange(n_rows + 1)
    chosen = csr_array((weights.ravel().astype("f4"), indices.ravel(), starts), (n_rows, n_rows))
    mutual = chosen.minimum(chosen.T)
    return (1 - MUTUAL_SHARE) / 2 * (chosen + chosen.T) + MUTUAL_SHARE * mutual


def _nearest(rows: np.ndarray, n_found: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cosines and the indices of each unit row's nearest others.

    scikit-learn's neighbours use OpenMP, which hangs in a forked child.
    """
    rows, shape = read_only(rows), (len(rows), n_found)
    distances, indices = np.full(shape, np.inf), np.full(shape, len(rows))
    for batch in gen_batches(len(rows), 256):
        estimates = -rows[batch] @ rows.T
        np.fill_diagonal(estimates[:, batch], np.inf)
        heaps = distances[batch], indices[batch]
        keep_nearest(estimates, 0.0, OTHER, 1.0, rows[batch], rows, 0, *heaps)
    order = np.lexsort((indices, distances))
    return -np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)


def _smoothed(rows: np.ndarray, affinities: csr_array) -> np.ndarray:
    """Average each row with its neighbours, twice."""
    totals = 1 + affinities.sum(axis=1)[:, None]
    for _ in range(2):
        rows = (rows + affinities @ rows) / totals
    return normalize(rows)


def _ridge_regression(X: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from targets to the coefficients that predict them from these rows.

    scikit-learn's ridge regression would factorise the rows again for each round's targets.
    """
    is_dual = len(X) < X.shape[1]
    gram = X @ X.T if is_dual else X.T @ X
    gram[np.diag_indices_from(gram)] += RIDGE_PENALTY
    factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
    solve = partial(linalg.cho_solve, factor, check_finite=False)
    return lambda targets: X.T @ solve(targets) if is_dual else solve(X.T @ targets)


def _discriminants(rows: np.ndarray, affinities: csr_array, regularizer: np.ndarray) -> np.ndarray:
    """Order directions by how much the rows vary in them, relative to how neighbours differ.

    That is a generalised eigenproblem of their scatter, and of that under the graph's Laplacian.
    """
    rows = rows.astype(np.float64)
    within = rows.T @ (rows * affinities.sum(axis=1, dtype=np.float64)[:, None] - affinities @ rows)
    return linalg.eigh(rows.T @ rows, regularizer + within)[1][:, ::-1].astype(np.float32)


def _random_complement(axes: np.ndarray, n_columns: int, rng: np.random.RandomState) -> np.ndarray:
    """Return random directions that keep, on average, the length of what is outside the axes.

    Without them, a query that is like nothing in a small collection would fall on top of it.
    """
    n_axes, n_features = axes.shape
    outside = rng.standard_normal((n_features, n_columns)).astype(np.float32)
    outside -= axes.T @ (axes @ outside)
    return linalg.qr(outside, mode="economic")[0] * np.sqrt(
        (n_features - n_axes) / max(n_columns, 1)
    )
