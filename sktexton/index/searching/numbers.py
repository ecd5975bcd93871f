"""Reads a column of numbers as people type them, such as ``1.299,50`` or ``$12``."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

NUMBER = re.compile(
    r"(?P<sign>[-+]?)\s*(?P<before>[^\d\s.,+-]*)\s*(?P<late_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?P<power>[eE][-+]?\d+)?"
    r"(?:[.,/]-+)?\s*(?P<after>[^\d\s.,]*)\.?"
)
GROUPED = re.compile(r"\d*|[1-9]\d{0,2}(\D\d{2,3})*\D\d{3}")  # Indian lakhs have groups of two.
SIGNS = {"EUR": "€", "USD": "$", "GBP": "£"}
CURRENCY = re.compile(r"[A-Z]{3}|kr|Kč|Ft|Fr|Rp|Rs|RM|R|zł|lei|円|元")


class Typed(NamedTuple):
    unit: str
    readings: dict[str, float]  # By the decimal mark that each one assumes.


def read_numbers(cells: Iterable[str]) -> dict[str, float]:
    """Return the value of each cell that has a digit. A ValueError names one that is unclear.

    ``1,299`` can be read two ways. The other cells settle that, if they agree on a decimal mark.
    """
    typed = {cell: _typed(cell) for cell in cells if re.search(r"\d", cell) and cell != "#DIV/0!"}
    # A bare number may stand beside prices, but beside "2 kg" or "1.2k" it could mean anything.
    units = {each.unit: cell for cell, each in typed.items()}
    if len(units) > 1 + ("" in units and any(map(_is_currency, units))):
        first, second = [cell for unit, cell in sorted(units.items())][-2:]
        raise ValueError(f"{first!r} and {second!r} are in different units")
    marks = {mark for each in typed.values() if len(each.readings) == 1 for mark in each.readings}
    numbers = {}
    for cell, (_, readings) in typed.items():
        values = set(readings.values())
        if len(values) > 1:
            values = {readings[mark] for mark in marks}
        if len(values) != 1:
            low, high = sorted(readings.values())
            raise ValueError(f"{cell!r} could be {low:g} or {high:g}; write it as one of those")
        numbers[cell] = values.pop()
    return numbers


def _typed(cell: str) -> Typed:
    text = unicodedata.normalize("NFKC", cell).translate({0x2212: "-", 0x2019: "'"}).strip()
    readings = {}
    if parts := NUMBER.fullmatch(re.sub(r"^(Rp|Rs|Fr|kr)\.\s*", r"\1", text)):
        sign = parts["sign"] or parts["late_sign"]
        for mark in ".,":
            whole, _, fraction = parts["digits"].partition(mark)
            if GROUPED.fullmatch(whole) and (not fraction or fraction.isdigit()):
                digits = re.sub(r"\D", "", whole)
                readings[mark] = float(f"{sign}{digits}.{fraction}0{parts['power'] or ''}")
    if not (parts and readings) or set("()<>") & set(text):
        raise ValueError(f"{cell!r} is not one number")
    unit = parts["before"] + parts["after"]
    return Typed(SIGNS.get(unit.upper(), unit), readings)


def _is_currency(unit: str) -> bool:
    return bool(CURRENCY.fullmatch(unit) or (unit and unicodedata.category(unit[-1]) == "Sc"))
