"""Per-pixel codes of an RGB image: colour, grey level and edge orientation."""

from functools import cache

import numpy as np
from numpy import float32, float64, uint16

from . import kernel

STRIP = 2048  # Pixels handled at a time, so that their gradients stay in the fastest cache.


@kernel
def color_map(rgb: np.ndarray, n_red: int, n_green: int, n_blue: int) -> np.ndarray:
    """Cut each channel into equal ranges, and number the colours with red most significant."""
    pixels = rgb.ravel()
    codes = np.empty(len(pixels) // 3, uint16)
    reds, greens, blues = uint16(n_red), uint16(n_green), uint16(n_blue)
    for i in range(len(codes)):
        red = uint16(pixels[3 * i] * reds) >> 8
        green = uint16(pixels[3 * i + 1] * greens) >> 8
        blue = uint16(pixels[3 * i + 2] * blues) >> 8
        codes[i] = uint16(uint16(red * greens) + green) * blues + blue
    return codes.reshape(rgb.shape[:2])


@kernel
def grey_map(rgb: np.ndarray) -> np.ndarray:
    """Return BT.601 luma, rounded in 15-bit fixed point as the papers' code has it."""
    pixels = rgb.ravel()
    grey = np.empty(len(pixels) // 3, np.uint8)
    for i in range(len(grey)):
        red, green, blue = pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2]
        grey[i] = (9798 * red + 19235 * green + 3735 * blue + 16384) >> 15
    return grey.reshape(rgb.shape[:2])


def orientation_map(rgb: np.ndarray, n_bins: int) -> np.ndarray:
    """Bin the angle between the RGB vectors of the horizontal and vertical Sobel responses."""
    return _orientation_map(rgb, _acute_edges(n_bins), n_bins)


@cache
def _acute_edges(n_bins: int) -> tuple[float, ...]:
    """Return the squared cosines of the bin edges below 90 degrees.

    A tuple's length is known when the loop over it is compiled, so that loop unrolls. Padding
    to a multiple of eight lets all the usual bin counts share one compilation.
    """
    angles = np.arange(1, (n_bins + 1) // 2) * np.pi / n_bins
    # Rounding makes 30, 45 and 60 degrees exact, and integer gradients do land on those.
    edges = np.round(np.cos(angles) ** 2, 14).tolist() or [-1.0]
    return (*edges, *[-1.0] * (-len(edges) % 8))


@kernel
def _orientation_map(rgb: np.ndarray, edges: tuple[float, ...], n_bins: int) -> np.ndarray:
    height, width = rgb.shape[:2]
    pixels, codes = rgb.ravel(), np.empty(height * width, uint16)
    along_x, along_y = np.empty(3 * STRIP, np.int16), np.empty(3 * STRIP, np.int16)
    end = (height - 1) * width - 1
    for start in range(width + 1, end, STRIP):
        n = min(STRIP, end - start)
        _sobel(pixels[3 * (start - width - 1) :], 3 * width, along_x[: 3 * n], along_y)
        _bin_angles(along_x, along_y, edges, n_bins, codes[start : start + n])
    # A mirrored border cancels one of the two responses, which counts as 90 degrees.
    angles = codes.reshape(height, width)
    angles[0] = angles[-1] = n_bins // 2
    angles[:, 0] = angles[:, -1] = n_bins // 2
    return angles


@kernel
def _sobel(up: np.ndarray, row_length: int, along_x: np.ndarray, along_y: np.ndarray) -> None:
    """Filter interleaved channels; ``up`` starts at the first pixel's upper left neighbour."""
    row, down = up[row_length:], up[2 * row_length :]
    for i in range(len(along_x)):
        along_x[i] = up[i + 6] + 2 * row[i + 6] + down[i + 6] - (up[i] + 2 * row[i] + down[i])
    for i in range(len(along_x)):
        along_y[i] = down[i] + 2 * down[i + 3] + down[i + 6] - (up[i] + 2 * up[i + 3] + up[i + 6])


@kernel
def _bin_angles(
    a: np.ndarray, b: np.ndarray, edges: tuple[float, ...], n_bins: int, codes: np.ndarray
) -> None:
    """Count the bin edges that each angle has passed, from the nearer of 0 and 180 degrees."""
    last_bin, right_angle = uint16(n_bins - 1), uint16(n_bins // 2)
    for i in range(len(codes)):
        ab = aa = bb = float32(0)  # Exact: these sums stay below 2**24.
        for channel in range(3):
            x, y = float32(a[3 * i + channel]), float32(b[3 * i + channel])
            ab, aa, bb = ab + x * y, aa + x * x, bb + y * y
        cosine2 = float64(ab) * float64(ab) / (float64(aa) * float64(bb))
        if ab < 0:  # Seen from 180 degrees, an angle on an edge has not passed it.
            cosine2 += 2.0**-52
        passed = uint16(0)
        for edge in edges:
            passed = uint16(passed + uint16(cosine2 <= edge))
        codes[i] = passed if ab > 0 else uint16(last_bin - passed) if ab < 0 else right_angle
