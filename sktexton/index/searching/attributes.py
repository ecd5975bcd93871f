"""The attributes of an index's pictures, and which of them pass a filter."""

import math
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from ...tables import BLANKS, plain, value_key
from .numbers import read_numbers

Where = Mapping[str, Any]


class Column:
    """A value for each file, as a position among the distinct values. A blank is -1."""

    def __init__(self, heading: str, cells: list[Any]) -> None:
        self.heading = heading
        self.values: list[Any] = []  # The first spelling of each.
        self._positions: dict[str, int] = {}
        position_of = {cell: self._add(cell) for cell in dict.fromkeys(cells)}
        self.codes = np.fromiter(map(position_of.__getitem__, cells), np.int32, len(cells))
        self._cells = cells

    def passing(self, wanted: Any) -> np.ndarray:
        """Tell for each file whether it has a value, one of a list, or a number in a slice."""
        choices = wanted if isinstance(wanted, list | tuple | set | np.ndarray) else [wanted]
        is_wanted = np.zeros(len(self.values) + 1, bool)
        is_in_range = np.zeros(len(self.codes), bool)
        for choice in choices:
            if isinstance(choice, slice):
                is_in_range |= self._within(choice)
            elif not isinstance(choice, str | Real | np.bool_ | None):
                raise ValueError(f"where takes a value, a list or a slice; got {choice!r}.")
            else:
                if (key := _key(choice)) is None or key in self._positions:
                    is_wanted[-1 if key is None else self._positions[key]] = True
                if key is not None and self._are_amounts:  # 12.5 is also "$12.50".
                    with suppress(ValueError):
                        is_in_range |= self._within(slice(choice, choice))
        return is_wanted[self.codes] | is_in_range

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each file's number, or NaN."""
        cells = dict.fromkeys(self._cells)
        try:
            values: dict[Any, float] = read_numbers(c for c in cells if isinstance(c, str))
        except ValueError as error:
            raise ValueError(f"Cannot compare {self.heading!r} as numbers: {error}.") from None
        values |= {cell: cell for cell in cells if _is_number(cell)}
        if self.values and not values:
            raise ValueError(f"{self.heading!r} holds no numbers, but {self.values[0]!r}.")
        return np.array([values.get(cell, math.nan) for cell in self._cells], float)

    @cached_property
    def _are_amounts(self) -> bool:
        """Tell whether the values are numbers. Codes such as 007, or long barcodes, are not."""
        with suppress(ValueError):
            is_code = (re.fullmatch(r"0\d+|\d{15,}", str(value)) for value in self.values)
            return not np.isnan(self.numbers).all() and not any(is_code)
        return False

    def _within(self, bounds: slice) -> np.ndarray:
        ends = bounds.start, bounds.stop
        typed = read_numbers(end for end in ends if isinstance(end, str))
        low = -math.inf if bounds.start is None else typed.get(bounds.start, bounds.start)
        high = math.inf if bounds.stop is None else typed.get(bounds.stop, bounds.stop)
        if not (_is_number(low) and _is_number(high) and low <= high and bounds.step is None):
            raise ValueError(
                f"A range of {self.heading!r} runs from a number to one that is no lower; got "
                f"{bounds.start!r} to {bounds.stop!r}."
            )
        return (low <= self.numbers) & (self.numbers <= high)

    def _add(self, cell: Any) -> int:
        if (key := _key(cell)) is None:
            return -1
        if key not in self._positions:
            self._positions[key] = len(self.values)
            self.values.append(cell)
        return self._positions[key]


class Attributes:
    """The attributes of a list of files, whose columns are made when they are first asked for."""

    def __init__(
        self,
        names: list[str],
        rows: Mapping[str, dict[str, Any]],
        headings: list[str],
        has_folder: bool,
    ) -> None:
        self.names, self._rows, self._has_folder = names, rows, has_folder
        self.headings = list(headings)
        if has_folder and "folder" not in headings:
            self.headings.append("folder")
        self._columns: dict[str, Column] = {}

    @property
    def with_rows(self) -> list[str]:
        """The names of the files that have a row of the table."""
        return list(self._rows)

    def of(self, name: str) -> dict[str, Any]:
        found = dict(self._rows.get(name, {}))
        if self._has_folder:
            found.setdefault("folder", posixpath.dirname(name))
        return found

    def column(self, name: Any) -> Column:
        """Find a column by its heading, in any case."""
        same = [
            each for each in self.headings if isinstance(name, str) and plain(name) == plain(each)
        ]
        if not same:
            known = ", ".join(map(repr, self.headings)) or "none"
            raise ValueError(f"There is no column {name!r}. The columns are: {known}.")
        heading = name if name in same else same[0]
        if heading not in self._columns:
            cells = [self.of(each).get(heading) for each in self.names]
            self._columns[heading] = Column(heading, cells)
        return self._columns[heading]

    def passing(self, where: Where) -> np.ndarray:
        """Tell for each file whether it passes every condition."""
        return np.all([self.column(name).passing(wanted) for name, wanted in where.items()], axis=0)


def _key(value: Any) -> str | None:
    return None if value is None or str(value).strip() in BLANKS else value_key(str(value))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)
