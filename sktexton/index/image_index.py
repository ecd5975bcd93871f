"""Search of a folder through an index that is kept on disk."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._folders import list_images
from .._validation import check_choice, check_integer, check_n_jobs
from ..descriptors._base import ImageTransformer
from ..descriptors._collection import as_image_list
from ..images import is_image_name
from ..pipelines import METHODS
from ..retrieval import Retriever
from ..retrieval.feedback import combine_queries
from ._descriptor import VECTOR_TYPE, load_descriptor
from ._store import IndexFileError, damaged, open_store
from ._update import Update, UpdateReport


@dataclass(frozen=True)
class Hit:
    """A search result. Ranks start from 1, and `path` starts with the index's folder."""

    rank: int
    path: Path
    distance: float


class ImageIndex:
    """The stored index of a folder of images, as the ``sktexton`` command uses it.

    The index is one SQLite file. The pictures are never written to.

    Parameters
    ----------
    folder : path
        The images, at any depth.
    index_file : path, default=None
        Where the index is kept. None is ``.sktexton.db`` in the folder.
    method : {"embedding", "mth", "mtcd", "tcm", "tfiif"}, default=None
        The descriptor that `update` uses. None keeps the index's own, or starts with "embedding".
    n_jobs : int, default=-1
        The number of threads. -1 is all of them.
    verbose : bool, default=False
        Whether `update` shows a progress bar.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> from sktexton import ImageIndex
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for color in ["red", "darkred", "blue"]:
    ...         Image.new("RGB", (64, 64), color).save(pathlib.Path(folder, f"{color}.png"))
    ...     index = ImageIndex(folder)
    ...     print(index.update().added)
    ...     print(index.search([pathlib.Path(folder, "red.png")])[0].path.name)
    3
    darkred.png
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        index_file: str | os.PathLike[str] | None = None,
        *,
        method: str | None = None,
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        check_choice(method, "method", [*METHODS, None])
        check_n_jobs(n_jobs)
        self.folder = Path(folder)
        self.index_file = self.folder / ".sktexton.db" if index_file is None else Path(index_file)
        if is_image_name(self.index_file.resolve().name):
            raise ValueError(f"The index cannot be {str(self.index_file)!r}, an image's name.")
        self.method, self.n_jobs, self.verbose = method, n_jobs, verbose

    def update(self) -> UpdateReport:
        """Build the index, or read the new and changed files and drop the deleted ones.

        The descriptor is fitted again once the folder has grown or changed by a tenth. Each batch
        is saved as it is done, so an interrupted update goes on from there.

        Returns
        -------
        report : UpdateReport

        Raises
        ------
        IndexBusyError
            If another process is updating the index.
        IndexFileError
            If the file is damaged, of a newer format, or cannot be written.
        """
        os.scandir(self.folder).close()  # A missing folder is the error, not its index.
        with open_store(self.index_file, write=True) as store:
            listing = list_images(self.folder)
            return Update(store, self.folder, listing, self.n_jobs, self.verbose).run(self.method)

    def search(self, like: Any, n_neighbors: int = 12, *, unlike: Any = None) -> list[Hit]:
        """Find the indexed images that look most like all of the given ones. It does not update.

        Parameters
        ----------
        like : list of paths, PIL images or arrays
            Files of the folder are left out of the hits, but their copies are not.
        n_neighbors : int, default=12
        unlike : list of paths, PIL images or arrays, default=None
            Images to move away from.

        Returns
        -------
        hits : list of Hit
        """
        check_integer(n_neighbors, "n_neighbors", 1)
        liked = as_image_list(like)
        marked = liked + (as_image_list(unlike) if unlike is not None and len(unlike) else [])
        descriptor, metric, names, vectors = self._load()
        examples = np.asarray(descriptor.transform(marked), VECTOR_TYPE)
        query = combine_queries(examples[: len(liked)], examples[len(liked) :])
        retriever = Retriever(metric=metric, n_jobs=self.n_jobs).fit(vectors)
        own = {os.path.realpath(image) for image in marked if isinstance(image, str | os.PathLike)}

        n_wanted = int(n_neighbors) + len(own)
        while True:  # Links can make one file several hits.
            distances, indices = retriever.kneighbors(query, n_wanted)
            paths = (self._path(names[i]) for i in indices[0])
            found = sorted(zip(distances[0].tolist(), paths, strict=True))
            others = [(path, d) for d, path in found if os.path.realpath(path) not in own]
            if len(others) >= n_neighbors or n_wanted >= len(names):
                return [Hit(rank, *hit) for rank, hit in enumerate(others[:n_neighbors], 1)]
            n_wanted *= 2

    def vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the images' paths, relative to the folder and sorted, and their vectors."""
        names, vectors = self._load()[2:]
        paths = np.array([os.fsdecode(name) for name in names])
        order = np.argsort(paths)
        return paths[order], vectors[order]

    def _path(self, name: bytes) -> Path:
        path = Path(os.fsdecode(name))
        if path.anchor or ".." in path.parts or b"\0" in name:
            raise damaged(self.index_file, "a path leads out of the folder")
        return self.folder / path

    def _load(self) -> tuple[ImageTransformer, str, list[bytes], np.ndarray]:
        """Read one consistent state: the descriptor, its metric, the paths and the vectors."""
        with open_store(self.index_file, write=False) as store:
            for model in store.models()[:1]:
                if model.state is not None:
                    descriptor = load_descriptor(model, self.index_file, self.n_jobs)
                    n_bytes = len(descriptor.get_feature_names_out()) * VECTOR_TYPE.itemsize
                    names, joined = store.vectors(model.id, n_bytes)
                    if names:
                        vectors = np.frombuffer(joined, VECTOR_TYPE).reshape(len(names), -1)
                        return descriptor, METHODS[model.method][1], names, vectors
        raise IndexFileError(f"The index {str(self.index_file)!r} holds no images.")
