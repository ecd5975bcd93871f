import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw, ImageFont, ImageOps
from scipy.ndimage import gaussian_filter
from skimage import data
from sklearn.model_selection import GridSearchCV

from sktexton import ImageIndex, make_retrieval_pipeline, match_images, retrieve
from sktexton.index import PartialIndexWarning
from sktexton.matching import Query, search
from sktexton.metrics import precision_at_r_scorer

NAMES = ["astronaut", "cat", "coffee", "brick", "grass", "gravel", "coins", "camera"]


@pytest.fixture(scope="module")
def photos():
    pictures = (Image.fromarray(getattr(data, name)()).convert("RGB") for name in NAMES)
    return dict(zip(NAMES, (ImageOps.fit(p, (300, 240)) for p in pictures), strict=True))


@pytest.fixture
def index(photos, tmp_path):
    for name, photo in photos.items():
        photo.save(tmp_path / f"{name}.png")
    index = ImageIndex(tmp_path)
    index.update()
    return index


def by_phone(photo):
    rotated = photo.rotate(125, Image.BICUBIC).crop((70, 40, 230, 200))
    file = io.BytesIO()
    rotated.point(lambda level: 0.7 * level).save(file, "JPEG", quality=70)
    return file.getvalue()


def test_corners_under_a_crop_a_mirror_a_border_and_a_perspective(photos):
    photo = photos["astronaut"]
    part, corners = (
        photo.crop((60, 30, 220, 170)),
        np.array([(60, 30), (220, 30), (220, 170), (60, 170)]),
    )
    assert_allclose(match_images(part, photo).corners, corners, atol=2)
    assert_allclose(
        match_images(ImageOps.mirror(part), photo).corners, corners[[1, 0, 3, 2]], atol=2
    )
    framed = ImageOps.expand(photo.resize((1500, 1200)), (100, 300), "white")
    assert_allclose(match_images(part, framed).corners, 5 * corners + (100, 300), atol=10)
    slanted = photo.transform(
        (200, 160), Image.PERSPECTIVE, (1, 0, 40, 0, 1, 30, -0.001, 0), Image.BICUBIC
    )
    assert_allclose(
        match_images(slanted, photo).corners,
        [(40, 30), (300, 37.5), (300, 237.5), (40, 190)],
        atol=4,
    )


def test_corners_are_in_the_upright_image(photos, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    photos["coffee"].rotate(90, expand=True).save(tmp_path / "a.jpg", exif=exif)
    match = match_images(photos["coffee"].crop((100, 20, 280, 200)), tmp_path / "a.jpg")
    assert_allclose(match.corners[::2], [(100, 20), (280, 200)], atol=2)


@pytest.mark.parametrize("mark", ["watermark", "caption", "frame"])
def test_a_shared_mark_is_no_match(photos, mark):
    def marked(photo):
        if mark == "frame":
            frame = photos["gravel"].resize((380, 320))
            frame.paste(photo, (40, 40))
            return frame
        photo, font = photo.copy(), ImageFont.load_default(44)
        place = (20, 95) if mark == "watermark" else (10, 190)
        ImageDraw.Draw(photo).text(
            place, "Stock & Co 24", "white", font, stroke_width=4, stroke_fill="black"
        )
        return photo

    cat, coffee, camera = (marked(photos[name]) for name in ("cat", "coffee", "camera"))
    assert [match_images(cat, coffee), match_images(camera, cat)] == [None, None]
    assert match_images(photos["coffee"], coffee) is not None


def test_the_index_finds_the_same_object_or_says_that_it_has_none(index, photos):
    for name, photo in photos.items():
        hits = index.search([by_phone(photo)])
        assert hits[0].id == f"{name}.png"
        assert [hit.match is not None for hit in hits] == [True] + [False] * 7
    assert not any(hit.match for hit in index.search([data.immunohistochemistry()]))
    assert index.search([photos["cat"]], match=False)[0].match is None
    (index.folder / "cat.png").unlink()
    index.update()
    assert not any(hit.match for hit in index.search([photos["cat"]]))


@pytest.mark.parametrize("n_distractors", [100, 600], ids=["in memory", "stored"])
def test_votes_find_an_object_that_the_vectors_miss(tmp_path, photos, rng, n_distractors):
    """An index stores its inverted file only once it has a few hundred images."""
    for name, photo in photos.items():
        photo.save(tmp_path / f"{name}.png")
    queries = {name: by_phone(photo) for name, photo in photos.items()}
    # Shuffled rows keep a query's colours and much of its texture, but none of its keypoints.
    pixels = [np.asarray(Image.open(io.BytesIO(query))) for query in queries.values()]
    for i in range(n_distractors):
        Image.fromarray(rng.permutation(pixels[i % 8])[:12]).save(tmp_path / f"{i}.png")
    index = ImageIndex(tmp_path, method="mtcd")
    index.update()
    for name, query in queries.items():
        assert f"{name}.png" not in [hit.id for hit in index.search([query], 5, match=False)]
        assert [hit.id for hit in index.search([query]) if hit.match] == [f"{name}.png"]
    (tmp_path / "cat.png").unlink()
    index.update()
    assert not any(hit.match for hit in index.search([photos["cat"]]))


def test_a_box_searches_by_a_part(index, photos):
    both = np.hstack([photos["cat"], photos["coffee"]])
    [hit] = index.search([both], 1, box=(340, 20, 560, 220))
    assert hit.id == "coffee.png"
    assert_allclose(hit.match.corners[::2], [(40, 20), (260, 220)], atol=2)
    for box in [(500, 0, 700, 100), (50, 50, 10, 90), (1, 2, 3)]:
        with pytest.raises(ValueError, match="box"):
            index.search([both], box=box)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(4, 4), (4, 900), (300, 300), (9000, 5)])
def test_a_featureless_query_gives_similar_images(index, shape):
    hits = index.search([np.full(shape, 0.5)])
    assert [hit.match for hit in hits] == [None] * 8


def test_an_identical_file_matches_however_plain(tmp_path):
    store, ramp = ImageIndex(None, tmp_path / "i.db"), np.indices((50, 80))[1] / 80
    store.add([ramp], ["ramp"])
    assert store.search([ramp])[0].match.corners[2] == (80, 50)
    assert match_images(ramp, ramp).corners[2] == (80, 50)
    store.remove(["ramp"])
    assert store.search([ramp]) == []


def test_a_rotated_plain_weave_is_found_without_keypoints(tmp_path, rng):
    store, (y, x) = ImageIndex(None, tmp_path / "i.db"), np.indices((200, 200))
    weaves = [Image.fromarray(np.uint8(128 + 60 * np.sin(x / pitch))) for pitch in (2, 4, 8)]
    blotches = np.uint8(128 + 200 * gaussian_filter(rng.normal(size=(200, 200)), 2))
    store.add([*weaves, blotches, np.uint8(y)], list("abcde"))
    assert [store.search([weave.rotate(90)])[0].id for weave in weaves] == list("abc")


def test_similarity_search_works_before_the_keypoints_are_done(photos, tmp_path, monkeypatch):
    for name, photo in photos.items():
        photo.save(tmp_path / f"{name}.jpg")
    index = ImageIndex(tmp_path)
    monkeypatch.setattr("sktexton.index.update.LONG_UPDATE", 0)
    with monkeypatch.context() as patch:
        patch.setattr("sktexton.index.update.Update._second_pass", lambda *_: None)
        index.update()
    with pytest.warns(PartialIndexWarning, match="keypoints"):
        [hit] = index.search([photos["cat"]], 1)
    assert (hit.id, hit.match) == ("cat.jpg", None)
    assert index.update().unchanged == 8
    assert index.search([photos["cat"]], 1)[0].match.n_points > 50


def test_the_pipeline_ranks_as_the_index_does(index, photos):
    for name in ("cat", "coins", "coins"):  # Identical files are one image to both.
        original = index.folder / f"{name}.png"
        original.with_stem(f"{name}{len(list(index.folder.iterdir()))}").write_bytes(
            original.read_bytes()
        )
    index.update()
    paths = sorted(index.folder.glob("*.png"))
    pipeline = make_retrieval_pipeline(refine="match").fit(paths)
    unseen = [by_phone(photos["coins"]), data.rocket(), np.rot90(data.retina()[::4, ::4])]
    for queries, found in [
        (unseen, retrieve(pipeline, unseen, 9)),
        (paths, retrieve(pipeline, None, 9)),
    ]:
        for query, distances, indices in zip(queries, *found, strict=True):
            hits = index.search([query], 9)
            assert [paths[i] for i in indices] == [hit.path for hit in hits]
            assert_allclose(distances, [hit.distance for hit in hits], atol=1e-5)


def test_only_an_unsure_query_is_looked_at_again(index, photos, monkeypatch):
    views, view = [], Query.affine_view_keypoints
    index = ImageIndex(index.folder, n_jobs=1)  # A spare thread would start on them in any case.
    monkeypatch.setattr(
        Query, "affine_view_keypoints", lambda *args: views.append(1) or view(*args)
    )
    assert index.search([by_phone(photos["cat"])])[0].match
    assert not views
    aslant = photos["astronaut"].resize((300, 85), Image.LANCZOS)
    assert index.search([aslant])[0].id == "astronaut.png"
    assert views


def test_a_small_part_of_a_stored_picture_in_a_scene_ranks(index, photos):
    scene = photos["gravel"].resize((400, 400))
    scene.paste(photos["astronaut"].crop((70, 0, 200, 110)), (140, 150))
    assert index.search([scene], match=False)[0].id != "astronaut.png"
    hits = index.search([scene])
    assert {hit.id for hit in hits[:2]} == {"astronaut.png", "gravel.png"}


def test_chance_evidence_leaves_the_similar_images_in_order(tmp_path, samples, monkeypatch):
    def is_in_order(query):
        plain, matched = (store.search([query], 8, match=match) for match in (False, True))
        return [hit.id for hit in plain] == [hit.id for hit in matched]

    store = ImageIndex(None, tmp_path / "i.db")
    store.add(samples[0][48::2], list(map(str, range(72))))
    monkeypatch.setattr(search, "ROTATION_MARGINS", (9, 9))
    assert all(map(is_in_order, samples[0][[49, 73, 145]]))
    monkeypatch.setattr(search, "CHANCE_STRENGTH", 0.01)
    assert not all(map(is_in_order, samples[0][[49, 73, 145]]))


def test_a_grid_search_over_matching(photos):
    images, labels = [*photos.values(), *map(by_phone, photos.values())], [*range(8)] * 2
    grid, folds = {"describe__color": [True, False]}, [np.split(np.arange(16), 2)]
    pipeline, scorer = make_retrieval_pipeline(refine="match"), precision_at_r_scorer(1)
    tuned = GridSearchCV(pipeline, grid, scoring=scorer, cv=folds).fit(images, labels)
    assert tuned.cv_results_["mean_test_score"].tolist() == [1, 1]
    assert scorer(tuned, None) == 1


@pytest.mark.parametrize("method", ["embedding", "mtcd"])
def test_groups_follow_the_look(tmp_path, samples, method):
    store = ImageIndex(None, tmp_path / "i.db", method=method)
    rows = np.flatnonzero(np.isin(samples[1], [0, 1, 7, 8]))
    store.add(samples[0][rows], [f"{samples[1][row]}/{row}" for row in rows])
    groups = store.groups()
    assert sum(map(len, groups)) == 64
    assert [len({name[0] for name in group}) for group in groups] == [1] * len(groups)
    assert len(groups) <= 6


@pytest.mark.parametrize("by_hit", [False, True])
def test_unlike_holds_back_what_shows_the_same_thing(tmp_path, photos, by_hit):
    for name, photo in photos.items():
        photo.save(tmp_path / f"{name}.png")
    astronaut, coffee = photos["astronaut"], photos["coffee"]
    astronaut.crop((60, 30, 260, 200)).save(tmp_path / "again.jpg")
    index = ImageIndex(tmp_path)
    index.update()

    def matches(**options):
        return {hit.id: hit for hit in index.search([astronaut, coffee], **options) if hit.match}

    found = matches()
    assert set(found) == {"astronaut.png", "again.jpg", "coffee.png"}
    unlike = found["again.jpg"] if by_hit else astronaut.rotate(10)
    assert set(matches(unlike=[unlike])) == {"coffee.png"}


def test_a_store_holds_back_the_copies_of_an_unwanted_hit(tmp_path, photos):
    store, astronaut = ImageIndex(None, tmp_path / "i.db"), photos["astronaut"]
    store.add([*photos.values(), astronaut.resize((250, 200))], [*photos, "copy"])
    first, second, *_ = store.search([by_phone(astronaut)])
    assert second.match
    assert not any(hit.match for hit in store.search([by_phone(astronaut)], unlike=[first]))


def test_a_rotated_texture_finds_similar_ones_also_after_feedback(tmp_path, rng):
    def stripes(degrees, period):
        y, x = np.mgrid[:96, :96]
        across = x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
        wave = np.sin(2 * np.pi * across / period + rng.uniform(0, 6))
        return (0.5 + 0.3 * wave + 0.05 * rng.normal(size=x.shape)).clip(0, 1)

    store = ImageIndex(None, tmp_path / "i.db")
    kinds = [(0, 8), (60, 24)] * 8
    store.add([stripes(*kind) for kind in kinds], [f"{i} {kind}" for i, kind in enumerate(kinds)])
    query = stripes(60, 8)
    hits = store.search([query], 16)
    assert all("(0, 8)" in hit.id for hit in hits[:6])
    assert all("(0, 8)" in hit.id for hit in store.search([query], 6, unlike=hits[-1:]))


def test_the_pipeline_takes_set_output(photos):
    pipeline = make_retrieval_pipeline(refine="match").set_output(transform="pandas")
    assert retrieve(pipeline.fit(list(photos.values())), [photos["cat"]], 1)[1].tolist() == [[1]]


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_match_tells_the_rotation_and_feedback_does_not_change_it(index, photos, degrees):
    def distances(query, **feedback):
        return {hit.id: hit.distance for hit in index.search([query], **feedback)}

    upright = photos["cat"].crop((9, 9, 290, 230))
    rotated = upright.rotate(degrees, expand=True)
    assert distances(rotated) == pytest.approx(distances(upright), abs=0.02)
    [match] = index.search([rotated], 1)
    after = distances(rotated, unlike=[match])
    assert after == pytest.approx({name: distances(rotated)[name] for name in after}, abs=1e-5)


@pytest.mark.parametrize("shape", [(30_000, 5), (4, 40_000), (9, 90_000)])
def test_a_thin_strip_can_be_rotated(index, shape, rng):
    assert not index.search([rng.integers(256, size=shape, dtype="u1")])[0].match


def test_a_small_overlap_gives_plain_values_that_json_takes(index, photos):
    corner = photos["grass"].copy()
    corner.paste(photos["astronaut"].crop((200, 140, 300, 240)), (0, 0))
    hits = index.search([corner])
    assert 0 < next(hit.confidence for hit in hits if hit.id == "astronaut.png") < 0.7
    assert {(type(hit.confidence), type(hit.likely)) for hit in hits} == {(float, bool)}
