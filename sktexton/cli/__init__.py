"""The ``sktexton`` command."""

from . import commands, search  # Importing them adds their commands to `main`.
from .app import main

__all__ = ["commands", "main", "search"]
