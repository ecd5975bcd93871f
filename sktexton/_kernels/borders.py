"""Finds what lies inside plain borders: letterbox bars, mats or padding.

A border ends in a sharp, straight edge. A plain backdrop does not, and stays: where it ends is too
vague for a re-saved copy to be cut in the same place.
"""

import numpy as np

from . import kernel

# These were set by hand, on letterboxed and re-saved pictures. Colours are in grey levels.
N_ROUNDS = 3  # Borders within borders.
PLAIN = 4.0  # The most that a border's pixels stray from its colour, as a root mean square.
SAME_COLOR = 12.0  # Within this, the first and the last line count as one colour.
RINGING = 7  # The lines before an edge that JPEG may disturb.
EDGE_HEIGHT = 0.4  # An edge is where the deviation reaches this share of its peak in those lines.
EDGE_LENGTH = 0.45  # It must run along this share of the side.
INSET = 1.5  # So many pixels beside a border are mixed with it, and are cut too.
MIN_THICKNESS = 0.02  # Of a border, as a share of the side.
MIN_INSIDE = 0.08  # The share of the side that must be left.

Color = tuple[float, float, float]


def content_box(rgb: np.ndarray) -> np.ndarray:
    """Return top, bottom, left and right, in fractions of a pixel."""
    whole = [0.0, len(rgb), 0.0, rgb.shape[1]]
    bgr = rgb[..., ::-1]  # No view of this is contiguous, so one compilation serves them all.
    box, n_idle = list(whole), 0
    for turn in range(2 * N_ROUNDS):
        axis = turn % 2
        inside = bgr[round(box[0]) : round(box[1]), round(box[2]) : round(box[3])]
        first, last = _depths(inside.swapaxes(0, axis))
        left = inside.shape[axis] - first - last
        if first + last > 0 and left >= max(MIN_INSIDE * rgb.shape[axis], 4):
            box[2 * axis] += first
            box[2 * axis + 1] -= last
            n_idle = 0
        elif (n_idle := n_idle + 1) == 2:
            break
    # A plain shape on a plain ground is a picture, and would become a mere swatch.
    inside = bgr[int(box[0] + 1) : int(box[1]), int(box[2] + 1) : int(box[3])]
    is_kept = box == whole or (inside.size and _is_patterned(inside))
    return np.array(box if is_kept else whole)


@kernel
def _is_patterned(lines: np.ndarray) -> bool:
    color, y = _mean_color(lines[0]), 0
    while y < len(lines) and _deviation(lines[y], color) <= PLAIN / 2:
        y += 1
    return y < len(lines)


@kernel
def _depths(lines: np.ndarray) -> tuple[float, float]:
    """Return how deep a border is at the first line, and at the last."""
    first, last = _mean_color(lines[0]), _mean_color(lines[-1])
    gap = max(abs(first[0] - last[0]), abs(first[1] - last[1]), abs(first[2] - last[2]))
    return _depth(lines, first, gap < SAME_COLOR), _depth(lines[::-1], last, gap < SAME_COLOR)


@kernel
def _depth(lines: np.ndarray, color: Color, is_paired: bool) -> float:
    """Return how many lines from the first are a border of this colour, or 0 if none are."""
    # A sky is plain too. A border has its like on the far side, or else is white or black.
    if not is_paired and min(max(color), 255 - min(color)) > PLAIN:
        return 0.0
    start = 0
    while start < len(lines) and _deviation(lines[start], color) <= PLAIN:
        start += 1
    if not max(MIN_THICKNESS * len(lines), 2) <= start < len(lines) - RINGING:
        return 0.0
    # The plain lines end at `start`. See how steeply the deviation rises from two lines before.
    rise, peak = np.empty(RINGING + 3), 0.0
    for i in range(len(rise)):
        rise[i] = _deviation(lines[start - 2 + i], color)
        peak = max(peak, rise[i]) if i < len(rise) - 1 else peak
    level, edge = max(EDGE_HEIGHT * peak, PLAIN), 2
    while rise[edge] < level:
        edge += 1
    beyond, n_unlike = lines[start + edge - 1], 0
    for x in range(len(beyond)):
        n_unlike += _deviation(beyond[x : x + 1], color) > max(level / 4, PLAIN)
    if n_unlike < EDGE_LENGTH * len(beyond) or rise[edge - 2] > EDGE_HEIGHT * rise[edge + 1]:
        return 0.0
    # The edge lies where the rise crosses that level, between two lines.
    return start + edge - 3 + (level - rise[edge - 1]) / (rise[edge] - rise[edge - 1]) + INSET


@kernel
def _mean_color(line: np.ndarray) -> Color:
    a = b = c = 0.0
    for x in range(len(line)):
        a, b, c = a + line[x, 0], b + line[x, 1], c + line[x, 2]
    return a / len(line), b / len(line), c / len(line)


@kernel
def _deviation(line: np.ndarray, color: Color) -> float:
    total = 0.0
    for x in range(len(line)):
        for channel in range(3):
            total += (line[x, channel] - color[channel]) ** 2
    return np.sqrt(total / (3 * len(line)))
