"""A coarse colour histogram that changes smoothly with colour."""

import numpy as np

from . import kernel

N_LEVELS = 4  # Of each channel.
N_COLORS = N_LEVELS**3
STEP = 7  # Pixels between samples.

# How much of each 8-bit value goes to each level: all of it on the level, none from the next on.
SHARES = np.maximum(1 - abs(np.linspace(0, N_LEVELS - 1, 256)[:, None] - np.arange(N_LEVELS)), 0)


@kernel
def soft_colors(rgb: np.ndarray) -> np.ndarray:
    """Return the roots of the frequencies, each sampled pixel being shared among nearby colours."""
    totals = np.zeros(N_COLORS)
    for y in range(0, rgb.shape[0], STEP):
        for x in range(0, rgb.shape[1], STEP):
            red, green, blue = rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2]
            for r in range(N_LEVELS):
                for g in range(N_LEVELS):
                    for b in range(N_LEVELS):
                        share = SHARES[red, r] * SHARES[green, g] * SHARES[blue, b]
                        totals[(r * N_LEVELS + g) * N_LEVELS + b] += share
    return np.sqrt(totals / totals.sum()).astype(np.float32)
