"""Colour profiles and transparency: from the samples that are stored to what a viewer shows."""

import io
from contextlib import suppress
from functools import lru_cache

import numpy as np
from PIL import Image, ImageChops, ImageCms

from ._depth import to_levels, white_of

# Shapes would vanish on white if such a share of them has every channel at such a level or more.
# These were set by hand.
VANISHING = (0.98, 215), (0.6, 245)
_PROBE = Image.fromarray(np.uint8(51 * np.indices((6, 6, 6)).reshape(3, 1, -1).T))


def from_samples(
    colors: np.ndarray,
    alpha: np.ndarray | None = None,
    *,
    depth: int | None = None,
    profile: bytes | None = None,
    is_inverted: bool = False,
    is_premultiplied: bool = False,
) -> Image.Image:
    """Make an 8-bit sRGB image of one or three channels, which are last and of any type."""
    if profile and profile[16:20] == b"RGB " and srgb_transform(profile, "RGB"):
        colors = np.broadcast_to(colors, (*colors.shape[:2], 3))
    transform = srgb_transform(profile, "L" if colors.shape[2] == 1 else "RGB")
    white = white_of(colors, depth, has_profile=bool(profile))
    # A linear profile needs more than 8 bits, or the shadows would band.
    levels = to_levels(colors, white, 16 if transform else 8)
    if is_inverted:
        levels = ~levels
    if alpha is not None:
        alpha = to_levels(alpha, max(white or 0, white_of(alpha, depth) or 0))
        if is_premultiplied:
            gain = np.float32(255) / np.maximum(alpha, 1)[..., None]
            levels = np.rint(levels * gain).clip(0, np.iinfo(levels.dtype).max).astype(levels.dtype)
    levels = levels[..., 0] if levels.shape[2] == 1 else levels
    if profile and transform:
        import imagecodecs

        levels = imagecodecs.cms_transform(
            np.ascontiguousarray(levels, np.uint16),
            profile,
            imagecodecs.cms_profile("srgb"),
            colorspace="gray" if levels.ndim == 2 else "rgb",
            outcolorspace="rgb",
            outdtype=np.uint8,
            flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE,
        )
    image = Image.fromarray(levels)
    if alpha is not None:
        image.putalpha(Image.fromarray(alpha))
    return image


def split_alpha(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Part a grey or RGB array from its last channel, if it has an even number of them."""
    pixels = np.atleast_3d(pixels)
    return (pixels, None) if pixels.shape[2] % 2 else (pixels[..., :-1], pixels[..., -1])


def opaque(image: Image.Image) -> Image.Image:
    """Convert to a mode that resamples well, with 8 bits a channel and no transparency."""
    if not image.has_transparency_data:
        return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")
    rgba = image.convert("RGBA")
    ground = Image.new("RGB", image.size, "black" if _would_vanish(rgba) else "white")
    ground.paste(rgba, mask=rgba)
    return ground


def _would_vanish(rgba: Image.Image) -> bool:
    pixels = np.asarray(rgba)
    alpha = pixels[..., 3].ravel()
    if alpha.min() == 255 or alpha.max() == 0:
        return False
    darkest = np.minimum(np.minimum(pixels[..., 0], pixels[..., 1]), pixels[..., 2]).ravel()
    return any(alpha[darkest >= level].sum() >= share * alpha.sum() for share, level in VANISHING)


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        # A grey image may carry an RGB profile, and a palette or a ground may have made one RGB.
        mode = "RGB" if image.mode == "L" and profile[16:20] == b"RGB " else image.mode
        if profile[16:20] == b"GRAY" and not np.ptp(np.asarray(image.convert("RGB")), 2).any():
            mode = "L"
        if transform := srgb_transform(profile, mode):
            image = transform.apply(image.convert(mode))
    return image if image.mode == "RGB" else image.convert("RGB")


def is_srgb(profile: bytes) -> bool:
    """Tell whether a colour profile is whole, and changes no colour."""
    with suppress(OSError, ImageCms.PyCMSError):
        source, srgb = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        ImageCms.buildTransform(source, srgb, "RGB", "RGB")
        return int.from_bytes(profile[:4]) == len(profile) and not srgb_transform(profile, "RGB")
    return False


@lru_cache(maxsize=8)
def srgb_transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the conversion that a profile asks for. Like a viewer, ignore a broken one."""
    if not profile:
        return None
    with suppress(OSError, ImageCms.PyCMSError):
        source, srgb = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        # Without its one-pixel cache, a transform can be shared between threads.
        flags = ImageCms.Flags.NOCACHE | ImageCms.Flags.CLUT_PRE_LINEARIZATION
        transform = ImageCms.buildTransform(source, srgb, mode, "RGB", flags=flags)
        # Most profiles are sRGB already. Their names do not tell: "Linear sRGB" is not.
        probe = _PROBE.convert(mode)
        change = ImageChops.difference(transform.apply(probe), probe.convert("RGB"))
        return transform if np.asarray(change).max() > 2 else None
    return None
