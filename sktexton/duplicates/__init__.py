"""Copies, similar pictures, and which copy is the best."""

from .difference import difference_map
from .fingerprint import Fingerprint
from .pairs import Subject
from .sets import Found, find_sets, saved_again

__all__ = ["Fingerprint", "Found", "Subject", "difference_map", "find_sets", "saved_again"]
