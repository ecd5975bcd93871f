"""What Pillow leaves to its caller in a PNG: long texts, and declared colours."""

import zlib
from functools import lru_cache
from typing import IO, Any

from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngStream

SIGNATURE = b"\x89PNG\r\n\x1a\n"
MAX_PROFILE_BYTES = 2**24
USUAL_GAMMAS = 0.4, 0.5  # Between these, a file means sRGB.
D65, SRGB_PRIMARIES = (0.3127, 0.329), (0.64, 0.33, 0.3, 0.6, 0.15, 0.06)


class _Chunks(PngStream):
    def call(self, cid: bytes, pos: int, length: int) -> bytes:
        """Pass over a text that unpacks past Pillow's limit, as an editor's history may."""
        assert self.fp is not None
        try:
            return super().call(cid, pos, length)
        except ValueError:
            if cid not in (b"zTXt", b"iTXt", b"iCCP"):
                raise
        self.fp.seek(pos)
        data = self.fp.read(length)
        if cid == b"iCCP":
            packed = data.partition(b"\0")[2][1:]
            self.im_info["icc_profile"] = zlib.decompressobj().decompress(packed, MAX_PROFILE_BYTES)
        return data

    def chunk_cICP(self, pos: int, length: int) -> bytes:
        """Report its primaries and its transfer curve as pillow-heif does."""
        assert self.fp is not None
        data = self.fp.read(length)
        names = "color_primaries", "transfer_characteristics"
        self.im_info["nclx_profile"] = dict(zip(names, data, strict=False))
        return data


class _PngFile(PngImageFile):
    fp: Any

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, _Chunks(self.fp) if type(value) is PngStream else value)


def open_png(file: IO[bytes]) -> Image.Image:
    file.seek(0)
    image = _PngFile(file)
    gamma = image.info.get("gamma", 0)
    is_unusual = 0.1 <= gamma <= 10 and not USUAL_GAMMAS[0] <= gamma <= USUAL_GAMMAS[1]
    if is_unusual and not (image.info.get("icc_profile") or "srgb" in image.info):
        image.info["icc_profile"] = _profile(1 / gamma)
    return image


@lru_cache(8)
def _profile(exponent: float) -> bytes:
    import imagecodecs

    return imagecodecs.cms_profile("rgb", whitepoint=D65, primaries=SRGB_PRIMARIES, gamma=exponent)
