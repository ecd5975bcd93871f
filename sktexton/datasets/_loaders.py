"""Lists a folder of classes or a published set, or cuts a small collection from sample photos."""

import errno
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from sklearn.utils import Bunch

from .._validation import check_integer
from ..images import list_images

Folder = str | os.PathLike[str]


def load_folder(folder: Folder, *, return_X_y: bool = False) -> Any:
    """List a folder in which each subfolder is a class.

    Images may lie at any depth within their class. Hidden files, files with no image extension
    and images outside every subfolder are passed over.

    Parameters
    ----------
    folder : path
    return_X_y : bool, default=False
        Whether to return just ``(data, target)``.

    Returns
    -------
    collection : Bunch
        ``data`` holds the paths, sorted. ``target`` holds their classes, as positions in
        ``target_names``, the names of the subfolders.

    See Also
    --------
    load_samples : A small collection that needs no files.
    sktexton.metrics.evaluate : Scores several methods on one labelled collection.
    """
    names = sorted(name for name in _image_names(folder) if "/" in name)
    if not names:
        raise ValueError(f"{os.fspath(folder)!r} has no subfolder with images, one for each class.")
    classes, target = np.unique([name.partition("/")[0] for name in names], return_inverse=True)
    return as_collection(_paths(folder, names), target, classes.tolist(), return_X_y)


def load_wang(folder: Folder, *, return_X_y: bool = False) -> Any:
    """List Wang (Corel-1000), by James Wang and Jia Li: 10 classes of 100 photos.

    ``N.jpg`` is of class ``N // 100``. The result is that of `load_folder`, in numeric order.

    See Also
    --------
    load_corel : Lists Corel-10k or Corel-5k.
    load_folder : Lists any folder that has a subfolder for each class.
    """
    source = "Get the Wang set (test1) from http://wang.ist.psu.edu/docs/related/"
    paths, target = _numbered(folder, r"(\d{1,3})", lambda number: number // 100, source)
    names = "people beaches buildings buses dinosaurs elephants flowers horses mountains food"
    return as_collection(paths, target, names.split(), return_X_y)


def load_corel(folder: Folder, *, n_classes: int = 100, return_X_y: bool = False) -> Any:
    """List Corel-10k, by Guang-Hai Liu: 100 classes of 100 photos. ``n_classes=50`` is Corel-5k.

    ``N.jpg`` is of class ``(N - 1) // 100``, so a missing file shifts no label. The result is that
    of `load_folder`, in numeric order.

    See Also
    --------
    load_wang : Lists the Wang set.
    load_folder : Lists any folder that has a subfolder for each class.
    """
    check_integer(n_classes, "n_classes", 1, 100)
    source = "Get Corel-10k from Guang-Hai Liu's page, http://www.ci.gxnu.edu.cn/cbir/Dataset.aspx"
    paths, target = _numbered(folder, r"0*([1-9]\d*)", lambda number: (number - 1) // 100, source)
    kept = target < n_classes
    return as_collection(paths[kept], target[kept], list(map(str, range(n_classes))), return_X_y)


def load_batik300(folder: Folder, *, return_X_y: bool = False) -> Any:
    """List Batik 300, by Minarno and Suciati: 50 cloths, with 6 photos of each.

    ``B7_3.jpg`` is of class 7. The result is that of `load_folder`, in numeric order.

    See Also
    --------
    load_folder : Lists any folder that has a subfolder for each class.
    """
    source = "Get Batik 300 from https://doi.org/10.17632/vz7pzt2grf.1"
    paths, target = _numbered(folder, r"B(\d+)_(\d+)", lambda cloth, _: cloth, source)
    return as_collection(paths, target, [f"B{n}" for n in range(target.max() + 1)], return_X_y)


def _image_names(folder: Folder) -> list[str]:
    listing = list_images(folder)
    for error in listing.unreadable.values():
        if error.errno != errno.ELOOP:  # Anything else may hide a part of the collection.
            raise error
    return list(listing.images)


def _numbered(
    folder: Folder, pattern: str, classify: Callable[..., int], source: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the files whose stems match, in the order of their numbers, and their classes."""
    found: dict[tuple[int, ...], str] = {}
    for name in _image_names(folder) if os.path.isdir(folder) else []:
        if match := re.fullmatch(pattern, Path(name).stem, re.IGNORECASE):
            other = found.setdefault(tuple(map(int, match.groups())), name)
            if other != name:
                raise ValueError(f"{other!r} and {name!r} in {os.fspath(folder)!r} share a number.")
    if not found:
        raise FileNotFoundError(f"No image of this set is in {os.fspath(folder)!r}. {source}")
    numbers = sorted(found)
    return _paths(folder, [found[n] for n in numbers]), np.array([classify(*n) for n in numbers])


def _paths(folder: Folder, names: list[str]) -> np.ndarray:
    return np.array([str(Path(folder, name)) for name in names], dtype=object)


def as_collection(
    data: np.ndarray, target: np.ndarray, names: Sequence[str], return_X_y: bool
) -> Any:
    if return_X_y:
        return data, target
    return Bunch(data=data, target=target, target_names=np.array(names))


# The samples
# -----------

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

    See Also
    --------
    load_folder : Lists any folder that has a subfolder for each class.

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
