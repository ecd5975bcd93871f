"""Bilinear interpolation at many places at a time, and warping by a homography."""

import numpy as np
from numpy import float32

from . import summing_kernel

RUN = 324  # Places at a time, which is a patch of a keypoint.


@summing_kernel
def warp_plane(image: np.ndarray, to_source: np.ndarray, out: np.ndarray, fill: float) -> None:
    """Fill ``out`` by a homography from its pixels to the image. What lies outside gets ``fill``.

    As in Pillow, the centre of the first pixel is at (0.5, 0.5), and values are rounded down.
    """
    height, width = out.shape
    work, is_inside, m = np.zeros(7 * RUN, float32), np.empty(RUN, np.uint8), to_source
    flat, half, columns = out.ravel(), float32(0.5), float32(width)
    right, bottom = float32(image.shape[1]), float32(image.shape[0])
    a, b, c, d, e, f = m[0, 0], m[0, 1], m[0, 2], m[1, 0], m[1, 1], m[1, 2]
    g, h, k = m[2, 0], m[2, 1], m[2, 2]
    for start in range(0, height * width, RUN):
        first_x, first_y = float32(start % width) + half, float32(start // width) + half
        for i in range(RUN):
            along = first_x + float32(np.int32(i))
            n_rows = np.floor(along / columns)
            x, y = along - n_rows * columns, first_y + n_rows
            depth = g * x + h * y + k
            u, v = (a * x + b * y + c) / depth, (d * x + e * y + f) / depth
            is_inside[i] = inside = (u >= 0) & (u < right) & (v >= 0) & (v < bottom)
            work[i], work[RUN + i] = u - half if inside else half, v - half if inside else half
        part = flat[start : start + RUN]
        interpolate(image, work, part)
        for i in range(len(part)):
            part[i] = np.floor(part[i]) if is_inside[i] else float32(fill)


@summing_kernel
def interpolate(image: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out`` from an image. A place outside it takes the nearest edge.

    ``work`` is 7 runs of float32. The first has each x and the second each y, and all are changed.
    """
    height, width = image.shape
    pixels, offsets = image.ravel(), work[2 * RUN :].view(np.uint32)
    right, bottom = float32(width - 1), float32(height - 1)
    across, down = min(width - 1, 1), min(height - 1, 1)  # It may be one pixel wide or high.
    last_left, last_top = right - float32(across), bottom - float32(down)
    for i in range(RUN):
        x, y = min(right, max(float32(0), work[i])), min(bottom, max(float32(0), work[RUN + i]))
        left, top = np.int32(min(x, last_left)), np.int32(min(y, last_top))
        work[i], work[RUN + i] = x - float32(left), y - float32(top)
        offsets[i] = np.int32(top * np.int32(width)) + left
    # Only this loop, which fetches pairs of pixels, cannot be vectorised.
    below, corners = pixels[down * width :], work[3 * RUN :]
    for i in range(len(out)):
        at, after = np.uint64(offsets[i]), np.uint64(offsets[i]) + np.uint64(across)
        a, b, c, d = pixels[at], pixels[after], below[at], below[after]
        corners[4 * i], corners[4 * i + 1], corners[4 * i + 2], corners[4 * i + 3] = a, b, c, d
    for i in range(len(out)):
        upper = corners[4 * i] + work[i] * (corners[4 * i + 1] - corners[4 * i])
        lower = corners[4 * i + 2] + work[i] * (corners[4 * i + 3] - corners[4 * i + 2])
        out[i] = upper + work[RUN + i] * (lower - upper)
