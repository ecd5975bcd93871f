"""One self-contained HTML page: sections of cards, each with its thumbnail inside it."""

import base64
from pathlib import Path
from typing import NamedTuple

import jinja2

from ..images import ImageError, ImageSource
from ..index import Hit, Match
from .cards import TEMPLATE_OPTIONS, Card, count, file_fact, hit_fact
from .thumbnails import make_thumbnail

MOST_CARDS, MOST_IN_A_GROUP = 2000, 24  # A page of groups must stay small enough to open.


class Section(NamedTuple):
    title: str
    cards: list[Card]
    note: str = ""


def inline_card(
    source: ImageSource, name: str, label: str, fact: str = "", match: Match | None = None
) -> Card:
    """Make a card that holds its thumbnail. With no fact, it tells the image's size."""
    try:
        jpeg, size = make_thumbnail(source)
        n_bytes = Path(source).stat().st_size if isinstance(source, str | Path) else None
    except (OSError, ImageError):
        return Card(name, None, None, label, fact)
    url = "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
    return Card(name, url, size, label, fact or file_fact(size, n_bytes), match)


def hit_sections(queries: list[Card], hits: list[Hit], is_matching: bool) -> list[Section]:
    cards = [inline_card(str(h.path), h.id, str(h.rank), hit_fact(h), h.match) for h in hits]
    matches, alike = [c for c in cards if c.match], [c for c in cards if not c.match]
    sections = [Section("Query" if len(queries) == 1 else "Queries", queries)]
    if matches:
        sections.append(Section("Matches", matches, "The very same thing, outlined where it lies."))
    elif is_matching:
        sections.append(
            Section("No match", [], "No picture was found to show the very same thing.")
        )
    if alike or not hits:
        note = "" if alike else "The folder holds no other picture."
        sections.append(Section("Look-alikes", alike, note))
    return sections


def group_sections(folder: Path, groups: list[list[Path]], are_copies: bool) -> list[Section]:
    first = "Best" if are_copies else "Typical"
    sections: list[Section] = []
    n_cards = 0
    for paths in groups:
        if n_cards >= MOST_CARDS:
            rest = count(len(groups) - len(sections), "more group")
            return [*sections, Section(rest, [], "The command prints them all.")]
        cards = [
            inline_card(path, path.relative_to(folder).as_posix(), first if i == 0 else "")
            for i, path in enumerate(paths[:MOST_IN_A_GROUP])
        ]
        note = f"The first {len(cards)} are shown." if len(cards) < len(paths) else ""
        title = f"{len(paths):,} copies" if are_copies else count(len(paths), "picture")
        sections.append(Section(title, cards, note))
        n_cards += len(cards)
    return sections or [Section("None found", [])]


def render(title: str, sections: list[Section], note: str = "") -> str:
    template = jinja2.Environment(**TEMPLATE_OPTIONS).get_template("page.html")
    return template.render(title=title, sections=sections, note=note)
