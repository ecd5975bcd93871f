"""Per-pixel codes of an RGB image: colour, grey level and edge orientation."""

from functools import cache

import numpy as np
from numpy import float32, float64, int16, uint16

from . import kernel, summing_kernel

STRIP = 1024  # Pixels handled at a time, so that their gradients stay in the fastest cache.
BAND = 64 * STRIP  # Pixels whose channels are parted at a time.
STEPS = 4096  # Of the squared cosine, in the table of orientation bins.
UNSURE = 255  # Marks a step of that table that lies in two bins.


@kernel
def color_map(rgb: np.ndarray, n_red: int, n_green: int, n_blue: int) -> np.ndarray:
    """Cut each channel into equal ranges, and number the colours with red most significant."""
    pixels = rgb.ravel()
    codes = np.empty(len(pixels) // 3, uint16)
    reds, greens, blues = uint16(n_red), uint16(n_green), uint16(n_blue)
    for i in range(len(codes)):
        red, green, blue = pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2]
        code = np.add(np.multiply(_level(red, reds), greens), _level(green, greens))
        codes[i] = np.add(np.multiply(code, blues), _level(blue, blues))
    return codes.reshape(rgb.shape[:2])


@kernel
def _level(value: np.uint8, n_levels: uint16) -> uint16:
    return np.right_shift(np.multiply(uint16(value), n_levels), uint16(8))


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
    return _orientation_map(rgb, *_bin_tables(n_bins))


@cache
def _bin_tables(n_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the bins' edges as signed squared cosines, and the bin of each step of that value.

    The steps run from 90 to 180 degrees, then from 90 to 0. One that an edge crosses is UNSURE.
    """
    cosines = np.cos(np.arange(1, n_bins) * np.pi / n_bins)
    # Rounding makes 30, 45, 60 and 90 degrees exact, and integer gradients do land on those.
    edges = np.round(cosines * abs(cosines), 14)
    steps = np.arange(STEPS + 1)
    ends = np.clip([steps - 0.01, steps + 1.01], 1e-9, None) / STEPS  # Wider than rounding errors.
    inner, outer = (np.hstack([-ends, ends])[..., None] <= edges).sum(axis=2)
    return edges, np.where(inner == outer, inner, UNSURE).astype(np.uint8)


@summing_kernel
def _orientation_map(rgb: np.ndarray, edges: np.ndarray, table: np.ndarray) -> np.ndarray:
    height, width = rgb.shape[:2]
    pixels, codes = rgb.ravel(), np.empty(height * width, uint16)
    responses, steps = np.zeros(6 * STRIP, int16), np.empty(STRIP, uint16)
    end = (height - 1) * width - 1
    for start in range(width + 1, end, STRIP):
        bins = codes[start : min(start + STRIP, end)]
        offset = (start - width - 1) % BAND
        if offset == 0:
            planes = _planes(pixels[3 * (start - width - 1) : 3 * (start + BAND + width + 1)])
        for channel in range(3):
            up, out = planes[channel][offset:], responses[2 * channel * STRIP :]
            _sobel(up, width, out[: len(bins)], out[STRIP:])
        for i in range(STRIP):
            ab, aa, bb = _products(responses, i)
            step = np.int32(ab * ab * float32(STEPS) / (aa * bb + float32(1e-9)))
            steps[i] = step + STEPS + 1 if ab > 0 else step
        for i in range(len(bins)):
            bins[i] = table[steps[i]]
            if bins[i] == UNSURE:
                bins[i] = _exact_bin(_products(responses, i), edges)
    # A mirrored border cancels one of the two responses, which counts as 90 degrees.
    angles = codes.reshape(height, width)
    angles[0] = angles[-1] = angles[:, 0] = angles[:, -1] = (len(edges) + 1) // 2
    return angles


@kernel
def _planes(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n = len(pixels) // 3
    red, green, blue = np.empty(n, np.uint8), np.empty(n, np.uint8), np.empty(n, np.uint8)
    for i in range(n):
        red[i], green[i], blue[i] = pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2]
    return red, green, blue


@kernel
def _sobel(up: np.ndarray, width: int, along_x: np.ndarray, along_y: np.ndarray) -> None:
    """``up`` starts at the first pixel's upper left neighbour. NumPy's functions keep 16 bits."""
    row, down = up[width:], up[2 * width :]
    for i in range(len(along_x)):
        falling = np.subtract(int16(down[i + 2]), int16(up[i]))
        rising = np.subtract(int16(up[i + 2]), int16(down[i]))
        across = np.subtract(int16(row[i + 2]), int16(row[i]))
        downward = np.subtract(int16(down[i + 1]), int16(up[i + 1]))
        along_x[i] = np.add(np.add(falling, rising), np.add(across, across))
        along_y[i] = np.add(np.subtract(falling, rising), np.add(downward, downward))


@summing_kernel
def _products(responses: np.ndarray, pixel: int) -> tuple[float32, float32, float32]:
    """Return a.b, a.a and b.b over one pixel's channels. They are below 2**24, and so exact."""
    ab = aa = bb = float32(0)
    for channel in range(3):
        x = float32(responses[2 * channel * STRIP + pixel])
        y = float32(responses[(2 * channel + 1) * STRIP + pixel])
        ab, aa, bb = ab + x * y, aa + x * x, bb + y * y
    return ab, aa, bb


@kernel
def _exact_bin(products: tuple[float32, float32, float32], edges: np.ndarray) -> int:
    ab, aa, bb = float64(products[0]), float64(products[1]), float64(products[2])
    cosine2, n_passed = ab * abs(ab) / max(aa * bb, 1.0), 0
    for edge in range(len(edges)):
        n_passed += cosine2 <= edges[edge]
    return n_passed
