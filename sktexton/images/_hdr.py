"""Shows a high-dynamic-range photo as an ordinary screen would."""

from functools import cache

import numpy as np
from PIL import Image, ImageFilter

PQ, BT2020 = 16, 9  # The codes of ITU-T H.273 for that transfer curve, and for those primaries.
WHITE_NITS = 203  # The white of paper, by ITU-R BT.2408. Only highlights are brighter.
KNEE = 0.8  # From this share of that white up, the highlights are squeezed into what is left.
BT2020_TO_SRGB = [
    [1.6605, -0.5876, -0.0728],
    [-0.1246, 1.1329, -0.0083],
    [-0.0182, -0.1006, 1.1187],
]
TABLE_SIDE = 65


def tone_mapped(image: Image.Image) -> Image.Image:
    """Convert a HEIF picture to sRGB, if it declares the PQ curve."""
    declared = image.info.get("nclx_profile") or {}
    if declared.get("transfer_characteristics") != PQ:
        return image
    table = _table(declared.get("color_primaries") == BT2020)
    mapped = image.convert("RGBA" if image.has_transparency_data else "RGB").filter(table)
    mapped.info.pop("icc_profile", None)
    return mapped


@cache
def _table(is_wide: bool) -> ImageFilter.Color3DLUT:
    signal = np.indices((TABLE_SIDE,) * 3).reshape(3, -1)[::-1].T / (TABLE_SIDE - 1)
    power = signal ** (1 / 78.84375)  # The constants are those of SMPTE ST 2084.
    nits = 10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** 6.277395
    light = (nits @ np.transpose(BT2020_TO_SRGB) if is_wide else nits).clip(0) / WHITE_NITS
    light = np.minimum(light, KNEE) + (1 - KNEE) * np.tanh((light - KNEE).clip(0) / (1 - KNEE))
    srgb = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(TABLE_SIDE, srgb.astype(np.float32))
