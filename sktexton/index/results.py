"""What an index tells its user."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from ..matching import Match


@dataclass(frozen=True)
class Hit:
    """A search result.

    Attributes
    ----------
    rank : int
        From 1.
    path : Path or None
        It starts with the index's folder. A store with no folder has none.
    distance : float
        The distance between its vector and the query's, or for a text query, 1 less their cosine.
        After re-ranking, it need not rise with rank.
    id : str
        The id that it was added by, or its path relative to the folder. `ImageIndex.vectors` and
        `DuplicateSet` give the same ids.
    match : Match or None
        Where the query lies in it, and it in the query, if `confidence` is 0.7 or more.
    likely : bool
        Whether it is no match, but `confidence` is 0.5 or more.
    attributes : dict
        Its cells of the folder's table, and its ``folder``; or what a store was given for it.
    confidence : float
        The probability that the query shows the same object, or with ``per`` the same product. It
        is 0 where keypoints found nothing, or were not asked.
    by_name : bool
        Whether a text query found it by its name or its values, and not by what it shows.
    key : str
        It stands for the file in a URL, and changes with its contents. See `ImageIndex.find_key`.
    size : (width, height) or None
        In pixels, as a viewer shows it. It is None until the image has keypoints.
    n_bytes : int
        The size of its file, or 0 in a store.

    See Also
    --------
    sktexton.ImageIndex.search : Returns a list of these.
    sktexton.Match : Where the query lies in a hit that shows the same object.
    """

    rank: int
    path: Path | None
    distance: float
    id: str = ""
    match: Match | None = None
    likely: bool = False
    attributes: dict[str, Any] = field(default_factory=dict, hash=False)
    confidence: float = 0.0
    by_name: bool = False
    key: str = field(default="", compare=False, repr=False)
    size: tuple[int, int] | None = field(default=None, compare=False, repr=False)
    n_bytes: int = field(default=0, compare=False, repr=False)


@dataclass(frozen=True)
class Tag:
    """A proposed value for one picture.

    Attributes
    ----------
    label : object or None
        None if no value is probable enough.
    confidence : float
        About how often the best guess is right, among pictures that are given this figure.
    guess : object or None
        That best guess, however unsure.
    id : str or None
        The picture's id, if it is one of the index's own unlabelled ones.

    See Also
    --------
    sktexton.ImageIndex.tag : Returns one of these for each picture.
    """

    label: Any
    confidence: float
    guess: Any = None
    id: str | None = None


@dataclass(frozen=True)
class Skipped:
    """A file or a subfolder that could not be used."""

    path: Path
    reason: str


@dataclass(frozen=True)
class Note:
    """Something to know about a file or a link that was used."""

    path: Path
    text: str


@dataclass(frozen=True)
class UpdateReport:
    """How many images an update added, changed, removed and left, and what it skipped.

    `missing` of the `unchanged` images are out of reach: they are kept, but are not hits.

    See Also
    --------
    sktexton.ImageIndex.update : Returns this report.
    """

    added: int
    changed: int
    removed: int
    unchanged: int
    skipped: list[Skipped]
    missing: int = 0
    notes: list[Note] = field(default_factory=list)


@dataclass(frozen=True)
class Status:
    """How complete an index is.

    Attributes
    ----------
    method : str or None
        The method that searches use, or the name of the descriptor's class.
    searchable : int
        The images that can be hits.
    pending : int
        The files that an update, running or interrupted, has yet to read.
    missing : int
        The images that are kept although their files are out of reach.
    unmatchable : int
        The images that can be found by similarity, but whose keypoints are still to be found.
    damaged : tuple of str
        The ids of the images whose features are damaged. An update extracts a folder's again,
        and a store's must be added again.
    can_ignore_color : bool
        Whether `search` takes ``color=False``.
    knows_words : bool
        Whether it takes ``text``.
    revision : str
        A text that changes whenever the index does.

    See Also
    --------
    sktexton.ImageIndex.status : Returns this.
    """

    method: str | None = None
    searchable: int = 0
    pending: int = 0
    missing: int = 0
    unmatchable: int = 0
    damaged: tuple[str, ...] = ()
    can_ignore_color: bool = False
    knows_words: bool = False
    revision: str = field(default="", compare=False)

    def caveat(self, match: bool = True) -> str:
        """Return a sentence on what an answer leaves out, or "" if it is complete."""
        gaps = [(self.pending, "not yet read"), (self.missing, "out of reach")]
        gaps.append((match * self.unmatchable, "from matching, as they lack keypoints"))
        names = ", ".join(map(repr, self.damaged[:10])) + (", ..." if self.damaged[10:] else "")
        gaps.append((len(self.damaged), f"whose features are damaged ({names})"))
        text = " and ".join(f"{n:,} {state}" for n, state in gaps if n)
        start = f"This answer is partial: it covers {self.searchable:,} images"
        return text and f"{start}, and leaves out {text}."


class Hits(list[Hit]):
    """A list of hits.

    Attributes
    ----------
    caveat : str
        What this answer leaves out, such as values that a filter could not compare, or "" if
        it is complete.
    nothing_fits : bool
        Whether no image that passes the filter seems to show the ``text``, so that the hits are
        merely the nearest. Only the model of "siglip" tells, and only of a search with no picture.
    approved_matches : tuple of Hit
        The stored images in ``like`` that its first picture matches, whether they were passed as
        hits or by their paths. They are not in the list, so a list with no match means "no match"
        only if this is empty too. Their ranks are 0.
    total : int or None
        From `ImageIndex.select`, the number of hits that there are with no ``offset`` or ``limit``.

    See Also
    --------
    Hit : One item of the list.
    sktexton.ImageIndex.search : Returns this list.
    """

    caveat = ""
    nothing_fits = False
    approved_matches: tuple[Hit, ...] = ()
    total: int | None = None


@dataclass(frozen=True)
class Member:
    """A file of a `DuplicateSet`.

    Attributes
    ----------
    id : str
    path : Path or None
    size : (width, height) or None
    n_bytes : int or None
    date : datetime or None
        When it was taken, or else when the file was last changed.
    differences : tuple of str
        How it differs from the first of its set, and empty if it has the same bytes. A spare file
        has "the same pixels". A near-duplicate is "smaller", "cropped", "blurred" and so on.
    identical_to : str or None
        The id of an earlier file of the set that has the same bytes.
    similarity : float
        From 0 to 1: its mean structural similarity (SSIM) with the first, once the two are
        registered. A part of the first that it lacks counts as 0.
    """

    id: str
    path: Path | None
    size: tuple[int, int] | None
    n_bytes: int | None
    date: datetime | None
    differences: tuple[str, ...] = ()
    identical_to: str | None = None
    similarity: float = 1.0


class DuplicateSet(list[Any]):
    """A list of paths, or of ids in a store with no folder.

    Attributes
    ----------
    ids : list of str
        Their ids, in the same order, as hits and `ImageIndex.vectors` have them.
    members : list of Member
        More about each, in the same order.
    reason : str
        Why the first is the one to keep. It is "" in a set of near-duplicates.

    See Also
    --------
    Member : What is known of each file.
    """

    def __init__(self, members: list[Member], reason: str) -> None:
        super().__init__(member.path or member.id for member in members)
        self.ids = [member.id for member in members]
        self.members, self.reason = members, reason


class DuplicateSets(list[DuplicateSet]):
    """A list of sets.

    Attributes
    ----------
    caveat : str
        The files that could not be checked, and why, or "" if there are none.

    See Also
    --------
    sktexton.ImageIndex.duplicates : Returns this list.
    """

    def __init__(self, sets: list[DuplicateSet], caveat: str = "") -> None:
        super().__init__(sets)
        self.caveat = caveat
