"""Content-based image retrieval, as scikit-learn estimators."""

import lazy_loader

__version__ = "0.5.0"

# The names in __init__.pyi load on first use, so `sktexton --help` needs no scikit-learn or Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
