"""How much of two aligned images agrees. A shared frame, caption or watermark is too little."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.ndimage import map_coordinates, uniform_filter

from .features import Features

FEWEST_SAMPLES = 50  # Of the sketches, for their likeness to mean anything.
NOISE = 1.0  # Grey levels.


def apply(matrix: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Map complex places in perspective. Those beyond the horizon go far away."""
    x, y, w = (row[0] * places.real + row[1] * places.imag + row[2] for row in matrix)
    return (x + 1j * y) / np.maximum(w, 1e-3)


class Overlap:
    """The part of b that a covers, where ``matrix`` maps a to b and points agree at ``places``."""

    def __init__(self, a: Features, b: Features, matrix: np.ndarray, places: np.ndarray) -> None:
        self.a, self.b, self.places = a, b, places
        self.matrix, self.inverse = matrix, np.linalg.inv(matrix)
        outline = apply(matrix, _grid(0, complex(*a.working_size), 2, 2, to_edges=True))
        self.start = complex(max(outline.real.min(), 0), max(outline.imag.min(), 0))
        width, height = b.working_size
        stop = complex(min(outline.real.max(), width), min(outline.imag.max(), height))
        self.extent = complex(max((stop - self.start).real, 1), max((stop - self.start).imag, 1))

    @cached_property
    def shares(self) -> tuple[float, float]:
        """The share of a, and of b, that the other covers."""
        a, b = (_grid(0, complex(*each.working_size), 16, 16) for each in (self.a, self.b))
        covered = _is_in(self.b, apply(self.matrix, a)), _is_in(self.a, apply(self.inverse, b))
        return float(covered[0].mean()), float(covered[1].mean())

    @cached_property
    def spread(self) -> float:
        """Of the cells in which b has points, the share with one that agrees.

        It is the lesser of the share overall and that away from the rim.
        """
        offered = self.b.frames[:, 0]
        offered = offered[_is_in(self.a, apply(self.inverse, offered))]
        side = int(np.clip(math.sqrt(len(offered) / 3), 3, 7))
        has_points, agrees = np.zeros((2, side, side), bool)
        for cells, places in ((has_points, offered), (agrees, self.places)):
            offsets = places - self.start
            shares = np.array([offsets.imag / self.extent.imag, offsets.real / self.extent.real])
            cells[tuple((side * shares).astype(int).clip(0, side - 1))] = True
        has_points |= agrees
        inner = np.s_[1:-1, 1:-1] if side > 4 else np.s_[:, :]
        return min(
            agrees[part].sum() / max(has_points[part].sum(), 2) for part in (np.s_[:], inner)
        )

    @cached_property
    def likeness(self) -> float:
        """The correlation of the sketches' detail, each place counting alike; NaN if too small.

        It is the lesser of the correlation overall and that in the middle.
        """
        a, b = self.a, self.b
        centre = apply(self.inverse, np.array(self.start + self.extent / 2))
        zoom = float(abs(apply(self.matrix, centre + 1) - apply(self.matrix, centre)))
        pitch_a = zoom * math.sqrt(math.prod(a.working_size)) / len(a.sketch)
        pitches = np.maximum(np.divide(b.working_size, len(b.sketch)), pitch_a)
        n_columns, n_rows = np.maximum((self.extent.real, self.extent.imag) / pitches, 1).astype(
            int
        )
        # Each sample is the mean of nine, which gives the two sketches about the same blur.
        places = _grid(self.start, self.extent, 3 * n_rows, 3 * n_columns)
        in_a = apply(self.inverse, places)
        is_seen: Any = _is_in(a, in_a).reshape(n_rows, 3, n_columns, 3).all(axis=(1, 3))
        if is_seen.sum() < FEWEST_SAMPLES:
            return math.nan
        first, second = (_detail(*each, is_seen) for each in ((a, in_a), (b, places)))
        middle = np.s_[
            n_rows // 4 : n_rows - n_rows // 4, n_columns // 4 : n_columns - n_columns // 4
        ]
        return min(_correlation(first[part], second[part]) for part in (np.s_[:], middle))


def _grid(
    start: complex, extent: complex, n_rows: int, n_columns: int, to_edges: bool = False
) -> np.ndarray:
    down, across = (
        np.linspace(0, 1, n) if to_edges else (np.arange(n) + 0.5) / n for n in (n_rows, n_columns)
    )
    return start + extent.real * across + 1j * extent.imag * down[:, None]


def _is_in(features: Features, places: np.ndarray) -> np.ndarray:
    width, height = features.working_size
    return (abs(places.real - width / 2) <= width / 2) & (
        abs(places.imag - height / 2) <= height / 2
    )


def _detail(features: Features, places: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    """Sample a sketch, and take away its local mean and contrast, so that light does not count."""
    (width, height), side = features.working_size, len(features.sketch)
    where = [places.imag * (side / height) - 0.5, places.real * (side / width) - 0.5]
    fine = map_coordinates(features.sketch, where, np.float64, order=1, mode="nearest")
    grey = fine.reshape(len(is_seen), 3, -1, 3).mean(axis=(1, 3))
    seen = np.maximum(uniform_filter(is_seen.astype(float), 5), 1e-9)
    detail = (grey - uniform_filter(grey * is_seen, 5) / seen) * is_seen
    return detail / np.sqrt(abs(uniform_filter(detail**2, 5)) / seen + NOISE**2)


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    # The constant makes two blank areas agree.
    blank = 0.002 * a.size
    return float(
        (np.sum(a * b) + blank) / np.sqrt((np.sum(a * a) + blank) * (np.sum(b * b) + blank))
    )
