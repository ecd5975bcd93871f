"""The public face of an index. It checks arguments, opens one state of the file, and delegates."""

import copy
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from .._progress import showing_progress
from .._threads import count_threads
from .._validation import check_flag, check_integer, check_n_jobs
from ..descriptors import ImageTransformer
from ..duplicates import Dependents
from ..images import as_image_list, is_image_name
from ..matching import Result
from ..tables import check_encoding
from . import storage
from .attributes import Attributes, Where
from .database import Database, IndexFile, hold_back_forks, sharing_connections
from .duplicates import Content, Failures, contents_of, held_already, sets_among
from .errors import DamagedDataError, EmptyIndexError, OutdatedError, PartialIndexWarning
from .groups import groups_of
from .method import COLOR, PATTERN, Choice
from .results import DuplicateSets, Hit, Hits, Status, Tag, UpdateReport
from .search import (
    Box,
    OpenIndex,
    Options,
    as_hits,
    check_where,
    checked,
    file_fields,
    search,
    select,
)
from .snapshot import Snapshot, VectorSpace
from .sources import (
    DEFAULT_NAME,
    NO_TABLE,
    Folder,
    Source,
    Store,
    Table,
    as_given,
    as_ids,
    as_table_source,
)
from .tags import tag_all
from .writer import Writer

T = TypeVar("T")
N_TRIES = 3  # Of a search that a writer overtakes.
NOT_RANKED = Result(0, 0.0, 0.0, 0.0)  # What `select` has for each hit.

hold_back_forks()  # The imports above have registered the hooks whose locks a writer needs.


def _repair_and_retry(answer: Callable[..., T]) -> Callable[..., T]:
    """If a method finds the index damaged or outdated, repair that, and call the method again."""

    @wraps(answer)
    def wrapper(index: "ImageIndex", *arguments: Any, **options: Any) -> T:
        with showing_progress(index.verbose):
            try:
                return answer(index, *arguments, **options)
            except DamagedDataError:
                with index._file.repairing() as db:
                    Writer(db, index._current(db).method, index.n_jobs).repair()
                    db.commit()
            except OutdatedError:
                index._source.extract_again(index.n_jobs)
            return answer(index, *arguments, **options)

    return wrapper


class ImageIndex:
    """A retrieval pipeline that is kept on disk, for a folder of images or for a store of them.

    The index is one SQLite file. The pictures are never written to. Keep the object for as long
    as you search: it loads the vectors once, and again only when the file has changed. Threads
    may share it.

    Parameters
    ----------
    folder : path or None
        The images, at any depth. None makes a store, which is filled by `add`.
    index_file : path, default=None
        Where the index is kept. None is ``.sktexton.db`` in the folder; a store needs a path.
    method : str, ImageTransformer or Pipeline, default=None
        A name that `make_retrieval_pipeline` knows, a descriptor, or a pipeline of a descriptor and
        a ranker, such as a fitted ``GridSearchCV`` or its ``best_estimator_``. The index keeps a
        pipeline's distance and re-rankers, and a fitted descriptor as it is fitted. An unfitted
        one is fitted to the index's images. None keeps the index's own method, or starts with
        "embedding". `update` changes a folder's.
        An index holds no code, so a class of your own must be passed each time.
    metric : str, default=None
        A distance that `Retriever` knows. None keeps the index's own, or starts with the
        descriptor's.
    exclude : list of str, default=()
        Glob patterns of files and folders to leave out, such as ``"drafts"`` or ``"*_small.jpg"``.
        `update` adds them to those that the index remembers.
    table : path or DataFrame, default=None
        A CSV or a workbook with headings, whose rows name the folder's pictures or subfolders and
        give their attributes. It is read again whenever it has changed. `update` remembers its
        path. A pandas DataFrame is copied as it is now, and is not remembered.
    file_column : str, default=None
        The heading of the table's column that names the pictures, where that is in doubt.
    encoding : str, default=None
        The encoding of a CSV, such as ``"cp1250"``. None reads Unicode, or else Windows-1252.
        `update` remembers it with the table, as it does ``file_column``.
    n_jobs : int, default=-1
        The number of threads, or of workers under a joblib backend. -1 is all of them.
    verbose : bool, default=False
        Whether long jobs show progress bars: `update`, `add`, `tag`, `duplicates` and `groups`.

    See Also
    --------
    make_retrieval_pipeline : The same search in memory, for tuning and evaluation.
    match_images : Tell whether just two images show the same object.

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
        method: Any = None,
        metric: str | None = None,
        exclude: Iterable[str] = (),
        table: Any = None,
        file_column: str | None = None,
        encoding: str | None = None,
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        self._choice = Choice(method, metric)
        check_n_jobs(n_jobs)
        check_encoding(encoding)
        if index_file is None:
            if folder is None:
                raise ValueError("A store with no folder needs an index_file.")
            index_file = Path(folder, DEFAULT_NAME)
        if table is not None and folder is None:
            raise ValueError("A table is for a folder. Give a store's attributes to `add`.")
        # A relative path means what it does now, wherever this process or a worker goes later.
        self._given_file, self._file = Path(index_file), IndexFile(Path(index_file).absolute())
        if is_image_name(self.index_file.resolve().name):
            raise ValueError(f"The index cannot be {str(self.index_file)!r}, an image's name.")
        self.exclude = [exclude] if isinstance(exclude, str) else list(map(os.fspath, exclude))
        self.method, self.metric, self.n_jobs, self.verbose = method, metric, n_jobs, verbose
        self.table, self.file_column, self.encoding = as_table_source(table), file_column, encoding
        self._source: Source = Store(self._file, self._choice)
        if folder is not None:
            given = Table(self.table, file_column, encoding)
            self._source = Folder(Path(folder), self._file, self._choice, self.exclude, given)
        self._snapshot: Snapshot | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_snapshot": None}  # A copy loads its own.

    @property
    def folder(self) -> Path | None:
        """The folder as it was given, or in full once the working directory has changed."""
        return self._source.folder

    @property
    def index_file(self) -> Path:
        """The index's file as it was given, or in full once the working directory has changed."""
        return as_given(self._given_file, self._file.path)

    def update(
        self, *, prune: bool = False, reset_exclude: bool = False, reset_table: bool = False
    ) -> UpdateReport:
        """Build the index, or read the new and changed files and drop the deleted ones.

        Work is saved, and can be searched, as it is done. An interrupted update goes on from there.

        Parameters
        ----------
        prune : bool, default=False
            Erase all that is kept of files that are not there. Otherwise those that are out of
            reach are kept, and those that have gone are remembered for 30 days.
        reset_exclude : bool, default=False
            Forget the patterns that the index remembers, and keep only those of `exclude`.
        reset_table : bool, default=False
            Forget the table that the index remembers.

        Returns
        -------
        report : UpdateReport
            Its notes tell how a table was read and which columns name the pictures, of its rows
            without pictures, and of pictures without rows.

        Raises
        ------
        IndexBusyError
            If another process is updating the index.
        IndexFileError
            If the file is damaged, of a newer format or another folder's, or if it must be
            written and cannot be.
        """
        with showing_progress(self.verbose):
            return self._source.update(prune, reset_exclude, reset_table, self.n_jobs)

    def add(self, images: Any, ids: Iterable[str], attributes: Any = None) -> None:
        """Put images in a store that has no folder. If any of them is unusable, none is added.

        Parameters
        ----------
        images : list of paths, bytes, binary files, PIL images or arrays
            Only their features, their keypoints and a thumbnail are kept.
        ids : list of str
            One for each image. Adding an id again replaces its image.
        attributes : list of dict, default=None
            One for each image, from names to texts or numbers. None keeps any that an id has.
            A store can have 256 names of up to 200 characters, an image 100,000 characters of
            text, and an integer 64 bits.
        """
        with showing_progress(self.verbose):
            self._source.add(images, ids, attributes, self.n_jobs)

    def set_attributes(self, ids: Iterable[str], attributes: Any) -> None:
        """Replace all the attributes of some of a store's images, by a dict for each."""
        self._source.set_attributes(ids, attributes)

    def remove(self, ids: Iterable[str]) -> int:
        """Take images out of a store that has no folder, and return how many of them it held."""
        return self._source.remove(ids, self.n_jobs)

    def search(
        self,
        like: Any = None,
        n_neighbors: int = 12,
        *,
        text: str | None = None,
        unlike: Any = None,
        unlike_text: str | None = None,
        box: Box | None = None,
        color: bool = True,
        match: bool = True,
        where: Where | None = None,
        per: str | None = None,
        labels: str | None = None,
    ) -> Hits:
        """Find the same object, and then the most similar images. It does not update.

        Parameters
        ----------
        like : list of paths, bytes, binary files, PIL images, arrays or hits, default=None
            The similar images are like all of them, and a match is of any one.
            Files of the folder are left out of the hits, but their copies are not.
            A `Hit` of an earlier search is relevance feedback: it steers the similar images, is
            not matched, and does not come back. If it is a match of the first picture, it is in the
            hits' ``approved_matches``.
        n_neighbors : int, default=12
        text : str, default=None
            What the hits should show, alone or to steer the similar images. It needs the method
            "siglip", or another with a CLIP or a SigLIP. With no picture, the files whose name or
            values have all its words come first, as `select` finds them. A ``-word`` or
            ``-"some words"`` in it is an `unlike_text`.
        unlike : list of images or hits, default=None
            Images to move away from. What shows the same object as one is no longer a match.
            With `per`, a hit takes all the pictures of its value with it.
        unlike_text : str, default=None
            What the hits should not show. The networks do not understand "not" in a `text`.
        box : (left, top, right, bottom), default=None
            Search by this part of the first image, in its pixels as a viewer shows it.
        color : bool, default=True
            False goes by pattern alone, so another colourway can match. It needs the embedding.
        match : bool, default=True
            False skips geometric verification, and is quicker. The hits are then the pipeline's.
        where : dict, default=None
            Hits must pass each of these: a column's name, with a value, a list of values, or a
            ``slice`` of numbers or ISO dates that includes both its ends. Text is compared apart
            from case and spacing. A picture with several rows passes if one of them does.
        per : str, default=None
            Give one hit for each value of this column, ranked by all its pictures together.
        labels : str, default=None
            The column whose values re-rank the similar images. They go to the index's own
            `KNNReRanker` or `LabelReRanker`, or else to a `LabelReRanker` that is fitted near the
            query. The query's own value has no vote.

        Returns
        -------
        hits : Hits
            A list. Matches come first, and among those the query's main subject. One score, from
            keypoints, colour and distance, orders the rest.

        Warns
        -----
        PartialIndexWarning
            If some files are not yet read, or are out of reach.
        """
        like, unlike = _as_examples(like), _as_examples(unlike)
        options = Options(
            like, unlike, n_neighbors, box, color, match, where, per, labels, text, (unlike_text,)
        )
        try:
            hits = self._hits(checked(options))
        except EmptyIndexError:
            if not self._source.may_be_empty:
                raise
            hits = Hits()
            hits.caveat = self.status().caveat(match)
        _warn(hits.caveat)
        return hits

    def select(
        self,
        where: Where | None = None,
        *,
        per: str | None = None,
        containing: str = "",
        offset: int = 0,
        limit: int | None = None,
    ) -> Hits:
        """List the images that pass a filter, with no query, in order of name.

        Parameters
        ----------
        where : dict, default=None
            As in `search`.
        per : str, default=None
            Give only the first image of each value of this column.
        containing : str, default=""
            Each of these words must start a word of an image's name or values, apart from case
            and accents. A single letter must be the whole word. An image whose name or value is
            the whole text comes first.
        offset : int, default=0
            The number of hits to skip.
        limit : int, default=None
            The most hits to return.

        Returns
        -------
        hits : Hits
            Their distances are 0.
        """
        check_where(where)
        check_integer(offset, "offset", 0)
        check_integer(1 if limit is None else limit, "limit", 0)
        try:
            with self._file.opened() as db:
                with db.transaction():
                    snapshot = self._searchable(db)
                    stored = snapshot.stored_attributes(db)
                needs_table = bool(where or containing.strip()) or per is not None
                attributes, caveat = self._attributes(db, snapshot, stored, needs_table)
                passing = attributes.passing(where, containing)
                files = select(attributes, passing, per, containing, snapshot.natural_order)
                found = [(file, NOT_RANKED) for file in files[offset:][:limit]]
                hits = as_hits(db, self._source, attributes, passing, found, offset + 1)
                hits.caveat = _joined(snapshot.caveat, caveat, hits.caveat)
        except EmptyIndexError:
            if not self._source.may_be_empty:
                raise
            hits, files = Hits(), []
        hits.total = len(files)
        _warn(hits.caveat)
        return hits

    def tag(
        self,
        images: Any,
        column: str,
        *,
        like: Any = None,
        unlike: Any = None,
        box: Box | None = None,
        color: bool = True,
        where: Where | None = None,
        per: str | None = None,
    ) -> list[Tag]:
        """Propose a value of a column for each picture, from the stored pictures that have one.

        Give it the options of a `search`, and the tag agrees with the hits of that search.

        Parameters
        ----------
        images : list of paths, bytes, binary files, PIL images or arrays; or None
            None is the index's own pictures that have no value there, in the order of their ids.
            A file of the folder is never tagged by its own value.
        column : str
        like, unlike : list of images or hits, default=None
            Relevance feedback, for each of the pictures. The value of an unwanted hit is given
            only if another picture that has it is a match.
        box : (left, top, right, bottom), default=None
            Go by this part of the first image, as in `search`.
        color : bool, default=True
            False goes by pattern alone.
        where : dict, default=None
            Only the pictures that pass this filter can give their value.
        per : str, default=None
            An unwanted hit takes with it all the pictures that have its value of this column.

        Returns
        -------
        tags : list of Tag
            Each is of a picture's main subject. A `label` is None unless it is probable.
        """
        sources = None if images is None else as_image_list(images)
        if box is not None and (sources is None or isinstance(sources[0], Hit)):
            raise ValueError("A box needs the picture itself.")
        check_flag(color, "color")
        check_where(where)
        feedback = _as_examples(like), _as_examples(unlike)
        return self._tag(sources, column, Options(*feedback, 1, box, color, where=where, per=per))

    def attributes(self, ids: Iterable[str]) -> list[dict[str, Any]]:
        """Return the attributes of some images, as their hits would have them."""
        names = as_ids(ids)
        return list(map(self._all_attributes().of, names))

    def columns(self) -> dict[str, list[Any]]:
        """Return each column of attributes, with its distinct values."""
        attributes = self._all_attributes()
        return {name: list(attributes.column(name).values) for name in attributes.headings}

    def duplicates(
        self, *, similar: bool = False, against: "ImageIndex | None" = None
    ) -> DuplicateSets:
        """Find the spare copies of each picture. Nothing is deleted, and nothing is updated.

        Nothing is lost if only the first of each set is kept. Each other file has the same bytes,
        or else exactly the same pixels and nothing else that the first lacks. No video, sidecar,
        link, library or table depends on it. Of identical files, the oldest stays.

        Parameters
        ----------
        similar : bool, default=False
            List near-duplicates instead, with the likeliest original first: smaller and
            recompressed copies, crops and other edits, bursts, screenshots and colourways. That is
            no claim that any of them can go.
        against : ImageIndex, default=None
            Tell which of these images the other index has already. Each set then starts with one
            of the other's files, and the rest are this one's.

        Returns
        -------
        sets : DuplicateSets
            Each is a list of paths, or of ids in a store with no folder. The largest is first.
            Links to one file count as one, and files that have changed are left out.

        Warns
        -----
        PartialIndexWarning
            If some files could not be checked.
        """
        check_flag(similar, "similar")
        if against is not None and not isinstance(against, ImageIndex):
            raise ValueError(f"against must be another ImageIndex; got {against!r}.")
        if against is not None and against._file.path.resolve() == self._file.path.resolve():
            raise ValueError("against must be another index, not this one.")
        seen: set[object] = set()
        folders = [root for index in (self, against) if index and (root := index._source.root)]
        failures = Failures()
        needed = None if similar else Dependents(folders, self._named_by_table(), failures.report)
        # A file is no proof that itself can go. Where the folders overlap, it is the inner one's.
        is_inside = len(folders) == 2 and folders[0].resolve() in folders[1].resolve().parents
        with showing_progress(self.verbose), ExitStack() as stack:
            listed = {
                index: stack.enter_context(index._listed(seen, needed, failures))
                for index in ((against, self) if is_inside else (self, against))
                if index is not None
            }
            if against is None:
                sets = sets_among(listed[self], similar, self.n_jobs, failures)
            else:
                sets = held_already(listed[self], listed[against], similar, self.n_jobs, failures)
        _warn(sets.caveat)
        return sets

    def groups(self) -> list[list[Any]]:
        """Sort all the images into groups of similar ones, with no number of groups to choose.

        Returns
        -------
        groups : list of lists of paths, or of ids in a store with no folder
            The largest group is first, and in each the most typical image.
        """
        snapshot, space = self._color_space(needs_descriptor=True)
        _warn(snapshot.caveat)
        with showing_progress(self.verbose):
            found = groups_of(snapshot, space)
        return [[self._source.path_of(name) or name for name in names] for names in found]

    def vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the images' ids, sorted, and their vectors. `get_transformer` makes more of them.

        In a folder, an id is the path relative to it.
        """
        snapshot, space = self._color_space(needs_descriptor=False)
        if snapshot.method.is_outdated:
            _warn("These are the vectors of an earlier sktexton, until an update completes.")
        _warn(snapshot.caveat)
        ids, vectors = space.rows.images, space.rows.vectors
        named = sorted((name, row) for row, i in enumerate(ids) for name in snapshot.names_of(i))
        return np.array([name for name, _ in named]), vectors[[row for _, row in named]]

    def get_transformer(self) -> ImageTransformer:
        """Return a fitted descriptor that maps new images into the space of `vectors`.

        It is a copy that can be pickled, so it goes on pairing with today's vectors whatever the
        index learns later. An update may fit the index again, so take the two together.

        Returns
        -------
        descriptor : ImageTransformer
            Pass it as another index's ``method`` to give that the same vector space.
        """
        return copy.deepcopy(self._color_space(needs_descriptor=True)[1].descriptor)

    def status(self) -> Status:
        """Tell how many images can be searched, and how many cannot yet."""
        with self._file.reading() as db:
            return self._current(db).status

    # These serve a front end, such as sktexton's own page.

    def connected(self) -> AbstractContextManager[None]:
        """Return a context within which this thread's reading calls share one connection.

        That saves a little time. Each call still sees the index as it is by then.
        """
        return sharing_connections()

    def look_up(self, ids: Iterable[str]) -> dict[str, Hit]:
        """Return a hit for each of some ids that is searchable, with no rank and no attributes."""
        names = as_ids(ids)
        with self._file.reading() as db:
            found = storage.facts_of(db, names)
        return {name: self._as_hit(name, found[name]) for name in names if name in found}

    def find_key(self, key: str) -> Hit | None:
        """Look up the file that has a `Hit`'s key, or else another with the same contents.

        So a key outlives a new name, a new date and a new index.
        """
        with self._file.reading() as db:
            found = storage.facts_by_key(db, key)
        name = min(found, key=lambda name: (found[name].key != key, name), default=None)
        return None if name is None else self._as_hit(name, found[name])

    def unchanged(self, hits: Iterable[Hit]) -> list[Hit]:
        """Return those hits whose files are still as they were, in the index and in the folder."""
        if not (hits := list(hits)):
            return []
        with self._file.reading() as db:
            found = storage.facts_of(db, [hit.id for hit in hits])
        kept = (hit for hit in hits if hit.id in found and found[hit.id].key == hit.key)
        return [hit for hit in kept if self._source.is_unchanged(hit.id, found[hit.id])]

    def table_revision(self) -> str:
        """Return a text that changes whenever the table's file does, without reading that."""
        return self._source.table_revision()

    def folder_changes(self) -> str:
        """List the folder, and return "" if an update would find no image new, changed or gone.

        Otherwise return a text that changes with each further change.
        """
        return self._source.folder_changes()

    def thumbnail(self, id: str) -> Image.Image | None:
        """Return the small picture that is kept of an image. It is all that a store can show."""
        with self._file.reading() as db:
            found = storage.intact_keypoints(db, storage.image_named(db, id) or 0)
        return found.thumbnail_with_borders() if found else None

    @_repair_and_retry
    def _hits(self, options: Options) -> Hits:
        for _ in range(N_TRIES):
            with self._opened_for(options) as (index, caveat):
                hits, is_overtaken = search(index, options)
            if not is_overtaken:
                break
        hits.caveat = _joined(caveat, hits.caveat)
        return hits

    @_repair_and_retry
    def _tag(self, sources: list[Any] | None, column: str, options: Options) -> list[Tag]:
        with self._opened_for(options._replace(per=column)) as (index, caveat):
            _warn(caveat, stacklevel=5)
            return tag_all(index, sources, column, options)

    @_repair_and_retry
    def _color_space(self, needs_descriptor: bool) -> tuple[Snapshot, VectorSpace]:
        with self._file.reading() as db:
            snapshot = self._searchable(db, needs_descriptor)
            return snapshot, snapshot.space(db, COLOR)

    @contextmanager
    def _opened_for(self, options: Options) -> Iterator[tuple[OpenIndex, str]]:
        """Open one state of the index for a search, and say what that state leaves out."""
        with self._file.opened() as db:
            with db.transaction():
                snapshot = self._searchable(db, needs_descriptor=True)
                has_text = options.text or options.unlike_texts
                if has_text and not snapshot.status.knows_words:
                    raise ValueError(
                        f"This index uses {snapshot.method.name}, which does not support text "
                        f"queries. {self._source.advice_on_text()}"
                    )
                space = snapshot.space(db, COLOR if options.color else PATTERN)
                inverted = snapshot.inverted_file(db, space) if options.match else None
                network_vectors = snapshot.network_vectors(db, space) if has_text else None
                stored = snapshot.stored_attributes(db)
            needs_table = bool(options.where) or (options.per, options.labels) != (None, None)
            attributes, caveat = self._attributes(db, snapshot, stored, needs_table)
            n_threads = count_threads(self.n_jobs)
            index = OpenIndex(
                db, self._source, snapshot, attributes, space, n_threads, inverted, network_vectors
            )
            gaps = snapshot.caveat_on_matching if options.match else snapshot.caveat
            yield index, _joined(gaps, caveat)

    def _current(self, db: Database) -> Snapshot:
        """Return the snapshot of the state that a transaction sees."""
        snapshot = self._snapshot
        if snapshot is None or snapshot.revision != db.get("revision", ""):
            self._source.check(db)
            snapshot = self._snapshot = Snapshot(db, self._choice, self.n_jobs)
        return snapshot

    def _searchable(self, db: Database, needs_descriptor: bool = False) -> Snapshot:
        snapshot = self._current(db)
        snapshot.check_choice()
        if needs_descriptor and snapshot.method and snapshot.method.descriptor is None:
            snapshot.method.require_descriptor(db.file)
        snapshot.check_not_empty(db)
        return snapshot

    def _attributes(
        self, db: Database, snapshot: Snapshot, stored: dict[str, Any], needs_table: bool
    ) -> tuple[Attributes, str]:
        """A table may be half edited, or out of reach. That stops only what needs it."""
        try:
            return snapshot.attributes(stored, self._source, *self._source.table_state(db)), ""
        except (OSError, ValueError) as error:
            if needs_table:
                raise
            caveat = f"This answer is partial: it has no attributes. {error}"
            return snapshot.attributes(stored, self._source, NO_TABLE, None), caveat

    def _all_attributes(self) -> Attributes:
        with self._file.opened() as db:
            with db.transaction():
                snapshot = self._searchable(db)
                stored = snapshot.stored_attributes(db)
            return self._attributes(db, snapshot, stored, needs_table=True)[0]

    def _as_hit(self, name: str, facts: storage.FileFacts) -> Hit:
        return Hit(0, self._source.path_of(name), 0.0, name, **file_fields(facts))

    def _named_by_table(self) -> list[Path]:
        root = self._source.root
        return [root / name for name in self._all_attributes().linked] if root else []

    @contextmanager
    def _listed(
        self, seen: set[object], needed: Dependents | None, failures: Failures
    ) -> Iterator[list[Content]]:
        with self._file.opened() as db:
            with db.transaction():
                snapshot = self._current(db)
                if not self._source.may_be_empty:
                    snapshot.check_not_empty(db)
            _warn(snapshot.caveat_on_matching, stacklevel=5)
            yield contents_of(db, self._source.path_of, seen, needed, failures)


def _as_examples(images: Any) -> list[Any]:
    is_empty = images is None or (isinstance(images, Sized) and not len(images))
    return [] if is_empty else as_image_list(images)


def _joined(*sentences: str) -> str:
    return " ".join(each.strip() for each in sentences if each)


def _warn(message: str, stacklevel: int = 3) -> None:
    if message:
        warnings.warn(message, PartialIndexWarning, stacklevel=stacklevel)
