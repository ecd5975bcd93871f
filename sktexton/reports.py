"""Hits and duplicate sets as text, CSV and JSON, for both the command and the page.

A file name or a table's cell may hold anything, and must stay text on a terminal, on a page and in
a spreadsheet. ``sktexton --help`` loads this module, so it imports nothing slow.
"""

import os
import re
import shlex
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .index import DuplicateSet, Hit, Member, Tag

# For each verdict, a title and what it means.
HEADINGS = {
    "match": ("Matches", "The same object, outlined where it lies."),
    "likely": ("Probably this one", "It could not be confirmed, so check it before you act."),
    "named": ("By name or value", ""),
    "alike": ("Visually similar", "These are only visually similar."),
}
HIT_KEYS = "rank", "path", "distance", "id", "match", "likely", "attributes", "confidence"
HIT_COLUMNS = "rank", "path", "distance", "id", "match", "n_points", "likely", "confidence"
MAX_SHOWN = 80  # Characters of a value on a terminal. A shop's descriptions are long.
MIN_SHOWN_CONFIDENCE = 0.2  # A lower confidence is not shown.
TEXT_QUERY_TITLE = "Nearest to the text"
NOTHING_FITS = "Nothing seems to fit that text. These pictures are only the nearest."
NO_HIT = "No other picture was found."
NO_MATCH = "No match", "No picture was found to show the same object."
NO_OTHER_MATCH = "No other match", "No other picture was found to show the same object."

SET_COLUMNS = (
    *("set", "role", "path", "width", "height", "bytes", "date", "identical_to", "note"),
    *("similarity", "id"),
)

SOME_FOLDER, SOME_FILE = Path("FOLDER"), Path("FILE")  # Placeholders in a command.
ADVICE = re.compile(
    r"""
    (?<!\w) (?: '[^']*' | "[^"]*" ) (?!\w)  # A user's name or value, which stays as it is.
    | `(?P<update> update \( (?: (?P<switch>\w+) =True )? \) )`
    | `method="(?P<method>\w+)"`
    | `(?P<name>\w+)=`
    """,
    re.VERBOSE,
)
DIRECTION_OVERRIDES = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


# Hits and tags


class Section(NamedTuple):
    """A titled part of an answer. It holds hits, or on a page their cards."""

    title: str
    items: list[Any]
    note: str = ""


def sections_of(
    hits: "Sequence[Hit]",
    *,
    is_matching: bool = False,
    is_text_query: bool = False,
    approved: "Sequence[Hit]" = (),
    approved_matches: "Sequence[Hit]" = (),
) -> dict[str, Section]:
    """Sort an answer into the sections that every page and every CSV shows, in their order.

    Their keys are "approved", the verdicts "match", "likely", "named" and "alike", and "none",
    which says that a search for the same object found nothing, or nothing but
    ``approved_matches``. An empty section is left out.

    The sections keep the order of the ranks, so a likely hit that follows a merely similar one
    stays among the similar.
    """
    sections = {"approved": Section("More like", list(approved))} if approved else {}
    verdicts = list(map(verdict_of, hits))
    if "alike" in verdicts:
        first = verdicts.index("alike")
        verdicts[first:] = ["alike" if each == "likely" else each for each in verdicts[first:]]
    if approved_matches and "match" not in verdicts:
        title, note = approved_match_verdict(approved_matches)
        sections["none"] = Section(title, [], note)
    elif is_matching and not {"match", "likely"} & set(verdicts):
        sections["none"] = Section(NO_MATCH[0], [], NO_MATCH[1])
        if likely := next((hit for hit in hits if hit.likely), None):
            note = f"Hit {likely.rank} may be the one. {HEADINGS['likely'][1]}"
            sections["none"] = Section("No sure match", [], note)
    for verdict, (title, note) in HEADINGS.items():
        if found := [hit for hit, its in zip(hits, verdicts, strict=True) if its == verdict]:
            sections[verdict] = Section(title, found, note)
    if not hits:
        sections["alike"] = Section(HEADINGS["alike"][0], [], NO_HIT)
    if is_text_query and "alike" in sections:
        sections["alike"] = sections["alike"]._replace(
            title=TEXT_QUERY_TITLE, note="" if hits else NO_HIT
        )
    return sections


def approved_match_verdict(matches: "Sequence[Hit]") -> tuple[str, str]:
    """Return a title and a note for an answer whose only matches are those that were approved."""
    names = ", ".join(printable(hit.id) for hit in matches)
    title = "The approved pictures match" if matches[1:] else "The approved picture matches"
    return title, f"The same object is in {names}. {NO_OTHER_MATCH[1]}"


def verdict_of(hit: "Hit") -> str:
    if hit.by_name:
        return "named"
    return "match" if hit.match else "likely" if hit.likely else "alike"


def hit_fact(hit: "Hit") -> str:
    """Say what speaks for a hit. A distance would only puzzle, since it need not rise with rank."""
    if hit.by_name:
        return "by name or value"
    if hit.match and not hit.match.n_points:
        return "identical"
    percent = f"{min(hit.confidence, 0.99):.0%}"  # Nothing but the same file is certain.
    if hit.match:
        return f"{percent} sure, {hit.match.n_points} keypoints"
    return f"{percent} likely" if hit.confidence >= MIN_SHOWN_CONFIDENCE else ""


def matches_by_object(hits: "Sequence[Hit]") -> "list[list[Hit]]":
    """Sort the matches by the object in the query that they show, the main subject first."""
    from .matching import number_objects  # Slow to load, and --help needs this module.

    matched = [hit for hit in hits if hit.match]
    objects: dict[int, list[Hit]] = {}
    for hit, number in zip(
        matched, number_objects([h.match for h in matched if h.match]), strict=True
    ):
        objects.setdefault(number, []).append(hit)
    return list(objects.values())


def hit_as_json(hit: "Hit") -> dict[str, Any]:
    match = hit.match and {
        name: getattr(hit.match, name) for name in ("corners", "n_points", "outline")
    }
    fields = {name: getattr(hit, name) for name in HIT_KEYS}
    fields |= {"path": hit.path and str(hit.path), "match": match}
    return (fields | {"by_name": True}) if hit.by_name else fields


def attribute_text(attributes: dict[str, Any]) -> str:
    """Leave out the folder, which the path shows."""
    shown = ((name, " ".join(str(v).split())) for name, v in attributes.items() if name != "folder")
    return "; ".join(
        f"{name}: {text[:MAX_SHOWN]}{'...' * (len(text) > MAX_SHOWN)}" for name, text in shown
    )


def sections_as_csv(sections: dict[str, Section]) -> bytes:
    """Approved pictures come first, each with that word as its rank. The hits follow by rank."""
    approved = sections["approved"].items if "approved" in sections else []
    hits = [hit for verdict in HEADINGS if verdict in sections for hit in sections[verdict].items]
    return as_csv(_rows(sorted(hits, key=lambda hit: hit.rank), approved))


def listing_as_csv(hits: "list[Hit]") -> bytes:
    """Leave out what only a search has."""
    return as_csv([row[1], row[3], *row[len(HIT_COLUMNS) :]] for row in _rows(hits))


def answer_rows(query: str, hits: "list[Hit]", columns: list[str]) -> list[list[Any]]:
    """Return the headings, and a row for each hit of one of several queries."""
    headings, *rows = _rows(hits, columns=columns)
    return [["query", *headings], *([path_cell(query), *row] for row in rows)]


def tag_as_json(tag: "Tag") -> dict[str, Any]:
    return {"label": tag.label, "confidence": tag.confidence, "guess": tag.guess}


def tags_as_csv(tags: "list[tuple[str, Tag]]", column: str) -> bytes:
    rows = ([path_cell(name), text_cell(tag.label), f"{tag.confidence:.2f}"] for name, tag in tags)
    return as_csv([["file", text_cell(column), "confidence"], *rows])


def _rows(
    hits: "list[Hit]", approved: "Sequence[Hit]" = (), columns: list[str] | None = None
) -> list[list[Any]]:
    all_attributes = [hit.attributes for hit in [*hits, *approved]]
    columns = columns or list(dict.fromkeys(name for row in all_attributes for name in row))
    # A shop's own "id" must not hide the hit's from a program that reads columns by name.
    headings = (
        f"{name} (attribute)" if name in (*HIT_COLUMNS, "query") else name for name in columns
    )
    rows: list[list[Any]] = [[*HIT_COLUMNS, *map(text_cell, headings)]]
    for hit in approved:
        named = path_cell(str(hit.path or hit.id)), "", path_cell(hit.id), "", "", "", ""
        cells = (text_cell(hit.attributes.get(name)) for name in columns)
        rows.append(["approved", *named, *cells])
    for hit in hits:
        place = (
            hit.rank,
            path_cell(str(hit.path or hit.id)),
            f"{hit.distance:.6f}",
            path_cell(hit.id),
        )
        verdict = ["yes", hit.match.n_points] if hit.match else ["no", ""]
        cells = (text_cell(hit.attributes.get(name)) for name in columns)
        verdict += ["yes" if hit.likely else "no", f"{hit.confidence:.3f}"]
        rows.append([*place, *verdict, *cells])
    return rows


# Sets of spare copies, or of near-duplicates


def set_title(found: "DuplicateSet") -> str:
    if not found.reason:
        return f"{len(found):,} near-duplicates"
    return f"{len(found):,} copies. Keep the first: {found.reason}"


def spare_summary(sets: "list[DuplicateSet]") -> str:
    """Say how many files are spare, and how much space they take."""
    spare = [member for found in sets for member in found.members[1:]]
    space = file_fact(None, sum(member.n_bytes or 0 for member in spare))
    if not space:  # A store has no files.
        return f"{count(len(spare), 'spare image')}."
    return f"{count(len(spare), 'spare file')} {'take' if spare[1:] else 'takes'} {space}."


def move_command(folder: Path, options: list[str]) -> str:
    """Return the shell command that moves the spare files to a new folder beside this one."""
    target = shlex.quote(f"{folder}-spare")
    listing = ["sktexton", "duplicates", str(folder), *options, "--spare", "--format", "paths0"]
    return (
        f"mkdir -p {target} && {shlex.join(listing)} | xargs -0r mv --backup=numbered -t {target}"
    )


def member_note(found: "DuplicateSet", member: "Member") -> str:
    """Say how a file differs. That speaks of a spare file's first alone, as the others may go."""
    first = found.members[0]
    if member is first:
        return ""
    if found.reason:
        return f"{'the same pixels as' if member.differences else 'identical to'} {first.id}"
    if member.identical_to:
        return f"identical to {member.identical_to}"
    return ", ".join(member.differences)


def member_fact(found: "DuplicateSet", member: "Member") -> str:
    date = f"{member.date:%Y-%m-%d %H:%M}" if member.date else ""
    facts = ", ".join(filter(None, [file_fact(member.size, member.n_bytes), date]))
    has_score = member.differences and not (found.reason or member.identical_to)
    score = f"similarity {member.similarity:.2f}" if has_score else ""
    return "; ".join(filter(None, [facts, member_note(found, member), score]))


def member_as_json(member: "Member") -> dict[str, Any]:
    width, height = member.size or (None, None)
    return {
        "id": member.id,
        "width": width,
        "height": height,
        "bytes": member.n_bytes,
        "differences": member.differences,
        "identical_to": member.identical_to,
        "similarity": member.similarity,
    }


def set_as_json(found: "DuplicateSet") -> dict[str, Any]:
    return {"reason": found.reason, "members": list(map(member_as_json, found.members))}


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
    rows: list[Any] = [SET_COLUMNS]
    for number, found in enumerate(sets, 1):
        for i, member in list(enumerate(found.members))[spare_only:]:
            role = "similar" if not found.reason else "copy" if i else "keep"
            note = printable(member_note(found, member)) if i else found.reason
            identical = path_cell(member.identical_to) if member.identical_to else ""
            facts = *(member.size or ("", "")), member.n_bytes, member.date
            path, name = path_cell(str(found[i])), path_cell(member.id)
            rows.append([number, role, path, *facts, identical, note, member.similarity, name])
    return as_csv(rows)


# Messages, arguments and cells


def printable(text: str) -> str:
    """Spell out control codes, undecodable bytes and the marks that reverse a line's direction."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(character) in DIRECTION_OVERRIDES
        else character
        for character in text
    )


def parse_box(text: str) -> tuple[float, float, float, float]:
    try:
        left, top, right, bottom = map(float, text.replace(",", " ").split())
    except ValueError:
        raise ValueError(f"The box {text!r} is not four numbers, such as 0,0,200,100.") from None
    return left, top, right, bottom


def parse_where(conditions: Iterable[str]) -> dict[str, list[Any]]:
    """Read conditions such as ``price=10..20``. Those on one column are alternatives."""
    where: dict[str, list[Any]] = {}
    for condition in conditions:
        column, sign, value = (part.strip() for part in condition.partition("="))
        if not (column and sign) or column[-1] in "<>!":
            raise ValueError(
                f"{condition!r} is not a condition, such as size=M, price=10..20 or price=..20."
            )
        low, dots, high = value.partition("..")
        is_range = dots and (low or high) and all(re.search(r"\d|^$", end) for end in (low, high))
        where.setdefault(column, []).append(slice(low or None, high or None) if is_range else value)
    return where


def error_text(error: Exception) -> str:
    if isinstance(error, OSError):
        where = f": {os.fspath(error.filename)!r}" if error.filename else ""
        return f"{error.strerror or error}{where}."
    if isinstance(error, ValueError | ImportError) or type(error).__module__.startswith(
        "sktexton."
    ):
        return str(error)
    return f"Unexpected {error!r}. `sktexton --traceback COMMAND ...` shows where."


def in_command_terms(
    text: str, folder: Path | None = SOME_FOLDER, index_file: Path | None = None
) -> str:
    """Turn the Python advice that a library's message has between backticks into the command's.

    With the real ``folder`` and ``index_file``, a command is ready to paste. A ``folder`` of None
    is a store, to which only Python can give a method.
    """

    def translated(found: re.Match[str]) -> str:
        if found["name"]:
            return "--index FILE" if found["name"] == "index_file" else _flag(found["name"])
        if found["update"]:
            flags = [_flag(found["switch"])] if found["switch"] else []
        elif found["method"] and folder:
            flags = ["--method", found["method"]]
        else:
            return found[0]
        elsewhere = ["--index", _shell_word(index_file)] if index_file else []
        arguments = [_shell_word(folder or SOME_FOLDER), *elsewhere, *flags]
        return f"`sktexton index {' '.join(arguments)}`"

    return ADVICE.sub(translated, text)


def _flag(parameter: str) -> str:
    return f"--{parameter.replace('_', '-')}"


def _shell_word(path: Path) -> str:
    """Double quotes work in every shell, but a Unix one still expands some signs within them."""
    if path in (SOME_FOLDER, SOME_FILE):
        return str(path)
    text = os.path.join(os.curdir, path) if str(path).startswith("-") else str(path)
    return shlex.quote(text) if os.name == "posix" and re.search(r'[$`"\\!]', text) else f'"{text}"'


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def file_fact(size: tuple[int, int] | None, n_bytes: int | None) -> str:
    from jinja2.filters import do_filesizeformat  # Slow to load, and a search prints no sizes.

    dimensions = size and f"{size[0]}\N{MULTIPLICATION SIGN}{size[1]}"
    return ", ".join(filter(None, [dimensions, do_filesizeformat(n_bytes) if n_bytes else None]))


def as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    """Return UTF-8, with the byte order mark that Excel needs if a name is not ASCII."""
    text = "".join(",".join(map(_quoted, row)) + "\r\n" for row in rows)
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def _quoted(value: Any) -> str:
    """Some spreadsheets split on semicolons, even within quotes. No part may then be a formula."""
    first, *parts = ("" if value is None else str(value)).split(";")
    text = ";".join(
        [first, *(f"'{part}" if _is_formula(part.lstrip('"')) else part for part in parts)]
    )
    return '"{}"'.format(text.replace('"', '""')) if re.search('[",;\r\n]', text) else text


def path_cell(path: str) -> str:
    """Start with ./ a path that a spreadsheet would take for a formula. It names the same file."""
    path = printable(path)
    return f"./{path}" if _is_formula(path) else path


def text_cell(value: Any) -> str:
    """Start with an apostrophe what a spreadsheet would take for a formula. Numbers stay."""
    text = printable(" ".join(str("" if value is None else value).split()))
    return f"'{text}" if _is_formula(text) and not re.fullmatch(r"-[\d.,]*", text) else text


def _is_formula(text: str) -> bool:
    return unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
