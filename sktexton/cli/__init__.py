"""The ``sktexton`` command."""

from .commands import main

__all__ = ["main"]
