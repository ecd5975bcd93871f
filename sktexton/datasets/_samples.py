"""A small collection, cut from pictures that ship with the dependencies."""

from typing import Any

import numpy as np
from PIL import Image, ImageOps

from ._loaders import as_collection

# These ship inside scikit-image; its other pictures would need a download.
SKIMAGE_PICTURES = (
    "brick",
    "grass",
    "gravel",
    "astronaut",
    "cat",
    "coffee",
    "coins",
    "hubble_deep_field",
    "immunohistochemistry",
    "rocket",
)
SKLEARN_PICTURES = ("china", "flower")
TILES_A_SIDE, TILE_SIZE = 4, 96


def load_samples(*, return_X_y: bool = False) -> Any:
    """Cut a small collection from pictures that ship with scikit-image and scikit-learn.

    Each of 12 pictures is a class of 16 tiles of 96x96 pixels, which do not overlap.

    Parameters
    ----------
    return_X_y : bool, default=False
        Whether to return just ``(data, target)``.

    Returns
    -------
    collection : Bunch
        ``data`` holds the images, as an array of shape (192, 96, 96, 3). ``target`` holds their
        classes, as positions in ``target_names``.

    Examples
    --------
    >>> from sktexton.datasets import load_samples
    >>> samples = load_samples()
    >>> print(samples.data.shape, samples.target_names[samples.target[0]])
    (192, 96, 96, 3) brick
    """
    pictures = sample_pictures()
    tiles = np.vstack([tiles_of(picture, TILE_SIZE) for picture in pictures.values()])
    target = np.repeat(np.arange(len(pictures)), TILES_A_SIDE**2)
    return as_collection(tiles, target, list(pictures), return_X_y)


def sample_pictures() -> dict[str, Image.Image]:
    import skimage.data
    from sklearn.datasets import load_sample_image

    arrays = {name: getattr(skimage.data, name)() for name in SKIMAGE_PICTURES}
    arrays |= {name: load_sample_image(f"{name}.jpg") for name in SKLEARN_PICTURES}
    return {name: Image.fromarray(array).convert("RGB") for name, array in arrays.items()}


def tiles_of(picture: Image.Image, side: int) -> np.ndarray:
    square = np.asarray(ImageOps.fit(picture, (TILES_A_SIDE * side,) * 2))
    grid = square.reshape(TILES_A_SIDE, side, TILES_A_SIDE, side, 3)
    return grid.swapaxes(1, 2).reshape(-1, side, side, 3)
