"""Brings a store up to date with its folder, one committed batch at a time."""

import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from .._folders import Listing
from ..descriptors._base import ImageTransformer
from ..images import ImageError
from ._descriptor import VECTOR_TYPE, dump_state, load_descriptor, make_descriptor
from ._reading import Reader
from ._store import Entry, IndexFileError, Model, Store

BATCH_SIZE = 256
SAMPLE_PIXELS = 120_000_000  # The images that a model is fitted on are held in memory.


@dataclass(frozen=True)
class Skipped:
    """A file or a subfolder that could not be used."""

    path: Path
    reason: str


@dataclass(frozen=True)
class UpdateReport:
    """How many images an update added, changed, removed and left, and what it skipped."""

    added: int
    changed: int
    removed: int
    unchanged: int
    skipped: list[Skipped]


class Update:
    """One run over a store that is open for writing."""

    def __init__(
        self, store: Store, folder: Path, listing: Listing, n_jobs: int | None, verbose: bool
    ) -> None:
        self.store, self.folder, self.listing = store, folder, listing
        self.n_jobs, self.verbose = n_jobs, verbose
        self.reader = Reader(folder, n_jobs)

    def run(self, method: str | None) -> UpdateReport:
        models = self.store.models()
        method = method or (models[-1].method if models else "embedding")
        known = {model.id: self._known(model.id) for model in models}
        before = _described(known[models[0].id]) if models else {}
        for link in self.listing.dangling:
            if any(path.startswith(f"{link}/") for path in before):
                self.listing.unreadable[link] = OSError("the link leads nowhere")
        out_of_reach = [path for path in before if self._is_out_of_reach(path)]

        usable = [model for model in models if model.method == method and model.state is not None]
        if out_of_reach and models[0].method != method:
            raise IndexFileError(
                f"Cannot change the method while {str(self.folder / out_of_reach[0])!r} and its "
                "folder cannot be read: those images would drop out of the index."
            )
        if out_of_reach:  # They have vectors of the old model alone, so that model has to stay.
            target = self._extend(models[0], known[models[0].id], may_refit=False)
        elif usable:
            target = self._extend(usable[-1], known[usable[-1].id], may_refit=True)
        else:
            target = self._build(method)

        for model in self.store.models():
            if model.id != target:
                self.store.drop_model(model.id)
        after = self._known(target)
        self.store.commit()
        return self._report(before, after)

    def _known(self, model: int) -> dict[str, Entry]:
        """Return the entries by path, without the memory that their vectors take."""
        entries = self.store.entries(model)
        return {path: Entry(path, stamp, None, problem) for path, stamp, _, problem in entries}

    def _is_out_of_reach(self, path: str) -> bool:
        return path not in self.listing.images and any(
            f"{path}/".startswith(f"{name}/") for name in self.listing.unreadable
        )

    def _extend(self, model: Model, known: dict[str, Entry], may_refit: bool) -> int:
        """Describe what is new to a model, or replace the model if that is too much."""
        descriptor = load_descriptor(model, self.store.file, self.n_jobs)
        files = self.listing.images
        stale = {path for path, entry in known.items() if files.get(path) != entry.stamp}
        new = list(self.reader.areas(p for p in files if p not in known or p in stale))
        if may_refit and new and _is_outgrown(model, len(new)):
            return self._build(model.method)
        gone = stale.difference(new)
        self.store.remove(model.id, [path for path in gone if not self._is_out_of_reach(path)])
        with self._progress(len(new)) as bar:
            self._describe(model.id, descriptor, new, {}, bar)
        return model.id

    def _build(self, method: str) -> int:
        """Fit a new model and describe every image. Searches use the old model meanwhile."""
        areas = self.reader.areas(self.listing.images)
        names = random.Random(0).sample(sorted(areas), len(areas))
        sample: dict[str, np.ndarray] = {}
        if names:
            descriptor = make_descriptor(method, areas.values(), self.n_jobs)
            n_pixels = int(descriptor.n_pixels or 1)
        with self._progress(len(names)) as bar:
            while names and len(sample) * n_pixels < SAMPLE_PIXELS:
                batch, names = names[:BATCH_SIZE], names[BATCH_SIZE:]
                sample |= self.reader.pixels(batch, n_pixels, descriptor._min_side())
                bar.update(len(batch))
            # Keep only a model that searches can use until this one is done.
            for position, old in enumerate(self.store.models()):
                if position or old.state is None:
                    self.store.drop_model(old.id)
            if not sample:
                return self.store.add_model(method, None, 0)
            bar.set_description("Fitting")
            descriptor.fit([sample[name] for name in sorted(sample)])
            bar.set_description("Indexing")
            model = self.store.add_model(method, dump_state(descriptor), len(sample) + len(names))
            self._describe(model, descriptor, sorted(names), sample, bar)
        return model

    def _describe(
        self,
        model: int,
        descriptor: ImageTransformer,
        unread: list[str],
        decoded: dict[str, np.ndarray],
        bar: tqdm,
    ) -> None:
        while decoded:
            names = list(decoded)[:BATCH_SIZE]
            self._save(model, descriptor, {name: decoded.pop(name) for name in names})
        for start in range(0, len(unread), BATCH_SIZE):
            names = unread[start : start + BATCH_SIZE]
            images = self.reader.pixels(names, descriptor.n_pixels_, descriptor._min_side())
            self.store.remove(model, [name for name in names if name not in images])
            self._save(model, descriptor, images)
            bar.update(len(names))
        # A file that is at fault itself is not read again until it changes.
        broken = [
            Entry(name, self.listing.images[name], None, error.reason)
            for name, error in self.reader.failures.items()
            if isinstance(error, ImageError) and error.is_lasting
        ]
        if broken:
            self.store.put(model, broken)

    def _save(
        self, model: int, descriptor: ImageTransformer, images: dict[str, np.ndarray]
    ) -> None:
        if images:
            vectors = np.asarray(descriptor.transform(list(images.values())), VECTOR_TYPE)
            pairs = zip(images, vectors, strict=True)
            stamps = self.listing.images
            self.store.put(model, [Entry(name, stamps[name], v.tobytes()) for name, v in pairs])
            self.store.commit()

    def _progress(self, total: int) -> tqdm:
        hidden = not (self.verbose and total)
        return tqdm(total=total, desc="Indexing", unit="image", leave=False, disable=hidden)

    def _report(
        self, before: dict[str, tuple[int, int]], entries: dict[str, Entry]
    ) -> UpdateReport:
        after = _described(entries)
        reasons = self.reader.reasons(self.listing)
        reasons |= {name: entry.problem for name, entry in entries.items() if entry.problem}
        for name in self.listing.unreadable:
            if any(path.startswith(f"{name}/") for path in after):
                reasons[name] += "; its images stay indexed, which holds back any refit"
        n_kept = len(before.keys() & after.keys())
        n_unchanged = len(before.items() & after.items())
        return UpdateReport(
            added=len(after) - n_kept,
            changed=n_kept - n_unchanged,
            removed=len(before) - n_kept,
            unchanged=n_unchanged,
            skipped=[Skipped(self.folder / name, reasons[name]) for name in sorted(reasons)],
        )


def _is_outgrown(model: Model, n_new: int) -> bool:
    """A model describes a new kind of image poorly, so few may be ones that it has never seen."""
    allowance = max(model.n_at_fit / 10, min(model.n_at_fit / 4, 8))
    return model.n_read + n_new > model.n_at_fit + allowance


def _described(entries: dict[str, Entry]) -> dict[str, tuple[int, int]]:
    return {path: entry.stamp for path, entry in entries.items() if entry.problem is None}
