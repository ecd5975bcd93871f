"""Ways in which a picture changes before someone searches with it. The benchmarks import these."""

import io

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from skimage import data


def open_rgb(path):
    with Image.open(path) as image:
        return image.convert("RGB")


def jpeg(image, quality, scale=1.0):
    size, file = [int(scale * side) for side in image.size], io.BytesIO()
    image.resize(tuple(size), Image.LANCZOS).save(file, "JPEG", quality=quality)
    return open_rgb(file)


def from_three_sources(images):
    """Leave a third as they are, save a third at quality 50, and shrink a third to 0.6."""
    sources = np.random.default_rng(0).integers(3, size=len(images))
    settings = {1: (50, 1.0), 2: (75, 0.6)}
    pairs = zip(images, sources, strict=True)
    return [jpeg(image, *settings[source]) if source else image for image, source in pairs], sources


def part(image, share, rng):
    size = (share * np.array(image.size)).astype(int)
    corner = rng.integers(image.size - size + 1)
    return image.crop((*corner, *(corner + size)))


def any_angle(image, rng):
    """Turn it, and keep the largest square in the middle that has no empty corner."""
    angle = rng.uniform(0, 2 * np.pi)
    side = int(min(image.size) / (abs(np.sin(angle)) + abs(np.cos(angle))))
    corner = (np.array(image.size) - side) // 2
    return image.rotate(np.degrees(angle), Image.BICUBIC).crop((*corner, *(corner + side)))


def colourway(image, rng):
    return Image.fromarray(np.roll(image, rng.integers(1, 3), axis=2))


def border(image, rng):
    return ImageOps.expand(
        image, (image.width // 8, image.height // 2), str(rng.choice(["white", "black"]))
    )


def in_a_scene(image, rng):
    scene = Image.fromarray(data.coffee()).resize([int(1.7 * side) for side in image.size])
    tilted = image.convert("RGBA").rotate(rng.uniform(-20, 20), Image.BICUBIC, expand=True)
    corner = rng.integers(np.maximum(np.subtract(scene.size, tilted.size), 1))
    scene.paste(tilted, tuple(corner.tolist()), tilted)
    return scene


def phone(image, rng):
    """Crop, turn, light by a warm or a cold lamp, blur and compress."""
    lamp = rng.choice([(1.15, 1, 0.7), (0.8, 0.95, 1.15)]) * rng.uniform(0.65, 1)
    lit = np.minimum(np.asarray(any_angle(part(image, 0.85, rng), rng)) * lamp / 255, 1)
    photo = Image.fromarray(np.uint8(255 * lit ** rng.uniform(0.8, 1.25)))
    return jpeg(photo.filter(ImageFilter.GaussianBlur(0.6)), 70)


QUERIES = {
    "Small JPEG": lambda image, rng: jpeg(image, 40, 2 / 3),
    "Mirrored": lambda image, rng: ImageOps.mirror(image),
    "Any angle": any_angle,
    "Half crop": lambda image, rng: part(image, 0.5, rng),
    "Colourway": colourway,
    "Border": border,
    "In a scene": in_a_scene,
    "Phone": phone,
}
COPIES = [
    lambda image, rng: jpeg(image, 85, rng.uniform(0.5, 0.9)),
    lambda image, rng: jpeg(image, 40),
    lambda image, rng: image.rotate(90 * int(rng.integers(1, 4)), expand=True),
    QUERIES["Mirrored"],
    lambda image, rng: image.convert("L"),
    border,
    lambda image, rng: part(image, 0.85, rng),
]
