"""Search through an index that is kept on disk."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._validation import check_choice, check_flag, check_integer, check_n_jobs
from ..images import as_image_list, is_image_name
from ..pipelines import METHODS
from . import _by_id, _grouping
from ._connection import reading, writing
from ._errors import IndexBusyError, IndexFileError, PartialIndexWarning, ReadOnlyError
from ._ownership import DEFAULT_NAME, check_folder, check_kind, path_in
from ._queries import Box, OwnFiles, Query, read_query, stored_query
from ._recipes import COLOR, PATTERN
from ._results import Hit, Item, Status, UpdateReport
from ._snapshot import Snapshot
from ._store import WAIT_SECONDS, Store
from ._update import Update


class ImageIndex:
    """The stored index of a folder of images, or a store of images that are added by id.

    The index is one SQLite file. The pictures are never written to. Keep the object for as long
    as you search: it loads the vectors once, and again only when the file has changed. Threads
    may share it.

    Parameters
    ----------
    folder : path or None
        The images, at any depth. None makes a store, which is filled by `add`.
    index_file : path, default=None
        Where the index is kept. None is ``.sktexton.db`` in the folder; a store needs a path.
    method : {"embedding", "mth", "mtcd", "tcm", "tfiif"}, default=None
        The descriptor that `update` uses. None keeps the index's own, or starts with "embedding".
    exclude : list of str, default=()
        Glob patterns of files and folders to leave out, such as ``"drafts"`` or ``"*_small.jpg"``.
        `update` adds them to those that the index remembers.
    n_jobs : int, default=-1
        The number of threads, or of workers under a joblib backend. -1 is all of them.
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
    ...     print(index.search([pathlib.Path(folder, "red.png")])[0].id)
    3
    darkred.png
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None,
        index_file: str | os.PathLike[str] | None = None,
        *,
        method: str | None = None,
        exclude: Iterable[str] = (),
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        check_choice(method, "method", [*METHODS, None])
        check_n_jobs(n_jobs)
        if index_file is None:
            if folder is None:
                raise ValueError("A store with no folder needs an index_file.")
            index_file = Path(folder, DEFAULT_NAME)
        self.folder, self.index_file = None if folder is None else Path(folder), Path(index_file)
        if is_image_name(self.index_file.resolve().name):
            raise ValueError(f"The index cannot be {str(self.index_file)!r}, an image's name.")
        self.exclude = [exclude] if isinstance(exclude, str) else list(map(os.fspath, exclude))
        self.method, self.n_jobs, self.verbose = method, n_jobs, verbose
        self._snapshot: Snapshot | None = None

    def update(self, *, prune: bool = False, reset_exclude: bool = False) -> UpdateReport:
        """Build the index, or read the new and changed files and drop the deleted ones.

        Work is saved, and can be searched, as it is done. An interrupted update goes on from there.

        Parameters
        ----------
        prune : bool, default=False
            Drop every image whose file is not there. Otherwise, when most of a folder or
            subfolder has gone, as on a drive that is not mounted, its images are kept.
        reset_exclude : bool, default=False
            Forget the patterns that the index remembers, and keep only those of `exclude`.

        Returns
        -------
        report : UpdateReport

        Raises
        ------
        IndexBusyError
            If another process is updating the index.
        IndexFileError
            If the file is damaged, of a newer format, another folder's, or cannot be written.
        """
        if self.folder is None:
            raise ValueError("This index has no folder to update from. Use add and remove.")
        os.scandir(self.folder).close()  # A missing folder is the error, not its index.
        with writing(self.index_file) as store:
            check_kind(store, has_folder=True)
            remembered = [] if reset_exclude else store.get("exclude", [])
            exclude = list(dict.fromkeys([*remembered, *self.exclude]))
            update = Update(store, self.folder, self.n_jobs, self.verbose)
            return update.run(self.method, exclude, prune)

    def add(self, images: Any, ids: Iterable[str]) -> None:
        """Put images in a store that has no folder. If any of them is unusable, none is added.

        Parameters
        ----------
        images : list of paths, bytes, binary files, PIL images or arrays
            Only their descriptions are kept.
        ids : list of str
            One for each image. Adding an id again replaces its image.
        """
        names = _by_id.as_ids(ids)
        images = as_image_list(images) if names else list(images)
        if len(images) != len(names):
            raise ValueError(f"Each image needs one id; got {len(images)} and {len(names)}.")
        with self._writing_by_id() as store:
            if names:
                _by_id.add(store, images, names, self.method, self.n_jobs)

    def remove(self, ids: Iterable[str]) -> int:
        """Take images out of a store that has no folder, and return how many of them it held."""
        names = _by_id.as_ids(ids)
        with self._writing_by_id() as store:
            return _by_id.remove(store, names, self.n_jobs)

    def search(
        self,
        like: Any,
        n_neighbors: int = 12,
        *,
        unlike: Any = None,
        box: Box | None = None,
        color: bool = True,
        match: bool = True,
    ) -> list[Hit]:
        """Find the very thing, and then what looks most like it. It does not update.

        Parameters
        ----------
        like : list of paths, bytes, binary files, PIL images, arrays or hits
            Look-alikes are like all of them, and a match is of any one.
            Files of the folder are left out of the hits, but their copies are not.
            A `Hit` of an earlier search is feedback: it steers the look-alikes, is not matched,
            and does not come back.
        n_neighbors : int, default=12
        unlike : list of images or hits, default=None
            Images to move away from.
        box : (left, top, right, bottom), default=None
            Search by this part of the first image, in its pixels as a viewer shows it.
        color : bool, default=True
            False goes by pattern alone. It needs the embedding.
        match : bool, default=True
            False gives look-alikes alone, and is quicker. Only the embedding finds matches.

        Returns
        -------
        hits : list of Hit
            Matches come first, those with the most points in front.

        Warns
        -----
        PartialIndexWarning
            If some files are not yet read, or are out of reach.
        """
        check_integer(n_neighbors, "n_neighbors", 1)
        check_flag(color, "color")
        check_flag(match, "match")
        like = as_image_list(like)
        if box is not None and isinstance(like[0], Hit | Item):
            raise ValueError("A box needs the picture itself, not a hit.")
        unlike = as_image_list(unlike) if unlike is not None and len(unlike) else []
        with self._searching(match) as (store, snapshot):
            if self.folder is None and not snapshot.status(store).searchable:
                return []
            view = snapshot.view(store, COLOR if color else PATTERN)[0]
            match = match and view.recipe.is_embedding

            def read(source: Any, i: int, is_liked: bool) -> Query:
                if isinstance(source, Hit | Item):
                    return stored_query(store, view.key[0], view.recipe, source)
                part = box if is_liked and i == 0 else None
                return read_query(view.recipe, source, i, part, match and is_liked)

            liked = [read(source, i, True) for i, source in enumerate(like)]
            unliked = [read(source, i, False) for i, source in enumerate(unlike)]
            own = OwnFiles(self.folder, liked + unliked)
            left_out = own.images(store) + [query.image for query in liked + unliked if query.image]
            best = snapshot.hits(store, liked, unliked, int(n_neighbors), left_out, color)
            found = [
                (self._path(name), distance, name, place)
                for image, distance, place in best
                for name in store.names_of(image)
                if name not in own
            ]
        return [Hit(rank, *hit) for rank, hit in enumerate(found[:n_neighbors], 1)]

    def duplicates(self) -> list[list[Any]]:
        """Find the copies of each picture. Nothing is deleted, and the index is not updated.

        A copy may be resized, re-saved, turned, mirrored, grey, framed or mildly cropped. Another
        photo of the same thing is not one. In a folder, each pair's files are compared last, which
        tells apart two forms from one template. A store has no files for that.

        Returns
        -------
        groups : list of lists of paths, or of ids in a store with no folder
            The largest group is first. In each, the best copy is: in colour, with the most
            pixels inside any border, with no border, and then the largest file. A link and its
            target count as one file.
        """
        groups = self._grouped(
            partial(_grouping.duplicates, folder=self.folder), needs_keypoints=True
        )
        if self.folder is not None:
            groups = [group for group in map(_without_links, groups) if len(group) > 1]
        return groups

    def groups(self) -> list[list[Any]]:
        """Sort all the images by look, with no number of groups to choose.

        Returns
        -------
        groups : list of lists of paths, or of ids in a store with no folder
            The largest group is first, and in each the most typical image.
        """
        return self._grouped(_grouping.groups, needs_keypoints=False)

    def vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the images' ids, or paths relative to the folder, sorted, and their vectors."""
        with self._reading() as (store, snapshot):
            if snapshot.has_old_vectors:
                names, vectors = store.old_vectors()
                message = "These are the vectors of an earlier sktexton, until an update completes."
                warnings.warn(message, PartialIndexWarning, stacklevel=2)
            else:
                view = snapshot.view(store, COLOR)[0]
                images = {n: e.image or 0 for n, e in store.entries().items() if not e.is_missing}
                rows = view.positions(np.array(list(images.values()), int))
                names = [name for name, row in zip(images, rows, strict=True) if row >= 0]
                vectors = view.vectors[rows[rows >= 0]]
                self._warn_if_partial(snapshot.status(store), match=False)
        order = np.argsort(names)
        return np.array(names)[order], vectors[order]

    def status(self) -> Status:
        """Tell how many images can be searched, and how many cannot yet."""
        with self._reading() as (store, snapshot):
            return snapshot.status(store)

    def _grouped(
        self, sort: Callable[..., list[list[str]]], needs_keypoints: bool
    ) -> list[list[Any]]:
        with self._searching(needs_keypoints) as (store, snapshot):
            view = snapshot.view(store, COLOR)[0]
            if not view.recipe.is_embedding:
                raise ValueError(
                    f"This needs the embedding, and the index uses {view.recipe.method}. Run "
                    "`sktexton index FOLDER --method embedding`."
                )
            # This can take minutes, and a writer that waited for it would keep searches out.
            store.db.execute("COMMIT")
            try:
                groups = sort(store, view, self.n_jobs)
            except (IndexFileError, LookupError):
                if store.get("revision") == snapshot.revision:
                    raise
                raise IndexBusyError("Images left the index meanwhile. Try again.") from None
        return [[self._path(name) or name for name in names] for names in groups]

    def _path(self, name: str) -> Path | None:
        return self.folder and path_in(self.folder, name, self.index_file)

    @contextmanager
    def _writing_by_id(self) -> Iterator[Store]:
        if self.folder is not None:
            raise ValueError("This index follows its folder. Change the files, and call update.")
        with writing(self.index_file, patience=WAIT_SECONDS) as store:
            check_kind(store, has_folder=False)
            yield store

    @contextmanager
    def _reading(self) -> Iterator[tuple[Store, Snapshot]]:
        with reading(self.index_file) as store:
            snapshot = self._snapshot
            if snapshot is None or snapshot.revision != store.get("revision"):
                check_kind(store, has_folder=self.folder is not None)
                if self.folder is not None:
                    check_folder(store, self.folder)
                snapshot = self._snapshot = Snapshot(store, self.n_jobs)
            yield store, snapshot

    @contextmanager
    def _searching(self, match: bool) -> Iterator[tuple[Store, Snapshot]]:
        """Read the index, once any embedding rows of format 1 have been described again."""
        with self._reading() as (store, snapshot):
            if not (snapshot.has_old_vectors and self.folder and self.folder.is_dir()):
                yield store, snapshot
                return self._warn_if_partial(snapshot.status(store), match)
        try:
            with suppress(IndexBusyError), writing(self.index_file) as store:
                Update(store, self.folder, self.n_jobs, self.verbose).describe_old_rows()
        except ReadOnlyError as error:
            raise IndexFileError(
                f"The index {str(self.index_file)!r} is from an earlier sktexton, and cannot be "
                "written. Run `sktexton index FOLDER` with the right to write it, or index the "
                "folder elsewhere with --index FILE."
            ) from error
        with self._reading() as (store, snapshot):
            yield store, snapshot
            self._warn_if_partial(snapshot.status(store), match)

    def _warn_if_partial(self, status: Status, match: bool) -> None:
        if message := status.caveat(match):
            warnings.warn(message, PartialIndexWarning, stacklevel=3)


def _without_links(paths: list[Path]) -> list[Path]:
    """Keep one path to each file, its own if that is there: deleting it would break the links."""
    kept: dict[str, Path] = {}
    for path in paths:
        target = os.path.realpath(path)
        if target not in kept or not path.is_symlink():
            kept[target] = path
    return list(kept.values())
