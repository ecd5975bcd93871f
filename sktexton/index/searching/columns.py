"""One column of attributes, and which of its cells pass a condition."""

import datetime
import math
import re
from contextlib import suppress
from functools import cached_property
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np

from ...tables import Numbers, TrueNumber, is_damaged, plain, value_key

ISO_DATE = re.compile(r"\d{4}(-\d\d(-\d\d([ T]\d\d:\d\d.*)?)?)?")
OTHER_RANGE = re.compile(r"[<>≤≥]=?\s*\D?\d.*|\D?\d[\d.,]*\s*(-|\N{EN DASH}|to)\s*\D?\d[\d.,]*\D*")
BARE_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})([.,]\d+)?")


class Column:
    """A value for each row, as a position among the distinct values. A blank is -1.

    In a column that ``is_nested``, a folder holds its subfolders.
    """

    def __init__(self, heading: str, cells: list[Any], is_nested: bool = False) -> None:
        self.heading, self._is_nested = heading, is_nested
        self.values: list[Any] = []  # The first spelling of each.
        self._positions: dict[str | None, int] = {None: -1}
        position_of = {cell: self._add(cell) for cell in dict.fromkeys(cells)}
        self.codes = np.fromiter(map(position_of.__getitem__, cells), np.int32, len(cells))

    def passing(self, wanted: Any) -> tuple[np.ndarray, str]:
        """Tell for each row whether it has a value, one of a list, or one within a slice.

        Also return a sentence on any cells that could not be compared.
        """
        choices = wanted if isinstance(wanted, list | tuple | set | np.ndarray) else [wanted]
        is_wanted = np.zeros(len(self.values) + 1, bool)
        unread = list(filter(is_damaged, self.values))
        try:
            ranges = [self._range(each) for each in choices if isinstance(each, slice)]
        except ValueError as error:
            raise ValueError(f"Cannot take a range of {self.heading!r}: {error}.") from None
        for (low, high, _), (other_low, other_high, _) in combinations(ranges, 2):
            if max(low, other_low) < min(high, other_high):
                raise ValueError(
                    f"Two ranges of {self.heading!r} overlap. Write one, such as 10..20."
                )
        for low, high, places in ranges:
            is_wanted[[i for i, place in places.items() if low <= place <= high]] = True
            unread = [value for i, value in enumerate(self.values) if i not in places]
        for choice in choices:
            if not isinstance(choice, slice):
                is_wanted[self._equal_to(choice)] = True
        shown = ", ".join(repr(str(value)[:40]) for value in unread[:3]) + ", ..." * bool(
            unread[3:]
        )
        caveat = f"Some values of {self.heading!r} cannot be compared, and do not pass: {shown}."
        return is_wanted[self.codes], caveat if unread else ""

    def containing(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """Tell for each row whether its value holds a text, and whether it is that text."""
        holds = np.array([*(plain(text) in plain(str(value)) for value in self.values), False])
        return holds[self.codes], self.codes == self._positions.get(value_key(text) or "", -2)

    def _equal_to(self, choice: Any) -> list[int]:
        """The very text comes first. Only failing that is a bare number read as a number."""
        if not isinstance(choice, str | Real | np.bool_ | datetime.date | None):
            raise ValueError(f"where takes a value, a list or a slice; got {choice!r}.")
        key, text = value_key(choice), str(choice).strip()
        if self._is_nested and key:
            start = f"{key.replace(chr(92), '/').strip('/')}/"
            return [
                i for each, i in self._positions.items() if f"{each}/".startswith(start) and each
            ]
        if self._dates and ISO_DATE.fullmatch(text):
            return [i for i, date in self._dates.items() if date.startswith(text)]
        found = [self._positions[key]] if key in self._positions else []
        if _is_number(choice) or (not found and BARE_NUMBER.fullmatch(text)):
            with suppress(ValueError):
                number = choice if _is_number(choice) else self._numbers.read(text)[0]
                equal = [i for i, each in self._amounts("").items() if each == number]
                found += [i for i in equal if self._is_amount(self.values[i], text)]
        elif (
            not found and OTHER_RANGE.fullmatch(text) and 2 * len(self._numbers) > len(self.values)
        ):
            raise ValueError(
                f"Write a range of {self.heading!r} as 10..20, 10.. or ..20, not {text!r}."
            )
        return found

    def _is_amount(self, value: Any, text: str) -> bool:
        """12.50 is $12.5. But 007 and 7A are codes, and 1.10 may be a version and not 1.1."""
        if not isinstance(value, str) or isinstance(value, TrueNumber):
            return True
        if self._numbers.has_unit(value):
            return not re.fullmatch(r"\d+[A-Z]", value)
        return not (re.fullmatch(r"0\d+|\d{16,}", value) or re.search(r"[.,]\d*[1-9]0+$", text))

    def _range(self, bounds: slice) -> tuple[Any, Any, dict[int, Any]]:
        """Return its ends, and each value that can be compared with them, by its position."""
        ends, places = [bounds.start, bounds.stop], dict[int, Any](self._dates)
        low: Any
        high: Any
        is_dated = any(ISO_DATE.fullmatch(str(end)) and "-" in str(end) for end in ends)
        if self._dates or (is_dated and not self._numbers):
            if not all(end is None or ISO_DATE.fullmatch(str(end)) for end in ends):
                raise ValueError("write its dates as 2024-03-01, 2024-03 or 2024")
            low, high = (str(end or "").replace("T", " ") for end in ends)
            high += "~"  # It sorts after all that start so.
        else:
            typed = [self._numbers.read(end) if isinstance(end, str) else (end, "") for end in ends]
            if len(units := {unit for _, unit in typed} - {""}) > 1:
                raise ValueError("its two ends are in different units")
            places = self._amounts("".join(units))
            low, high = (
                default if end is None else end
                for (end, _), default in zip(typed, (-math.inf, math.inf), strict=True)
            )
            if not (_is_number(low) and _is_number(high)):
                raise ValueError(f"its ends must be numbers; got {ends[0]!r} to {ends[1]!r}")
        if self.values and not places:
            raise ValueError(f"it holds no numbers or ISO dates, but {self.values[0]!r}")
        if bounds.step is not None or low > high:
            raise ValueError(f"it must end no lower than it starts; got {ends[0]!r} to {ends[1]!r}")
        return low, high, places

    def _amounts(self, unit: str) -> dict[int, float]:
        read = self._numbers.in_unit(unit)
        found: dict[int, Any] = {
            i: read.get(v) if isinstance(v, str) else v for i, v in enumerate(self.values)
        }
        return {i: number for i, number in found.items() if _is_number(number)}

    @cached_property
    def _numbers(self) -> Numbers:
        return Numbers(value for value in self.values if isinstance(value, str))

    @cached_property
    def _dates(self) -> dict[int, str]:
        """The ISO dates by their positions, unless it has more numbers than those."""
        texts = enumerate(map(str, self.values))
        found = {i: t.replace("T", " ") for i, t in texts if "-" in t and ISO_DATE.fullmatch(t)}
        return found if len(found) > len(self._numbers) else {}

    def _add(self, cell: Any) -> int:
        if (key := value_key(cell)) not in self._positions:
            self._positions[key] = len(self.values)
            self.values.append(cell)
        return self._positions[key]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)
