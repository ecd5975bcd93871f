"""Camera RAW files, developed by LibRaw."""

import math
from typing import Any

from PIL import Image

from ._limits import check_area


class RawFile:
    note = None
    shrinks = 2, 1

    def __init__(self, file: Any) -> None:
        try:
            import rawpy
        except ImportError:
            raise ImportError("camera RAW files need the 'raw' extra, sktexton[raw]") from None
        file.seek(0)
        try:
            self._raw = rawpy.imread(file)
        except rawpy.LibRawError:
            message = "it is damaged, or from a camera that this rawpy does not know"
            raise ImportError(message) from None  # So that it is tried again after an upgrade.
        sizes = self._raw.sizes
        self.size = (sizes.height, sizes.width) if sizes.flip & 4 else (sizes.width, sizes.height)
        check_area(*self.size)

    def weight(self, shrink: int) -> int:
        return math.prod(self.size) // shrink

    def decode(self, shrink: int) -> Image.Image:
        rgb = self._raw.postprocess(use_camera_wb=True, half_size=shrink > 1, gamma=(2.4, 12.92))
        return Image.fromarray(rgb)
