"""Sets of copies, or of similar pictures."""

from typing import TYPE_CHECKING, Any

from .text import as_csv, file_fact, path_cell, printable

if TYPE_CHECKING:
    from ..index import DuplicateSet, Member

COLUMNS = "set", "role", "path", "width", "height", "bytes", "date", "identical_to", "note"
REASONS: dict[tuple[str, ...], str] = {
    (): "identical to {}",
    ("the same pixels",): "the same pixels as {}",
    ("smaller",): "a smaller copy of {}",
    ("saved again",): "a recompressed copy of {}",
}


def set_title(found: "DuplicateSet") -> str:
    if not found.reason:
        return f"{len(found):,} similar pictures"
    return f"{len(found):,} copies. Keep the first: {found.reason}"


def member_note(found: "DuplicateSet", member: "Member") -> str:
    """Say why a file is spare. That speaks only of the first, since the others may soon be gone."""
    first = found.members[0]
    if not found.reason:
        return f"identical to {member.identical_to}" if member.identical_to else ""
    return "" if member is first else REASONS[member.differences].format(first.id)


def member_fact(found: "DuplicateSet", member: "Member") -> str:
    date = f"{member.date:%Y-%m-%d %H:%M}" if member.date else ""
    facts = ", ".join(filter(None, [file_fact(member.size, member.n_bytes), date]))
    return "; ".join(filter(None, [facts, member_note(found, member)]))


def set_as_json(found: "DuplicateSet") -> dict[str, Any]:
    members = [
        {"id": member.id, "differences": member.differences, "identical_to": member.identical_to}
        for member in found.members
    ]
    return {"reason": found.reason, "members": members}


def sets_as_text(sets: "list[DuplicateSet]") -> str:
    blocks = []
    for number, found in enumerate(sets, 1):
        paths = [printable(str(path)) for path in found]
        width = min(max(map(len, paths)), 60)
        facts = (printable(member_fact(found, member)) for member in found.members)
        lines = (f"  {path:<{width}}  {fact}" for path, fact in zip(paths, facts, strict=True))
        blocks.append("\n".join([f"Set {number}: {set_title(found)}", *lines]))
    return "\n\n".join(blocks)


def sets_as_csv(sets: "list[DuplicateSet]", spare_only: bool = False) -> bytes:
    rows: list[Any] = [COLUMNS]
    for number, found in enumerate(sets, 1):
        for i, member in list(enumerate(found.members))[spare_only:]:
            role = "similar" if not found.reason else "copy" if i else "keep"
            note = printable(member_note(found, member)) if i else found.reason
            twin = path_cell(member.identical_to) if member.identical_to else ""
            facts = *(member.size or ("", "")), member.n_bytes, member.date
            rows.append([number, role, path_cell(str(found[i])), *facts, twin, note])
    return as_csv(rows)
