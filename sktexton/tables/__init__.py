"""Reads a user's table of pictures, as people, spreadsheets and shops save one.

`sheets` turns a file into rows of text, and `table` finds their headings and which columns name the
pictures. `links` tells which pictures a cell means, and `shops` which rows are variants of one
product. `attributes` gives each picture its rows. `values` and `numbers` compare cells.
"""

from .attributes import Linked, read_attributes, spread
from .numbers import Numbers
from .sheets import Sheet, sheet_of_frame
from .table import Table, read_table
from .values import TrueNumber, is_damaged, plain, value_key

__all__ = [
    "Linked",
    "Numbers",
    "Sheet",
    "Table",
    "TrueNumber",
    "is_damaged",
    "plain",
    "read_attributes",
    "read_table",
    "sheet_of_frame",
    "spread",
    "value_key",
]
