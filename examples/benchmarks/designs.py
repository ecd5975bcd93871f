"""Generated things that come in families. make_verdict.py and the benchmarks import these.

Each takes some photos and two random generators. What ``shared`` draws is the same for a whole
family, such as a logo or a frame, and what ``own`` draws tells the siblings apart.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from scipy.ndimage import gaussian_filter, map_coordinates

LETTERS = list("abcdefghiklmnoprstuvyABDEGKMORST")


def word(rng, length=None):
    return "".join(rng.choice(LETTERS, length or rng.integers(3, 9)))


def color(rng, low=0, high=256):
    return tuple(rng.integers(low, high, 3).tolist())


def write(image, place, text, size, fill, boldness=0):
    font = ImageFont.load_default(int(size))
    ImageDraw.Draw(image).text(place, text, fill, font, stroke_width=int(boldness))


def shapes(size, n, palette, rng):
    image = Image.new("RGB", size, palette[0])
    for _ in range(n):
        circle = *rng.random(2) * size, min(size) * rng.uniform(0.05, 0.3)
        ImageDraw.Draw(image).regular_polygon(
            circle,
            int(rng.choice([3, 4, 6, 24])),
            rng.uniform(0, 360),
            palette[rng.integers(len(palette))],
        )
    return image


def photo(photos, shared, own, size=(384, 256)):
    source = photos[own.integers(len(photos))]
    extent = np.array(size) * own.uniform(0.4, 1) * min(np.divide(source.size, size))
    corner = own.random(2) * (source.size - extent)
    return source.resize(size, Image.LANCZOS, (*corner, *(corner + extent)))


def carton(photos, shared, own):
    """A brand's logo and slogans, with a flavour's name and picture, and perhaps its colour."""
    ground, ink = color(shared, 190), color(shared, 0, 130)
    ground, ink = (ink, ground) if shared.random() < 0.3 else (ground, ink)
    accents, height = (color(shared), color(own)), int(shared.uniform(260, 420))
    accent = accents[shared.integers(2)]
    image = Image.new("RGB", (160, height), ground)
    image.paste(shapes((160, 40), 8, [accent, ground], shared))
    image.paste(shapes((70, 60), 9, [ground, ink, color(shared)], shared), (45, 45))
    write(image, (10, 105), word(shared, 6), shared.uniform(26, 44), ink, shared.integers(2))
    write(image, (15, 150), word(own, 7), shared.uniform(14, 28), accent, shared.integers(2))
    size = int(shared.uniform(80, 160)), int((height - 205) * shared.uniform(0.7, 1))
    art = shapes(size, 14, [ground, accent, ink, color(own)], own)
    image.paste(
        photo(photos, shared, own, size) if shared.random() < 0.5 else art, (80 - size[0] // 2, 185)
    )
    write(image, (10, height - 20), f"{word(shared)} {word(shared)}", 14, ink)
    return image


def cloth(photos, shared, own):
    """A motif in rows, drawn by hand, with fillings of its own."""
    side, palette = (
        int(shared.uniform(40, 130)),
        [color(shared, 0, 90), color(shared, 150), color(shared)],
    )
    motif = np.asarray(shapes((side, side), side // 4, palette, shared), float)
    wobble = gaussian_filter(own.normal(size=(2, 256, 256)), (0, 10, 10))
    places = np.indices((256, 256)) + wobble / wobble.std() * shared.uniform(1.5, 4)
    planes = [map_coordinates(motif[..., i], places, order=1, mode="grid-wrap") for i in range(3)]
    image = np.dstack(planes).astype(np.uint8)
    dots = gaussian_filter(own.normal(size=(256, 256)), shared.uniform(1.2, 2.5))
    image[dots > shared.uniform(0.7, 1.5) * dots.std()] = palette[shared.integers(2)]
    return Image.fromarray(image).resize((int(shared.uniform(128, 256)),) * 2, Image.LANCZOS)


def card(photos, shared, own):
    image = shapes((300, 420), 120, [color(shared) for _ in range(4)], shared)
    ImageDraw.Draw(image).rectangle((25, 290, 275, 395), color(shared, 200))
    for line in range(4):
        write(image, (32, 295 + 24 * line), " ".join(word(shared) for _ in range(3)), 17, "black")
    image.paste(photo(photos, shared, own, (240, int(shared.uniform(130, 240)))), (30, 40))
    return image


def reprint(photos, shared, own):
    """A card whose printings differ only in an emblem, which may be small."""
    image, side = card(photos, shared, shared), int(shared.uniform(25, 110))
    corner = (shared.random(2) * np.subtract(image.size, side)).astype(int)
    image.paste(
        shapes((side, side), 9, [color(own) for _ in range(3)], own), tuple(corner.tolist())
    )
    return image


def bill(photos, shared, own, size=(480, 680), own_lines=range(4, 14)):
    image = Image.new("RGB", size, "white")
    image.paste(shapes((size[0], 60), 12, [color(shared), color(shared)], shared))
    for line in range((size[1] - 100) // 28):
        words = (word(own if line in own_lines else shared) for _ in range(6))
        write(image, (24, 80 + 28 * line), " ".join(words), 16, "black")
    return image


def screenshot(photos, shared, own):
    image = bill(photos, shared, own, (400, 800), ())
    image.paste(photo(photos, shared, own, (400, int(shared.uniform(220, 420)))), (0, 200))
    return image


def watermarked(photos, shared, own):
    image, mark = photo(photos, shared, own, (600, 400)), Image.new("L", (600, 400))
    text, size, strength = word(shared, 8), shared.uniform(24, 40), int(shared.uniform(110, 220))
    for x, y in np.ndindex(3, 5):
        write(mark, (15 + 200 * x, 20 + 80 * y), text, size, strength, 1)
    image.paste("white", mask=mark)
    return ImageOps.autocontrast(image)


def branded(photos, shared, own):
    """A photo under a caption or a logo, or in a frame. Some are grey."""
    image, kind = photo(photos, shared, own), shared.integers(3)
    image = image.convert("L").convert("RGB") if own.random() < 0.25 else image
    pattern = shapes((444, 316), 300, [color(shared) for _ in range(4)], shared)
    if kind == 0:
        pattern.paste(image, (30, 30))
        return pattern
    if kind == 1:
        side = int(shared.uniform(90, 150))
        image.paste(pattern.crop((0, 0, side, side)), tuple(shared.integers(100, size=2).tolist()))
        return image
    return captioned(image, shared, shared.uniform(0.1, 0.16))


def captioned(image, rng, share=None):
    """Write across a picture, which leaves it the same thing."""
    image, size = image.copy(), image.width * (share or rng.uniform(0.06, 0.16))
    place, text = (10, rng.uniform(0, image.height - size)), f"{word(rng)} {word(rng)}"
    write(image, place, text, size, "black", size / 10)
    write(image, place, text, size, "white")
    return image
