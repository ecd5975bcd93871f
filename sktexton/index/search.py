"""One search, from the user's images and options to the hits.

1. `read_examples` turns each image into a vector, and a `Query` for geometric verification.
2. `rank_files` turns the filter over files into one over rows. Identical files share a row, and
   may still be different products.
3. `search_gallery`, which a pipeline calls too, ranks the rows.
4. The rows become files again, and `as_hits` describes those.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .._validation import check_flag, check_integer
from ..images import ImageError, ImageSource, open_picture
from ..matching import LIKELY_CONFIDENCE, Filter, InvertedFile, Query, Result, search_gallery
from . import storage
from .attributes import Attributes, Passing, Where
from .database import Database
from .method import extract_features
from .results import Hit, Hits
from .snapshot import Snapshot, StoredGallery, VectorSpace, rows_of
from .sources import Source

MAX_TEXT = 10_000  # Characters. A model reads only the first sixty words or so.
# In a text query, -word and -"some words" are unwanted. A hyphen or a minus sign elsewhere is not.
# Word processors and phones turn the hyphen into an en dash, and the quotes into curly ones.
UNWANTED = re.compile(r'(?<!\S)[-\u2013](?:["\u201c]([^"\u201d]+)["\u201d]|([^\W\d_]\S*))')
MAX_UNWANTED = 10  # Each costs a run of the network.
# Of an unwanted text, where the wanted one weighs 1. With SigLIP, any weight from 0.3 to 1 all but
# cleared a colour from the first 15 of the buses and flowers of Wang, and let in no other kind.
UNLIKE_TEXT_WEIGHT = 0.6
BOX_PIXELS = 600_000  # As many as any descriptor, or the keypoints, would use.
Box = tuple[float, float, float, float]


class Options(NamedTuple):
    """The arguments of `ImageIndex.search`."""

    like: list[Any]
    unlike: list[Any]
    n_hits: int
    box: Box | None = None
    color: bool = True
    match: bool = True
    where: Where | None = None
    per: str | None = None
    labels: str | None = None
    text: str | None = None
    unlike_texts: tuple[Any, ...] = ()


class OpenIndex(NamedTuple):
    """One state of an index, with all in memory that a search needs."""

    db: Database
    source: Source
    snapshot: Snapshot
    attributes: Attributes
    space: VectorSpace
    n_threads: int  # That one search may use.
    inverted: InvertedFile | None = None  # Only for matching.
    network_vectors: np.ndarray | None = None  # Only for a text query.


class Example(NamedTuple):
    """An image that the hits should be like, or unlike."""

    vector: np.ndarray
    features: np.ndarray | None = None
    query: Query | None = None  # If it is to be matched.
    row: int | None = None  # If it is a hit of an earlier search.
    own_files: tuple[int, ...] = ()  # The stored files that it is, if it was given by its path.


def checked(options: Options) -> Options:
    """Check the options, and move each ``-word`` of the text to the unwanted texts."""
    like = options.like
    check_integer(options.n_hits, "n_neighbors", 1)
    check_flag(options.color, "color")
    check_flag(options.match, "match")
    check_where(options.where)
    for name, value in [
        ("text", options.text),
        *(("unlike_text", t) for t in options.unlike_texts),
    ]:
        if not isinstance(value, str | None) or len(value or "") > MAX_TEXT:
            raise ValueError(f"{name} must be a string of up to {MAX_TEXT:,} characters.")
    unwanted = [*options.unlike_texts, *map("".join, UNWANTED.findall(options.text or ""))]
    unlike_texts = tuple(dict.fromkeys(each.strip() for each in unwanted if each and each.strip()))
    if len(unlike_texts) > MAX_UNWANTED:
        raise ValueError(f"A search can have up to {MAX_UNWANTED} unwanted words or texts.")
    text = " ".join(UNWANTED.sub("", options.text or "").split()) or None
    if not (like or text):
        raise ValueError("A search needs a picture or a text that says what is wanted.")
    if options.box is not None and (not like or isinstance(like[0], Hit)):
        raise ValueError("A box needs the picture itself, not a hit or a text.")
    if (text or unlike_texts) and options.labels is not None:
        raise ValueError("labels re-ranks by visual similarity, so it cannot go with a text query.")
    match = options.match and bool(like)
    return options._replace(
        n_hits=int(options.n_hits), match=match, text=text, unlike_texts=unlike_texts
    )


def check_where(where: Any) -> None:
    if not isinstance(where, Mapping | None):
        raise ValueError(f"where must be a dict from columns to values; got {where!r}.")


def search(index: OpenIndex, options: Options) -> tuple[Hits, bool]:
    """Return the hits, and whether a writer overtook the search, which should then run again."""
    attributes, space = index.attributes, index.space
    passing = attributes.passing(options.where)
    if options.per is not None:
        rejected = [each.id for each in options.unlike if isinstance(each, Hit)]
        passing = attributes.without_values_of(rejected, options.per, passing)
    liked, unliked = read_examples(index, options)
    cosines, with_wanted_text = _text_cosines(index, options)
    # A text beside a picture only steers it, and need not name a file or a subject.
    if options.text and all(each.row is not None for each in liked):
        examples = liked, unliked
        return _search_by_text(index, options, examples, passing, cosines, with_wanted_text), False

    approved, was_overtaken = _approved_matches(index, options, liked, unliked, passing)
    competing = [result.row for _, result in approved]
    found, is_overtaken = rank_files(index, options, liked, unliked, passing, cosines, competing)

    hits = as_hits(index.db, index.source, attributes, passing, found)
    if approved:
        matches = as_hits(index.db, index.source, attributes, passing, approved)
        hits.approved_matches = tuple(replace(hit, rank=0) for hit in matches)
    if space.labelled_steps and options.labels is None and cosines is None:
        steps = " and ".join(space.labelled_steps)
        advice = "which needs a column of labels (`labels=`)"
        hits.caveat += f" These hits are not re-ranked by {steps}, {advice}."
    return hits, was_overtaken or is_overtaken


def _approved_matches(
    index: OpenIndex,
    options: Options,
    liked: list[Example],
    unliked: list[Example],
    passing: Passing,
) -> tuple[list[tuple[int, Result]], bool]:
    """Return the wanted files that the first picture matches, and whether a writer overtook.

    The search itself leaves those files out, so this one goes by the first picture alone.
    """
    ids = {each.id for each in options.like if isinstance(each, Hit)}
    files = {file for each in liked[1:] for file in each.own_files}
    if not ((ids or files) and liked[0].query):
        return [], False
    options = options._replace(n_hits=options.n_hits + len(liked), labels=None)
    found, is_overtaken = rank_files(index, options, liked[:1], unliked, passing)
    return [
        (file, result)
        for file, result in found
        if result.match and (file in files or index.attributes.names[file] in ids)
    ], is_overtaken


def read_examples(index: OpenIndex, options: Options) -> tuple[list[Example], list[Example]]:
    """Return the wanted and the unwanted examples. Pictures come before hits among the wanted."""
    like = sorted(options.like, key=lambda source: isinstance(source, Hit))
    liked = [
        _read_example(index, source, i, None if i else options.box, options.match)
        for i, source in enumerate(like)
    ]
    return liked, [_read_example(index, source, i) for i, source in enumerate(options.unlike)]


def rank_files(
    index: OpenIndex,
    options: Options,
    liked: list[Example],
    unliked: list[Example],
    passing: Passing,
    cosines: np.ndarray | None = None,
    competing: Collection[int] = (),
) -> tuple[list[tuple[int, Result]], bool]:
    """Return the best files that pass, each with its result, and whether a writer overtook.

    Relevance feedback takes its rows out of the competition for a match, except for ``competing``.
    """
    space, groups = index.space, _groups_of_files(index.attributes, passing, options.per)
    own_files = {file for each in [*liked, *unliked] for file in each.own_files}
    allowed = _filter_of_rows(index, liked, unliked, passing, groups, competing)
    ranker = space.ranker
    if options.labels is not None:
        labels = _labels_of_rows(index, options.labels, own_files, passing)
        if not space.labelled_steps:
            allowed = allowed._replace(labels=labels)
        elif not np.isnan(labels).all():
            ranker = space.labelled_ranker(labels)
    gallery = StoredGallery(index.db, index.snapshot, index.source, space, index.inverted, ranker)

    def vectors_of(examples: list[Example]) -> np.ndarray:
        return np.reshape([each.vector for each in examples], (-1, space.rows.vectors.shape[1]))

    results = search_gallery(
        gallery,
        [each.query for each in liked if each.query and options.match],
        vectors_of(liked),
        vectors_of(unliked),
        options.n_hits,
        allowed,
        rejected=_rejected_queries(index.source, options.unlike),
        cosines=cosines,
        n_threads=index.n_threads,
    )

    def each_file() -> Iterator[tuple[int, Result]]:
        seen = set()
        for result in results:
            for file in index.snapshot.files_of(space.rows.images[result.row]):
                group = file if groups is None else groups[file]
                passes = passing.files is None or passing.files[file]
                if passes and group not in seen and file not in own_files:
                    seen.add(group)
                    yield file, result

    return list(islice(each_file(), options.n_hits)), gallery.is_overtaken


def select(
    attributes: Attributes, passing: Passing, per: str | None, text: str, order: np.ndarray
) -> list[int]:
    """List the files that pass, in an order. Those whose name or value is the text come first."""
    files = order if passing.files is None else order[passing.files[order]]
    if text.strip():
        is_exact = attributes.is_text(text)[passing.rows]
        files = files[np.argsort(~is_exact[files], kind="stable")]
    if (groups := _groups_of_files(attributes, passing, per)) is not None:
        files = files[np.sort(np.unique(groups[files], return_index=True)[1])]
    return files.tolist()


def as_hits(
    db: Database,
    source: Source,
    attributes: Attributes,
    passing: Passing,
    found: list[tuple[int, Result]],
    first_rank: int = 1,
) -> Hits:
    names = [attributes.names[file] for file, _ in found]
    with db.transaction():
        facts = storage.facts_of(db, names)
    hits = Hits()
    for rank, (name, (file, result)) in enumerate(zip(names, found, strict=True), first_rank):
        is_likely = not result.match and result.confidence >= LIKELY_CONFIDENCE
        verdict = result.match, is_likely, attributes.shown(file, passing), result.confidence
        place = rank, source.path_of(name), result.distance, name
        hits.append(Hit(*place, *verdict, **file_fields(facts.get(name))))
    hits.caveat = passing.caveat
    return hits


def file_fields(facts: storage.FileFacts | None) -> dict[str, Any]:
    """Return the fields of a `Hit` that tell of its file, unless that has just been removed."""
    return {"key": facts.key, "size": facts.size, "n_bytes": facts.stamp.size} if facts else {}


def _read_example(
    index: OpenIndex,
    source: ImageSource | Hit,
    position: int,
    box: Box | None = None,
    match: bool = False,
) -> Example:
    db, space = index.db, index.space
    if isinstance(source, Hit):
        with db.transaction():
            rows = rows_of(space.rows.images, [storage.image_named(db, source.id)])
        if not rows:
            raise ValueError(f"{source.id!r} is no longer in the index.")
        return Example(space.rows.vectors[rows[0]], row=rows[0])
    with open_picture(source, position) as picture, ExitStack() as stack:
        own_files: tuple[int, ...] = ()
        if isinstance(source, str | os.PathLike):
            own_files = _own_files(index, os.fspath(source), picture.digest)
        to_whole = np.eye(3)
        if box is not None:
            picture = stack.enter_context(open_picture(picture.cropped(box, BOX_PIXELS)))
            corner, far_corner = np.reshape(list(map(float, box)), (2, 2))
            to_whole[:2] = np.column_stack([np.diag((far_corner - corner) / picture.size), corner])
        query = Query(picture, to_whole) if match else None
        features = extract_features(space.method, picture)
    vector = np.asarray(space.descriptor.features_to_vectors(features[None]), np.float32)[0]
    return Example(vector, features, query, own_files=own_files)


def _own_files(index: OpenIndex, path: str, digest: bytes) -> tuple[int, ...]:
    """Find a query among the stored files: by its contents, or by name if those have changed."""
    db, snapshot, name = index.db, index.snapshot, index.source.name_of(path)
    with db.transaction():
        named = storage.image_named(db, name) if name else None
        images = {*storage.images_with_digest(db, digest), named}
    files = (file for image in images if image for file in snapshot.files_of(image))
    return tuple(file for file in files if index.source.is_same_file(snapshot.name_of(file), path))


def _groups_of_files(
    attributes: Attributes, passing: Passing, per: str | None
) -> np.ndarray | None:
    """Number the values of a column. A file with no value is a group of its own."""
    if per is None:
        return None
    codes = attributes.column(per).codes[passing.rows]
    return np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)


def _filter_of_rows(
    index: OpenIndex,
    liked: list[Example],
    unliked: list[Example],
    passing: Passing,
    groups: np.ndarray | None,
    competing: Collection[int],
) -> Filter:
    snapshot, row_images = index.snapshot, index.space.rows.images

    def own_rows(examples: list[Example]) -> set[int]:
        """Return the stored images that have no file but these examples themselves."""
        own = {file for each in examples for file in each.own_files}
        images = {snapshot.file_images[file] for file in own}
        return set(rows_of(row_images, [i for i in images if own.issuperset(snapshot.files_of(i))]))

    left_out, examples = own_rows(liked), [*liked, *unliked]
    feedback = own_rows(examples) | {each.row for each in examples if each.row is not None}
    is_allowed = row_groups = None
    if passing.files is not None or groups is not None:
        files = _file_of_each_row(index, passing)
        is_allowed = None if passing.files is None else passing.files[files]
        row_groups = None if groups is None else groups[files]
    if still_competing := feedback.intersection(competing) - left_out:
        # An approved match is hidden as by a filter, or else its sibling would pass for it.
        is_allowed = np.ones(len(row_images), bool) if is_allowed is None else is_allowed
        is_allowed[list(still_competing)] = False
        feedback -= still_competing
    return Filter(sorted(left_out), is_allowed, row_groups, None, sorted(feedback - left_out))


def _labels_of_rows(
    index: OpenIndex, column: str, own_files: set[int], passing: Passing
) -> np.ndarray:
    """NaN is no label. A query's own label must not reach the vote."""
    codes = index.attributes.labels(column)
    labels = np.where(codes < 0, np.nan, codes)
    labels[list(own_files)] = np.nan
    return labels[_file_of_each_row(index, passing)]


def _file_of_each_row(index: OpenIndex, passing: Passing) -> np.ndarray:
    """Return each row's first file that passes, or else any of its files."""
    file_images, row_images = index.snapshot.file_images, index.space.rows.images
    files = np.arange(len(file_images))
    if np.array_equal(file_images, row_images):
        return files
    by_image = np.zeros(max(file_images[-1], row_images[-1]) + 1, np.intp)
    for chosen in [files] if passing.files is None else [files, files[passing.files]]:
        by_image[file_images[chosen[::-1]]] = chosen[::-1]
    return by_image[row_images]


def _rejected_queries(source: Source, unlike: list[Any]) -> Iterator[Query]:
    """Read unwanted images, and the files of unwanted hits. A store has none of those."""
    for each in unlike:
        if (image := source.path_of(each.id) if isinstance(each, Hit) else each) is None:
            continue
        with suppress(ImageError, OSError):  # A hit's file may have gone. Its vector remains.
            with open_picture(image) as picture:
                query = Query(picture)
            yield query


# Text queries


def _text_cosines(index: OpenIndex, options: Options) -> tuple[Any, Any]:
    """Return what ranks each row by the texts, and its cosine with the wanted text alone."""
    if not (options.text or options.unlike_texts):
        return None, None
    model, vectors = index.space.descriptor.pretrained_model(), np.asarray(index.network_vectors)

    def cosines_with(text: str) -> np.ndarray:  # With no BLAS, which would slow the network.
        return np.einsum("ij,j->i", vectors, model.describe_text(text))

    wanted = cosines_with(options.text) if options.text else np.zeros(len(vectors))
    if not options.unlike_texts:
        return wanted, wanted
    unwanted = np.max(list(map(cosines_with, options.unlike_texts)), axis=0)
    return wanted - UNLIKE_TEXT_WEIGHT * unwanted, wanted


def _search_by_text(
    index: OpenIndex,
    options: Options,
    examples: tuple[list[Example], list[Example]],
    passing: Passing,
    cosines: np.ndarray,
    with_wanted_text: np.ndarray,
) -> Hits:
    """Rank the files that a text names exactly, then those that have its words, then the rest.

    The rest are left out if some files were named, and no picture seems to show the text.
    """
    rows = index.space.rows.positions(index.snapshot.file_images)
    is_left = rows >= 0 if passing.files is None else (rows >= 0) & passing.files
    least = index.space.descriptor.pretrained_model().min_text_cosine
    nothing_fits = with_wanted_text[rows[is_left]].max(initial=-np.inf) < least
    passing, is_exact, is_named = _named_files(index.attributes, options, passing)
    groups = _groups_of_files(index.attributes, passing, options.per)
    found: list[tuple[int, Result]] = []

    def rank_among(files: np.ndarray) -> np.ndarray:
        """Add the best of some files to the hits, and return which files are left after them."""
        if files.any() and (n_more := options.n_hits - len(found)):
            more, among = options._replace(n_hits=n_more), passing._replace(files=files)
            found.extend(rank_files(index, more, *examples, among, cosines)[0])
        return is_left & ~(files if groups is None else np.isin(groups, groups[files]))

    is_left = rank_among(is_left & is_exact)
    is_left = rank_among(is_left & is_named)
    n_named = len(found)
    if not (nothing_fits and n_named):
        rank_among(is_left)
    hits = as_hits(index.db, index.source, index.attributes, passing, found)
    hits[:n_named] = [replace(hit, by_name=True) for hit in hits[:n_named]]
    hits.nothing_fits = bool(nothing_fits and hits and not n_named)
    return hits


def _named_files(
    attributes: Attributes, options: Options, passing: Passing
) -> tuple[Passing, np.ndarray, np.ndarray]:
    """Tell which files have the text as a whole name or value, and which have all its words.

    Of a file with several rows, the one that has the words is the one to show.
    """
    text = options.text or ""
    named = attributes.passing(options.where, text)
    is_named = np.asarray(named.files)
    for unwanted in options.unlike_texts:
        is_named = is_named & ~attributes.has_words(unwanted)[named.rows]
    rows = np.where(is_named, named.rows, passing.rows)
    return passing._replace(rows=rows), is_named & attributes.is_text(text)[rows], is_named
