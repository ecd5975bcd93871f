"""Shows a high-dynamic-range photo as an ordinary screen would."""

from functools import cache

import numpy as np
from PIL import Image, ImageFilter

PQ, HLG, BT2020 = 16, 18, 9  # The codes of ITU-T H.273 for two transfer curves, and for primaries.
WHITE_NITS = 203  # The white of paper, by ITU-R BT.2408. Only highlights are brighter.
KNEE = 0.8  # From this share of that white up, the highlights are squeezed into what is left.
BT2020_TO_SRGB = [
    [1.6605, -0.5876, -0.0728],
    [-0.1246, 1.1329, -0.0083],
    [-0.0182, -0.1006, 1.1187],
]
TABLE_SIDE = 65


def is_hdr(info: dict) -> bool:
    return (info.get("nclx_profile") or {}).get("transfer_characteristics") in (PQ, HLG)


def tone_mapped(image: Image.Image) -> Image.Image:
    """Convert a HEIF or a PNG to sRGB, if it declares the PQ or the HLG curve."""
    if not is_hdr(image.info):
        return image
    declared = image.info["nclx_profile"]
    table = _table(declared["transfer_characteristics"], declared.get("color_primaries") == BT2020)
    mapped = image.convert("RGBA" if image.has_transparency_data else "RGB").filter(table)
    mapped.info.pop("icc_profile", None)
    return mapped


@cache
def _table(curve: int, is_wide: bool) -> ImageFilter.Color3DLUT:
    signal = np.indices((TABLE_SIDE,) * 3).reshape(3, -1)[::-1].T / (TABLE_SIDE - 1)
    nits = _from_pq(signal) if curve == PQ else _from_hlg(signal)
    light = (nits @ np.transpose(BT2020_TO_SRGB) if is_wide else nits).clip(0) / WHITE_NITS
    light = np.minimum(light, KNEE) + (1 - KNEE) * np.tanh((light - KNEE).clip(0) / (1 - KNEE))
    srgb = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(TABLE_SIDE, srgb.astype(np.float32))


def _from_pq(signal: np.ndarray) -> np.ndarray:
    power = signal ** (1 / 78.84375)  # The constants are those of SMPTE ST 2084.
    return 10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** 6.277395


def _from_hlg(signal: np.ndarray) -> np.ndarray:
    """The constants are those of ITU-R BT.2100, for a screen of 1,000 nits."""
    upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, upper)
    return 1000 * scene * (scene @ (0.2627, 0.678, 0.0593))[:, None] ** 0.2
