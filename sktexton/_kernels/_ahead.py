"""Compiles into the cache the kernels that a first run will need next. `_cache` starts it.

Numba compiles in one thread at a time, so only other processes can share the work.
"""

import sys
from importlib import import_module

from numba.core.sigutils import normalize_signature

# Each task names a module and some of its kernels, with the types that they are called with. The
# processes share out the tasks, and a run needs the first ones soonest.
TASKS = [
    ("embedding", {"cell_responses": "f4[:, :, ::1],", "halve": "f4[:, :, ::1],"}),
    ("embedding", {"window_tiles": "f4[:, :, ::1], i8", "pattern_tiles": "f4[:, :, ::1],"}),
    (
        "embedding",
        {
            "sum_by_texton": "f4[:, :, ::1], f4[:, ::1]",
            "residuals": "f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, :, ::1]",
        },
    ),
    ("matching", {"largest_consensus": "f8[:, :, ::1], f8[:, :, ::1], i8[::1], f8[::1], i8"}),
    (
        "matching",
        {
            "closest_pairs": "u4[:, ::1], u4[:, ::1], i8",
            "asymmetric_distances": "u4[:, ::1], f4[:, ::1], u4[:, ::1], i8[:, ::1]",
        },
    ),
    ("homography", {"refine": "f8[:, :, ::1], f8[:, :, ::1], f8[::1], f8[::1], f8[:, ::1]"}),
    ("resampling", {"warp_plane": "f4[:, ::1], f4[:, ::1], f4[:, ::1], f8"}),
    (
        "matching",
        {
            "seen_gradients": "f4[:, ::1], f4[:, ::1]",
            "enclosed_cells": "b1[:, ::1],",
            "cell_products": "f4[:, :, ::1], f4[:, :, ::1]",
        },
    ),
]

if __name__ == "__main__":
    share, n_shares = map(int, sys.argv[1:])
    for module, kernels in TASKS[share::n_shares]:
        for name, types in kernels.items():
            kernel = getattr(import_module(f"{__package__}.{module}"), name)
            kernel.compile(normalize_signature(f"({types})")[0])
