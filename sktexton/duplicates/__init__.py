"""Copies, similar pictures, and which copy is the best."""

from .fingerprint import Fingerprint
from .pairs import Subject
from .sets import Found, find_sets, saved_again

__all__ = ["Fingerprint", "Found", "Subject", "find_sets", "saved_again"]
