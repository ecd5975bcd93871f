"""A search of the built-in samples."""

import sys
from pathlib import Path

import click
import numpy as np

from ..datasets import TILES_A_SIDE, load_samples
from ..index import Hit
from ..metrics import precision_at_r
from ..pipelines import make_retrieval_pipeline
from ..retrieval import retrieve
from ..web.page import Card, Section, render
from ..web.text import hit_as_json
from . import terminal
from .output import replacing

N_HITS = 12
QUERY = "coffee/05"


def run_demo(html: Path, style: str) -> None:
    if sys.stderr.isatty():
        terminal.note("Describing the samples. The first run also compiles the pixel loops.")
    samples = load_samples()
    classes = samples.target_names[samples.target]
    names = [f"{name}/{i % TILES_A_SIDE**2:02}" for i, name in enumerate(classes)]
    pipeline = make_retrieval_pipeline(n_jobs=-1).fit(samples.data)
    distances, indices = retrieve(pipeline, n_neighbors=N_HITS)
    precision = precision_at_r(classes, classes[indices])

    query = names.index(QUERY)
    found = list(enumerate(zip(indices[query], distances[query].tolist(), strict=True), 1))
    hits = [Hit(rank, Path(names[i]), distance, names[i]) for rank, (i, distance) in found]
    cards = [
        Card(samples.data[i], names[i], f"#{rank}", f"distance {distance:.3f}")
        for rank, (i, distance) in found
    ]
    verdict = (
        f"Precision at {N_HITS}: {np.mean(classes[indices[query]] == classes[query]):.0%} for this "
        f"query, and {precision:.1%} over all {len(names)} tiles (query left out, no labels used)."
    )
    example = Card(samples.data[query], QUERY, "Like")
    sections = [Section("Query", [example]), Section("Look-alikes, best first", cards, verdict)]
    with replacing(html) as output:
        output.write(render("Search of the built-in samples", sections).encode())

    if style == "json":
        rows = list(map(hit_as_json, hits))
        terminal.print_json({"query": QUERY, "hits": rows, "precision": precision, "page": html})
    else:
        click.echo(f"Tiles that look like {QUERY}, with their distances:")
        terminal.print_hits(hits, style)
        click.echo(f"{verdict}\n{terminal.printable(f'Wrote {html}')}")
