"""Searches must go on giving the answers in golden/pinned-results.json.

They are what the code answered, right or wrong. After a deliberate change to the ranking, record
them again, and read the difference before you commit it:

    python -m tests.index.test_pinned_results

The indexes golden/format-3-*.db.xz were written by version 0.4.0, and are never written again. In
those of the embedding, the random part of the projection is sparse, to keep them small.
"""

import csv
import hashlib
import io
import json
import lzma
import shutil
import sqlite3
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageOps
from skimage import data, transform

from sktexton import (
    ImageIndex,
    ImageTransformer,
    TextonEmbedding,
    make_retrieval_pipeline,
    match_images,
    retrieve,
)
from sktexton.cli import main
from sktexton.datasets import load_samples
from sktexton.web import create_app

GOLDEN = Path(__file__).parents[1] / "golden"
PINS = GOLDEN / "pinned-results.json"
# How far a number may be from its pin, since processors round differently. The rest must be equal.
TOLERANCES = {"distance": 0.002, "confidence": 0.01, "n_points": 2, "corners": 1.5}
N_HITS = 8
TOKEN = "a-long-and-random-secret"


# The pictures


@cache
def samples():
    return load_samples()


def tile(number):
    return Image.fromarray(samples().data[number])


def carton(design, flavor=0):
    """Draw a product. The flavours of one design differ only in a badge."""
    picture = Image.new("RGB", (200, 200), "white")
    scatter_shapes(picture, seed=design, n_shapes=90)
    badge = Image.new("RGB", (60, 60), "white")
    scatter_shapes(badge, seed=1000 + 10 * design + flavor, n_shapes=12)
    picture.paste(badge, (120, 120))
    return picture


def scatter_shapes(picture, seed, n_shapes):
    rng = np.random.RandomState(seed)  # Unlike a Generator's, its numbers will never change.
    palette = [tuple(color) for color in rng.randint(0, 256, (5, 3)).tolist()]
    for _ in range(n_shapes):
        corners = rng.randint(0, picture.width, 2) + rng.randint(-25, 26, (3, 2))
        ImageDraw.Draw(picture).polygon(corners.ravel().tolist(), palette[rng.randint(5)])


def turned(picture, degrees):
    return picture.rotate(degrees, Image.Resampling.BILINEAR, expand=True, fillcolor="grey")


def tilted(picture, slant):
    """See a picture from one side."""
    homography = [[1 + slant, 0, -10], [slant / 2, 1.1, -20], [slant / picture.width, 0, 1]]
    pixels = transform.warp(np.asarray(picture), np.array(homography), cval=0.5)
    return Image.fromarray(np.round(255 * pixels).astype(np.uint8))


def recolored(picture):
    red, green, blue = picture.split()
    return Image.merge("RGB", (blue, green, red))


def shrunk(picture, side):
    return picture.resize((side, side), Image.Resampling.BOX)


def shelf(*pictures):
    """Stand pictures side by side."""
    scene = Image.new("RGB", (sum(each.width + 10 for each in pictures) + 10, 220), "grey")
    left = 10
    for picture in pictures:
        scene.paste(picture, (left, 10))
        left += picture.width + 10
    return scene


def unseen(name, left, top):
    """Cut a part of a sample photo that lies across several of its tiles."""
    photo = ImageOps.fit(Image.fromarray(getattr(data, name)()).convert("RGB"), (384, 384))
    return photo.crop((left, top, left + 96, top + 96))


def write_collection(folder):
    """Write 192 tiles, 49 cartons and a copy of one, which is enough for the graph re-ranker."""
    pictures, rows = {}, [["file", "kind", "product", "price"]]
    for number, label in enumerate(samples().target):
        kind = samples().target_names[label]
        pictures[name := f"{kind}/{number}.png"] = tile(number)
        is_labelled = number % 32 != 5
        rows.append([name, kind if is_labelled else "", f"{kind} {number % 16 // 4}", number % 50])
    for design in range(24):
        for flavor in range(4 if design < 8 else 1):
            pictures[name := f"carton/{design}-{flavor}.png"] = carton(design, flavor)
            rows.append([name, "carton", f"carton {design}", 10 * flavor + design])
    pictures["carton/9-recolored.png"] = recolored(carton(9))
    for name, picture in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(folder / name)
    shutil.copy(folder / "carton/10-0.png", folder / "carton/10-copy.png")
    with open(folder / "table.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def index_collection(folder):
    write_collection(folder)
    # With fewer components than images, the fit picks among its faintest directions by rounding,
    # and distances then differ by up to 0.01 from one BLAS kernel to another.
    index = ImageIndex(folder, method=TextonEmbedding(280), table=folder / "table.csv")
    index.update()
    return index


# What is pinned of an answer


def summary(hit):
    verdict = "match" if hit.match else "likely" if hit.likely else "alike"
    return {
        "id": hit.id,
        "verdict": verdict,
        "distance": hit.distance,
        "confidence": hit.confidence,
    }


def place(match):
    return match and {"n_points": match.n_points, "corners": np.ravel(match.corners).tolist()}


def from_json(hits):
    return [
        {name: hit[name] for name in ("rank", "id", "distance", "likely", "confidence")}
        | {name: hit["attributes"].get(name) for name in ("kind", "price")}
        | {"file": Path(hit["path"]).name}
        | {"n_points": hit["match"] and hit["match"]["n_points"]}
        for hit in hits
    ]


def from_csv(text):
    return [
        {name: row[name] for name in ("rank", "id", "match", "likely", "kind", "price")}
        | {name: float(row[name]) for name in ("distance", "confidence")}
        | {"file": Path(row["path"]).name}
        | {"n_points": int(row["n_points"]) if row["n_points"] else None}
        for row in csv.DictReader(io.StringIO(text))
    ]


# The queries. Each takes the index, and returns a list of rows.


def search(*like, **options):
    """A text is the name of a file in the folder."""

    def ask(index):
        images = [index.folder / each if isinstance(each, str) else each for each in like]
        return [summary(hit) for hit in index.search(images, N_HITS, **options)]

    return ask


def feedback(query, like=(), unlike=(), **options):
    """Search, mark the hits of some ranks, and search again."""

    def ask(index):
        first = index.search([query], 30, **options)
        liked, unliked = ([first[rank - 1] for rank in ranks] for ranks in (like, unlike))
        hits = index.search([query, *liked], 2 * N_HITS, unlike=unliked, **options)
        return [summary(hit) for hit in hits]

    return ask


def tag(images, column, **options):
    def ask(index):
        return [
            {"id": tag.id, "label": tag.label, "guess": tag.guess, "confidence": tag.confidence}
            for tag in index.tag(images, column, **options)
        ]

    return ask


def select(where=None, **options):
    def ask(index):
        return [
            {"id": hit.id} | {name: hit.attributes.get(name) for name in ("product", "price")}
            for hit in index.select(where, **options)
        ]

    return ask


def groups(index):
    """Members are about equally typical, so their order is not pinned."""
    return [{"members": " ".join(sorted(path.stem for path in group))} for group in index.groups()]


def matching_pipeline(index):
    stored = [carton(design, flavor) for design in range(4) for flavor in range(3)]
    stored += [tile(number) for number in range(0, 192, 8)]
    queries = [turned(carton(1, 2), 40), carton(3).crop((0, 0, 110, 110)), unseen("cat", 48, 48)]
    pipeline = make_retrieval_pipeline(refine="match").fit(stored)
    distances, indices = retrieve(pipeline, queries, 5)
    return [
        {"query": query, "id": int(indices[query, rank]), "distance": float(distances[query, rank])}
        for query, rank in np.ndindex(indices.shape)
    ]


def pair(a, b, **options):
    return lambda index: [place(match_images(a, b, **options)) or {"n_points": None}]


def command(query, style, *options):
    def ask(index):
        query.save(file := index.folder.parent / "query.png")
        arguments = ["search", str(index.folder), str(file), "-n", "5", "--format", style, *options]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return from_csv(result.stdout) if style == "csv" else from_json(json.loads(result.stdout))

    return ask


def http(query, style, like=(), unlike=(), **arguments):
    def ask(index):
        client = create_app(index, token=TOKEN).test_client()
        client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {TOKEN}"
        query.save(photo := io.BytesIO(), "PNG")
        form = {"image": (io.BytesIO(photo.getvalue()), "query.png"), "n": 5, "format": style}
        for mark, names in [("like", like), ("unlike", unlike)]:
            form[mark] = [client.get(f"/api/images/{name}").json["key"] for name in names]
        response = client.post("/api/search", data=form | arguments)
        assert response.status_code == 200, response.text
        if style == "csv":
            return from_csv(response.data.decode("utf-8-sig"))
        return from_json(response.json)

    return ask


CAT, COFFEE, GRASS = unseen("cat", 48, 144), unseen("coffee", 144, 48), unseen("grass", 240, 48)
CAMERA, MOON = unseen("camera", 140, 60), unseen("moon", 50, 50)
TWO_CARTONS = shelf(carton(11), shrunk(carton(12), 130))
QUERIES = {
    "crop": search(carton(13).crop((30, 20, 160, 140))),
    "small crop": search(carton(14).crop((60, 60, 124, 124))),
    "crop of a tile": search(tile(54).crop((10, 10, 80, 80))),
    "across four tiles": search(unseen("astronaut", 144, 48)),
    "shrunk": search(shrunk(carton(15), 64)),
    "turned": search(turned(carton(16), 35)),
    "quarter turn of a tile": search(turned(tile(86), 90)),
    "perspective": search(tilted(carton(17), 0.4)),
    "steep perspective": search(tilted(carton(18), 1.8)),
    "mirrored": search(ImageOps.mirror(carton(19))),
    "grey": search(ImageOps.grayscale(carton(20))),
    "recolored": search(recolored(carton(21))),
    "recolored, by pattern": search(recolored(carton(21)), color=False),
    "one of two colorways": search(turned(carton(9), 10)),
    "both colorways": search(turned(carton(9), 10), color=False),
    "absent carton": search(carton(99)),
    "absent photo": search(CAMERA),
    "absent texture": search(MOON),
    "absent texture, turned": search(turned(unseen("brick", 48, 48), 60).crop((35, 35, 97, 97))),
    "absent flavor": search(carton(2, flavor=7)),
    "one of four flavors": search(turned(carton(3, flavor=2), 15)),
    "one of four flavors, shrunk": search(shrunk(carton(4, flavor=1), 90)),
    "flavor out of view": search(carton(5).crop((0, 0, 200, 110))),
    "two things": search(TWO_CARTONS),
    "four things": search(shelf(tile(70), carton(6, 3), shrunk(carton(22), 120), tile(150))),
    "box": search(TWO_CARTONS, box=(215, 5, 355, 145)),
    "look-alikes": search(CAT, match=False),
    "look-alikes of a texture": search(GRASS, match=False),
    "look-alikes by pattern": search(COFFEE, match=False, color=False),
    "where a value": search(CAT, where={"kind": ["coffee", "flower"]}),
    "where a range": search(turned(carton(3, 2), 15), where={"price": slice(0, 15)}),
    "where the match is left out": search(turned(carton(16), 35), where={"kind": "china"}),
    "per product": search(turned(carton(3, 2), 15), per="product"),
    "per kind": search(COFFEE, per="kind"),
    "labels": search(CAMERA, labels="kind"),
    "labels for a file": search("china/165.png", labels="kind", match=False),
    "two liked images": search(CAT, COFFEE, match=False),
    "two liked images that match": search(turned(carton(13), 20), turned(tile(86), 90)),
    "unlike an image": search(CAMERA, unlike=[MOON]),
    "unlike the very thing": search(TWO_CARTONS, unlike=[carton(11)]),
    "like and unlike images": search(CAT, MOON, unlike=[COFFEE, GRASS], match=False),
    "like hits": feedback(CAMERA, like=[3, 9]),
    "unlike hits": feedback(COFFEE, unlike=[2, 6], match=False),
    "like and unlike hits": feedback(CAT, like=[5, 20], unlike=[1, 12]),
    "unlike a product": feedback(carton(2, 7), unlike=[1], per="product"),
    "a file of the folder": search("coffee/85.png"),
    "a file with a copy": search("carton/10-0.png"),
    "the pixels of two files": search(carton(10)),
    "tag kinds": tag([CAT, COFFEE, GRASS, CAMERA, carton(99)], "kind"),
    "tag products": tag([turned(carton(3, 2), 15), TWO_CARTONS, carton(99)], "product"),
    "tag a box": tag([TWO_CARTONS], "product", box=(215, 5, 355, 145)),
    "tag the unlabelled": tag(None, "kind"),
    "select": select({"kind": "carton", "price": slice(20, 23)}),
    "select per product": select(per="product", containing="coffee"),
    "groups": groups,
    "pipeline that matches": matching_pipeline,
    "pair in perspective": pair(tilted(carton(17), 0.4), carton(17)),
    "pair of colorways": pair(recolored(carton(21)), carton(21)),
    "pair of colorways, by pattern": pair(recolored(carton(21)), carton(21), color=False),
    "pair of strangers": pair(carton(1), carton(2)),
    "command as JSON": command(TWO_CARTONS, "json"),
    "command as CSV": command(turned(carton(3, 2), 15), "csv", "--per", "product"),
    "command with a filter": command(CAT, "csv", "--no-match", "--where", "kind=coffee"),
    "HTTP as JSON": http(TWO_CARTONS, "json", box="215,5,355,145"),
    "HTTP as CSV": http(recolored(carton(21)), "csv", color="0", where="kind=carton"),
    "HTTP with feedback": http(CAMERA, "json", like=["rocket/150.png"], unlike=["coins/100.png"]),
}


# The indexes of format 3


class Bands(ImageTransformer):
    """A user's own descriptor, whose __init__ does not call that of its base."""

    def __init__(self, n_bands=2):
        self.n_bands = n_bands

    def describe(self, rgb):
        return np.ravel([band.mean(axis=(0, 1)) for band in np.array_split(rgb, self.n_bands)])

    def feature_names(self):
        return [str(i) for i in range(3 * self.n_bands)]


OF_FORMAT_3 = ["embedding", "store-embedding", "mth", "tfiif", "own", "store-own"]
TILES = {f"{number // 16}/{number}.png": number for number in (0, 1, 64, 65, 80, 81)}
ATTRIBUTES = [{"kind": f"kind {number // 16}", "price": number + 0.5} for number in TILES.values()]


def write_tiles(folder, edit=lambda picture: picture):
    for name, number in TILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        edit(tile(number)).save(folder / name)
    with open(folder / "table.csv", "w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, ["file", "kind", "price"])
        table.writeheader()
        table.writerows({"file": name} | row for name, row in zip(TILES, ATTRIBUTES, strict=True))


def open_golden(name, folder, edit=lambda picture: picture):
    """Lay out a golden index with its files, as if they had been copied from another machine."""
    write_tiles(folder, edit)
    file = folder / ".sktexton.db"
    file.write_bytes(lzma.decompress((GOLDEN / f"format-3-{name}.db.xz").read_bytes()))
    method = Bands(3) if name.endswith("own") else None
    if name.startswith("store"):
        return ImageIndex(None, file, method=method)
    with closing(sqlite3.connect(file)) as db, db:
        for path in TILES:  # Another Pillow writes other bytes.
            contents, key = (folder / path).read_bytes(), path.encode()
            db.execute("UPDATE files SET size = ? WHERE name = ?", (len(contents), key))
            db.execute(
                "UPDATE files SET mtime_ns = ? WHERE name = ?",
                ((folder / path).stat().st_mtime_ns, key),
            )
            db.execute(
                "UPDATE images SET digest = ? WHERE id = (SELECT image FROM files WHERE name = ?)",
                (hashlib.sha256(contents).digest()[:16], key),
            )
    return ImageIndex(folder, method=method)


def golden_hits(index):
    return [summary(hit) for hit in index.search([turned(tile(64), 90)])]


def assert_holds_what_was_written(index, name):
    ids, vectors = index.vectors()
    assert ids.tolist() == list(TILES)
    with np.load(GOLDEN / "format-3-vectors.npz") as written:
        assert_array_equal(vectors, written[name])
    rows = index.attributes(list(TILES))
    assert [{"kind": row["kind"], "price": float(row["price"])} for row in rows] == ATTRIBUTES
    assert_as_pinned(golden_hits(index), f"format 3: {name}")


# The tests


def assert_as_pinned(rows, name):
    pinned = json.loads(PINS.read_text("utf-8"))[name]
    ids, pinned_ids = ([row.get("id") for row in each] for each in (rows, pinned))
    # Rounding may break one near tie the other way, among the hits that are only similar.
    moved = [i for i, (a, b) in enumerate(zip(ids, pinned_ids, strict=True)) if a != b]
    is_similar = [pin.get("verdict") == "alike" or pin.get("confidence") == 0 for pin in pinned]
    if moved and all(is_similar[i] and i > 0 for i in moved):
        if moved == [moved[0], moved[0] + 1]:
            a, b = (rows[i] for i in moved)
            rows[moved[0]], rows[moved[1]] = b, a
            if "rank" in a:
                a["rank"], b["rank"] = b["rank"], a["rank"]
        elif moved == [len(rows) - 1]:
            rows, pinned = rows[:-1], pinned[:-1]
    assert [row.get("id") for row in rows] == [row.get("id") for row in pinned]
    for row, pin in zip(rows, pinned, strict=True):
        for key in pin.keys() & TOLERANCES.keys():
            pin[key] = pytest.approx(pin[key], abs=TOLERANCES[key])
        assert row == pin


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return index_collection(tmp_path_factory.mktemp("pinned") / "pictures")


@pytest.mark.parametrize("name", QUERIES)
def test_the_answer_is_as_pinned(index, name):
    assert_as_pinned(QUERIES[name](index), name)


@pytest.mark.parametrize("name", OF_FORMAT_3)
def test_format_3_opens_whole_and_goes_on(tmp_path, name):
    index = open_golden(name, tmp_path)
    assert_holds_what_was_written(index, name)
    if index.folder:
        tile(170).save(tmp_path / "new.png")
        report = index.update()
        assert (report.added, report.changed, report.removed, report.unchanged) == (1, 0, 0, 6)
    else:
        index.add([tile(170)], ["new.png"])
    for path, number in [("new.png", 170), ("4/64.png", 64)]:
        hit = index.search([ImageOps.mirror(tile(number))])[0]
        assert (hit.id, bool(hit.match)) == (path, True)


@pytest.mark.parametrize("name", [name for name in OF_FORMAT_3 if not name.startswith("store")])
def test_an_update_of_format_3_describes_no_image_again(tmp_path, name):
    """The files hold negatives, unknown to the index, so describing one would change its vector."""
    index = open_golden(name, tmp_path, edit=ImageOps.invert)
    assert index.update().unchanged == 6
    assert_holds_what_was_written(index, name)


def record(folder):
    index = index_collection(folder / "pictures")
    answers = {name: ask(index) for name, ask in QUERIES.items()}
    for name in OF_FORMAT_3:
        answers[f"format 3: {name}"] = golden_hits(open_golden(name, folder / name))
    blocks = []
    for name, rows in answers.items():  # With a line for each row, a change is easy to read.
        lines = ",\n".join(f"    {json.dumps(rounded(row))}" for row in rows)
        blocks.append(f"  {json.dumps(name)}: [\n{lines}\n  ]")
    PINS.write_text("{\n" + ",\n".join(blocks) + "\n}\n", "utf-8")


def rounded(row):
    return {
        key: np.round(value, 4).tolist() if key in TOLERANCES and value else value
        for key, value in row.items()
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        record(Path(temporary))
