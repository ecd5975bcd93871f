"""Checks of parameters, shared by all estimators."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def check_integer(value: Any, name: str, low: int, high: int | None = None) -> None:
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_integer or value < low or (high is not None and value > high):
        bounds = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} must be an integer {bounds}; got {value!r}.")


def check_positive(value: Any, name: str) -> None:
    if not (isinstance(value, int | float | np.integer | np.floating) and 0 < value < np.inf):
        raise ValueError(f"{name} must be a finite number above 0; got {value!r}.")


def check_number(value: Any, name: str, high: float = np.inf) -> None:
    if not (isinstance(value, Real) and 0 <= value <= high and value < np.inf):  # type: ignore[operator]
        bounds = "of at least 0" if high == np.inf else f"from 0 to {high}"
        raise ValueError(f"{name} must be a finite number {bounds}; got {value!r}.")


def check_flag(value: Any, name: str) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_choice(value: Any, name: str, choices: list[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_seed(value: Any) -> np.random.RandomState:
    try:
        return check_random_state(value)
    except ValueError as error:
        raise ValueError(f"random_state is invalid: {error}") from None


def check_n_jobs(value: Any) -> None:
    if value is not None and (not isinstance(value, Integral) or value == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0; got {value!r}.")


def check_ranker(value: Any) -> None:
    if value is not None and not hasattr(value, "kneighbors"):
        raise ValueError(f"estimator must have a kneighbors method; got {value!r}.")
