"""Where an index's images come from: a folder that it follows, or a store that is filled by id.

All that differs between the two is here, so the rest of the index does not ask which it has.
"""

import hashlib
import math
import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..images import Listing, Stamp, area_of, as_image_list, list_images, map_chunks
from ..tables import Linked, Sheet, check_encoding, quoted, read_attributes, sheet_of_frame
from . import storage
from .database import WAIT_SECONDS, Database, IndexFile
from .errors import EmptyIndexError, IndexBusyError, IndexFileError, ReadOnlyError, damaged
from .method import Choice
from .results import Note, UpdateReport
from .snapshot import Snapshot
from .storage import Entry, FileFacts, State
from .update import Update, changes_nothing, is_unchanged, report_of
from .writer import Task, Writer, read_all

DEFAULT_NAME = ".sktexton.db"
# What a store takes. Every page and every filter goes through all its attributes, so one writer
# could otherwise slow it for everyone. Lengths are in characters.
MAX_ID, MAX_NAME, MAX_ROW = 4096, 200, 100_000
MAX_NAMES = 256  # Among all its images.


class Table(NamedTuple):
    """A folder's table. The user's file stays the truth, so an index keeps only its path."""

    source: Path | Sheet | None  # A data frame is copied to a sheet.
    file_column: str | None
    encoding: str | None


NO_TABLE = Table(None, None, None)


class Folder:
    """A folder of image files, with the table that describes them."""

    may_be_empty = False  # A search of an empty folder is a mistake, and so an error.

    def __init__(
        self, folder: Path, file: IndexFile, choice: Choice, exclude: list[str], table: Table
    ) -> None:
        # A relative path means what it does now, wherever this process or a worker goes later.
        self.root, self._given = folder.absolute(), folder
        self.file, self.choice, self.exclude, self.table = file, choice, exclude, table
        self._latest_table: tuple[Any, Linked] | None = None  # With what it was read from.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest_table": None}

    @property
    def folder(self) -> Path:
        return as_given(self._given, self.root)

    def path_of(self, name: str) -> Path:
        """Return where a stored name lies. The index may have come from anyone."""
        if (relative := Path(name)).anchor or ".." in relative.parts or "\0" in name:
            raise damaged(self.file.path, "a path leads out of the folder")
        return self.folder / relative

    def is_unchanged(self, name: str, facts: FileFacts) -> bool:
        return is_unchanged(self.path_of(name), facts.stamp, facts.digest)

    def name_of(self, path: str) -> str | None:
        """Return the name that a file would have in the index, if it lies in the folder."""
        whole, top = Path(os.path.abspath(path)), os.path.abspath(self.root)
        return whole.relative_to(top).as_posix() if whole.is_relative_to(top) else None

    def is_same_file(self, name: str, path: str) -> bool:
        """Tell whether a stored file is the one at a path, by whatever link or spelling."""
        stored = os.path.join(self.root, name)
        try:
            status, other = os.stat(stored), os.stat(path)
        except OSError:
            return False
        # A hard link counts as a copy, and some shares number every file 0.
        is_certain = status.st_ino != 0 and status.st_nlink == 1
        return os.path.samestat(status, other) and (
            is_certain or _canonical(stored) == _canonical(path)
        )

    def check(self, db: Database) -> None:
        """Refuse a store, and the index of another folder."""
        _check_kind(db, has_folder=True)
        self._check_owner(db)

    def folder_changes(self) -> str:
        try:
            with self.file.opened() as db:
                with db.transaction():
                    remembered = db.get("exclude", [])
                listing = list_images(self.root, [*remembered, *self.exclude])
                is_same = changes_nothing(db, self.root, listing)
        except EmptyIndexError:
            listing = list_images(self.root, self.exclude)
            is_same = not listing.images
        return "" if is_same else hashlib.sha256(ascii(listing.images).encode()).hexdigest()

    def advice_on_text(self) -> str:
        return 'To switch, update it with `method="siglip"`.'

    # Attributes

    def table_state(self, db: Database) -> tuple[Table, Any]:
        """Return the table in use, with what changes whenever its contents do."""
        table = self._table_in_use(db)
        if not isinstance(table.source, Path):
            return table, table.source and (id(table.source), table.file_column)
        try:
            status = table.source.stat()
        except FileNotFoundError:
            raise ValueError(f"The table {str(table.source)!r} is not there.") from None
        return table, (table, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)

    def table_revision(self) -> str:
        source = self.table.source
        if source is None:
            with suppress(IndexFileError, ValueError), self.file.opened() as db:
                source = self._table_in_use(db).source
        try:
            return str(Stamp.of(source.stat())) if isinstance(source, Path) else ""
        except OSError:
            return "out of reach"

    def read_table(self, table: Table, state: Any, names: list[str]) -> Linked | None:
        """The latest is kept, so that the search after an update does not read it again."""
        if table.source is None:
            return None
        latest = self._latest_table
        if latest is None or latest[0] != (state, names):
            options = table.file_column, table.encoding, self.root.name
            latest = (state, names), read_attributes(table.source, names, *options)
            self._latest_table = latest
        return latest[1]

    def _table_in_use(self, db: Database) -> Table:
        """What is given overrules what is remembered. Remembered options go with their table."""
        source, file_column, encoding = self.table
        with db.transaction(), db.parsing("a setting"):
            path, known_column, known_encoding = map(db.get, ["table", "file_column", "encoding"])
            remembered = path and self.root / path
            check_encoding(known_encoding)
        if source is None or (isinstance(source, Path) and self._as_stored(source) == path):
            source, file_column = source or remembered or None, file_column or known_column
            encoding = encoding or known_encoding
        if source is None and file_column is not None:
            raise ValueError("`file_column=` names a column of a table, and there is no table.")
        if source is None and encoding is not None:
            raise ValueError("`encoding=` is that of a table, and there is no table.")
        return Table(source, file_column, encoding)

    def _remember_table(self, db: Database, table: Table) -> None:
        db.set("table", self._as_stored(table.source) if isinstance(table.source, Path) else None)
        db.set("file_column", table.file_column)
        db.set("encoding", table.encoding)

    def _as_stored(self, table: Path) -> str:
        """Keep a path within the folder as a relative one, which moves with it."""
        path, top = Path(os.path.realpath(table.parent), table.name), os.path.realpath(self.root)
        return (path.relative_to(top) if path.is_relative_to(top) else path).as_posix()

    def _with_table_notes(self, db: Database, report: UpdateReport, table: Table) -> UpdateReport:
        """Tell which columns were used, and of any gaps. A table that is given must be usable."""
        if table.source is None:
            return report
        with db.transaction():
            names = list(map(os.fsdecode, storage.names_by_image(db)[1]))
        path = table.source if isinstance(table.source, Path) else Path("the data frame")
        try:
            linked: Any = self.read_table(*self.table_state(db), names)
        except (OSError, ValueError) as error:
            if self._has_given_table:
                raise
            notes = [Note(path, f"{error} Fix it, or forget it by `update(reset_table=True)`")]
        else:
            unlinked = sorted({*names} - {*linked.rows})
            texts = dict.fromkeys(linked.absent, f"it is in {path.name}, but not in the folder")
            texts |= dict.fromkeys(unlinked, f"it has no row in {path.name}")
            notes = [Note(path, text) for text in linked.notes]
            notes += [Note(self.folder / name, text) for name, text in texts.items()]
        return replace(report, notes=report.notes + notes)

    @property
    def _has_given_table(self) -> bool:
        return any(each is not None for each in self.table)

    # Writing

    def update(
        self, prune: bool, reset_exclude: bool, reset_table: bool, n_jobs: int | None
    ) -> UpdateReport:
        os.scandir(self.folder).close()  # A missing folder is the error, not its index.
        if isinstance(self.table.source, Path):
            self.table.source.stat()
        try:
            with self.file.writing() as db:
                _check_kind(db, has_folder=True)
                remembered = [] if reset_exclude else db.get("exclude", [])
                exclude = list(dict.fromkeys([*remembered, *self.exclude]))
                if reset_table:
                    self._remember_table(db, NO_TABLE)
                update = self._start_update(db, exclude, prune, n_jobs)
                report = update.run(self.choice, self.folder)
                report = self._with_table_notes(db, report, table := self._table_in_use(db))
                if self._has_given_table and isinstance(table.source, Path):  # It proved usable.
                    db.claim(WAIT_SECONDS)
                    self._remember_table(db, table)
                    db.commit()
                return report
        except ReadOnlyError:
            if not (prune or reset_exclude or reset_table):
                with suppress(EmptyIndexError), self.file.opened() as db:
                    if unchanged := self._report_if_up_to_date(db):
                        return self._with_table_notes(db, unchanged, self._table_in_use(db))
            raise

    def extract_again(self, n_jobs: int | None) -> None:
        """Bring the features to this version of the descriptor, if the files and index allow."""
        if self.root.is_dir():
            with suppress(ReadOnlyError, IndexBusyError), self.file.writing() as db:
                update = self._start_update(db, db.get("exclude", []), False, n_jobs)
                update.run(self.choice, self.folder, only_known=True)

    def add(self, *_: Any) -> NoReturn:
        raise ValueError("This index follows its folder. Change the files, and call update.")

    set_attributes = remove = add

    def _start_update(
        self, db: Database, exclude: list[str], prune: bool, n_jobs: int | None
    ) -> Update:
        entries, listing = storage.file_entries(db), list_images(self.root, exclude)
        if not prune:
            self._check_owner(db, entries, listing)
        db.set("has_folder", True)
        db.set("exclude", exclude)
        if listing.images or not entries:
            db.set("folder", os.path.realpath(self.root))
        return Update(db, self.root, listing, entries, prune, n_jobs)

    def _report_if_up_to_date(self, db: Database) -> UpdateReport | None:
        """A folder that has not changed needs no right to write."""
        with db.transaction():
            self.check(db)
            entries, n_methods = storage.file_entries(db), len(storage.records(db))
            snapshot, remembered = Snapshot(db, self.choice), db.get("exclude", [])
        if n_methods != 1 or snapshot.status.pending or snapshot.method.is_outdated:
            return None
        if self.choice.name not in (None, snapshot.method.record.method):
            return None
        snapshot.check_choice()
        listing = list_images(self.root, [*remembered, *self.exclude])
        if not changes_nothing(db, self.root, listing):
            return None
        return report_of(self.folder, listing, entries, entries, {}, {})

    def _check_owner(
        self, db: Database, entries: dict[str, Entry] | None = None, listing: Listing | None = None
    ) -> None:
        """Accept the folder that an index was made for or lies in, or that folder once moved."""
        recorded, folder = db.get("folder"), self.root
        if recorded == os.path.realpath(folder) or _is_same(db.file, folder / DEFAULT_NAME):
            return
        if recorded is not None and _is_same(recorded, folder):
            return
        entries = storage.file_entries(db) if entries is None else entries
        listing = listing or list_images(folder, db.get("exclude", []))
        if recorded is None and not listing.images:  # Format 1 named none; this may be unmounted.
            return
        # While the first folder is still there, another may take over only if nothing is lost.
        is_there = recorded is not None and os.path.isdir(recorded) and bool(os.listdir(recorded))
        if not _holds_share(listing, entries, 1.0 if is_there else 0.5):
            owner = "another folder" if recorded is None else f"another folder, {recorded!r}"
            n_images = sum(entry.is_held for entry in entries.values())
            raise IndexFileError(
                f"{str(db.file)!r} is the index of {owner}. Its {n_images} images are kept. Give "
                f"{str(folder)!r} an index of its own, or drop them with `update(prune=True)`."
            )


class Store:
    """Images that are added and removed by id, with no files. Each call is one commit."""

    may_be_empty = True
    root = folder = None

    def __init__(self, file: IndexFile, choice: Choice) -> None:
        self.file, self.choice = file, choice

    def path_of(self, name: str) -> None:
        return None

    def is_unchanged(self, name: str, facts: FileFacts) -> bool:
        return True

    def name_of(self, path: str) -> None:
        return None

    def is_same_file(self, name: str, path: str) -> bool:
        return False

    def check(self, db: Database) -> None:
        _check_kind(db, has_folder=False)

    def advice_on_text(self) -> str:
        return 'Add its images to a new store with `method="siglip"`.'

    def table_state(self, db: Database) -> tuple[Table, Any]:
        return NO_TABLE, None

    def table_revision(self) -> str:
        return ""

    def folder_changes(self) -> str:
        return ""

    def read_table(self, table: Table, state: Any, names: list[str]) -> None:
        return None

    def update(self, *_: Any) -> NoReturn:
        raise ValueError("This index has no folder to update from. Use add and remove.")

    def extract_again(self, n_jobs: int | None) -> None:
        """It has no pixels to do that with."""

    def add(self, images: Any, ids: Any, attributes: Any, n_jobs: int | None) -> None:
        names = as_ids(ids)
        images = as_image_list(images) if names else list(images)
        if len(images) != len(names):
            raise ValueError(f"Each image needs one id; got {len(images)} and {len(names)}.")
        rows = None if attributes is None else _as_attributes(attributes, len(names))
        if any(len(name) > MAX_ID for name in names):
            raise ValueError(f"An id can have up to {MAX_ID:,} characters.")
        with self._writing() as db:
            if not names:
                return
            _check_n_names(db, names, rows or [])
            if record := next(iter(storage.records(db).values()), None):
                self.choice.check_same(db, record, with_name=True)
                method = self.choice.method_of(record)
                method.require_descriptor(db.file)
            else:
                areas = map(area_of, images, range(len(images)))
                method = self.choice.method_to_write(db, lambda: list(areas))
            db.set("has_folder", False)
            writer = Writer(db, method, n_jobs)
            tasks = [Task(names[i], image, position=i) for i, image in enumerate(images)]
            for chunk in map_chunks(partial(read_all, method), tasks, n_jobs, title="Adding"):
                for reading in chunk:
                    if reading.error is not None:
                        raise reading.error
                    writer.put_file(reading.name, Entry(Stamp(0, 0, 0), writer.put_image(reading)))
            if rows is not None:
                _put_attributes(db, names, rows)
            writer.finish(is_thorough=False)
            db.commit()

    def set_attributes(self, ids: Any, attributes: Any) -> None:
        names = as_ids(ids)
        rows = _as_attributes(attributes, len(names))
        with self._writing() as db:
            _check_n_names(db, names, rows)
            _put_attributes(db, names, rows)
            db.commit()

    def remove(self, ids: Any, n_jobs: int | None) -> int:
        names = as_ids(ids)
        with self._writing() as db:
            if not any(storage.image_named(db, name) for name in names):
                return 0
            method = self.choice.method_of(next(iter(storage.records(db).values())))
            if method.is_outdated:
                method.require_descriptor(db.file)
            writer = Writer(db, method, n_jobs)
            n_removed = sum(map(writer.drop_file, names))
            writer.finish(is_thorough=False)
            db.commit()
        return n_removed

    @contextmanager
    def _writing(self) -> Iterator[Database]:
        with self.file.writing(patience=WAIT_SECONDS) as db:
            self.check(db)
            yield db


Source = Folder | Store


def as_table_source(table: Any) -> Path | Sheet | None:
    if table is None or isinstance(table, str | os.PathLike):
        return None if table is None else Path(table).absolute()
    if isinstance(table, Sheet):  # Another index's copy of a data frame.
        return table
    if not hasattr(table, "notna"):
        raise ValueError(
            f"table must be a path or a pandas DataFrame; got a {type(table).__name__}."
        )
    return sheet_of_frame(table)


def as_given(given: Path, absolute: Path) -> Path:
    """Return a path as it was given, or in full once the working directory has changed."""
    with suppress(OSError):  # The working directory may have been deleted.
        if given.absolute() == absolute:
            return given
    return absolute


def as_ids(ids: Any) -> list[str]:
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise ValueError(f"Expected a list of ids, got {ids!r}. Wrap it in a list.")
    names = list(ids)
    for name in names:
        if not isinstance(name, str) or not name:
            raise ValueError(f"An id must be a string that is not empty; got {name!r}.")
    return list(map(str, names))


def _as_attributes(rows: Any, n_ids: int) -> list[dict[str, Any]]:
    """Check a dict for each id. None and NaN are blanks, which are left out."""
    is_list = isinstance(rows, Iterable) and not isinstance(rows, Mapping)
    rows = list(rows) if is_list else [None]
    if len(rows) != n_ids or not all(isinstance(row, Mapping) for row in rows):
        raise ValueError(f"attributes must be a list of dicts, one for each of the {n_ids} ids.")
    checked: list[dict[str, Any]] = [{} for _ in rows]
    for row, kept in zip(rows, checked, strict=True):
        for name, given in row.items():
            value = _as_plain(given)
            is_infinite = isinstance(value, float) and math.isinf(value)
            is_value = isinstance(value, str | int | float | None) and not is_infinite
            if not (isinstance(name, str) and is_value):
                raise ValueError(
                    f"An attribute is a name with a text or a number; got {name!r}: {value!r}."
                )
            if value is not None and not (isinstance(value, float) and math.isnan(value)):
                kept[name] = value
        _check_sizes(kept)
    return checked


def _check_sizes(row: dict[str, Any]) -> None:
    for name, value in row.items():
        if len(name) > MAX_NAME:
            raise ValueError(
                f"The name of an attribute can have up to {MAX_NAME} characters; got "
                f"{quoted([name])}."
            )
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            raise ValueError(f"The integer of {name!r} must fit in 64 bits. Give a code as a text.")
    if sum(len(value) for value in row.values() if isinstance(value, str)) > MAX_ROW:
        raise ValueError(f"The texts of an image can have up to {MAX_ROW:,} characters in all.")


def _check_n_names(db: Database, ids: list[str], rows: list[dict[str, Any]]) -> None:
    """Only a new name can be refused, so a store from before the limit can still be written."""
    names = {name for row in rows for name in row}
    new, replaced = set(names), set(ids)
    for owner, row in storage.each_attributes(db):
        new.difference_update(row)
        if not new:  # That is usually so after one row, whatever the size of the store.
            return
        if owner not in replaced:
            names.update(row)
    if len(names) > MAX_NAMES:
        raise ValueError(
            f"A store can have up to {MAX_NAMES} names of attributes among all its images. With "
            f"{quoted(sorted(new))}, it would have {len(names):,}."
        )


def _as_plain(value: Any) -> Any:
    """Take what NumPy, pandas and databases give for a number or a blank."""
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, np.generic):
        return value.item()
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def _put_attributes(db: Database, ids: list[str], rows: list[dict[str, Any]]) -> None:
    for name, row in zip(ids, rows, strict=True):
        if storage.image_named(db, name) is None:
            raise ValueError(f"{name!r} is not in the store.")
        storage.put_attributes(db, name, row)


def _check_kind(db: Database, has_folder: bool) -> None:
    if db.get("has_folder", has_folder) != has_folder:
        kind = "a store of images by id, with no folder" if has_folder else "a folder's index"
        raise IndexFileError(f"{str(db.file)!r} is {kind}. It was left untouched.")


def _holds_share(listing: Listing, entries: Mapping[str, Entry], share: float) -> bool:
    """Tell whether a folder holds this share of an index's images, by name and size."""
    held = {name: entry for name, entry in entries.items() if entry.is_held}
    held = {name: entry for name, entry in held.items() if entry.state == State.PRESENT} or held
    found = [name for name in held if name in listing.images]
    n_same = sum(listing.images[name].size == held[name].stamp.size for name in found)
    return n_same >= share * len(held)


def _is_same(first: str | Path, second: str | Path) -> bool:
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)


def _canonical(path: str) -> str:
    return unicodedata.normalize("NFC", os.path.realpath(path)).casefold()
