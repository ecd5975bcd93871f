"""Says what an update did."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from ...images import Listing, reason_for
from .._results import Note, Skipped, UpdateReport
from ..storage.files import Entry, State


def report_of(
    folder: Path,
    listing: Listing,
    old: Mapping[str, Entry],
    new: Mapping[str, Entry],
    lost: Mapping[str, str],
    failures: dict[str, OSError],
) -> UpdateReport:
    """``lost`` has the folder that each missing image is lost with."""
    before, after = ({name: e for name, e in each.items() if e.is_held} for each in (old, new))
    both = [(entry, after[name]) for name, entry in before.items() if name in after]
    # Without an identity, the contents were not known either.
    n_changed = sum(
        a.stamp[:2] != b.stamp[:2] or (a.image != b.image and a.stamp.identity != 0)
        for a, b in both
    )
    reasons = {name: reason_for(error) for name, error in (listing.unreadable | failures).items()}
    reasons |= {name: str(entry.remark) for name, entry in new.items() if entry.image is None}
    for name, target in listing.enclosing.items():
        reasons[name] = f"the link leads to {target}, which holds this folder"
    for place, n in Counter(lost.values()).items():
        cause = "the link leads nowhere" if place in listing.dangling else "it has no images"
        subject = "1 missing image stays" if n == 1 else f"{n} missing images stay"
        reasons[place] = (
            f"{reasons.get(place, cause)}; {subject} indexed, out of the hits, until back in "
            "reach or dropped by `sktexton index FOLDER --prune`"
        )
    notes = {name: f"the link leads outside, to {to}" for name, to in listing.outside.items()}
    notes |= {name: entry.remark for name, entry in after.items() if entry.remark}
    return UpdateReport(
        added=len(after) - len(both),
        changed=n_changed,
        removed=len(before) - len(both),
        unchanged=len(both) - n_changed,
        skipped=[Skipped(folder / name, reasons[name]) for name in sorted(reasons)],
        missing=sum(entry.state == State.MISSING for entry in after.values()),
        notes=[Note(folder / name, notes[name]) for name in sorted(notes)],
    )
