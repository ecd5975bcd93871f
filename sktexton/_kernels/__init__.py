"""Compiled loops: arrays in, arrays out.

Kernels are serial and release the GIL; their callers run them on threads. Numba's ``prange``
would abort the process under concurrent threads or after a fork.

Three habits let LLVM turn the inner loops into wide vector instructions:

- They index slices from zero, since an index that might be negative costs a wrap-around check.
- They keep values narrow with casts and small buffers, since Numba widens integers to 64 bits.
- They work out histogram cells in one loop, and add to the cells in another.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np

from ._cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])

# Until it has freed one large block, glibc hands scratch arrays back to the system after
# each image. Their page faults then take a quarter of the embedding's time.
np.empty(2**24, np.uint8)


def _compile(function: F, **options: Any) -> F:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled._cache = KernelCache(function)
    return cast(F, compiled)


def kernel(function: F) -> F:
    """Compile a function, keeping floating-point arithmetic exactly as written."""
    return _compile(function, fastmath=False)


def summing_kernel(function: F) -> F:
    """Compile a function whose sums may be reordered and fused, which vectorises them."""
    return _compile(function, fastmath={"reassoc", "contract"})
