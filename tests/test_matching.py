import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw, ImageFont, ImageOps
from scipy.ndimage import gaussian_filter
from skimage import data
from sklearn.model_selection import GridSearchCV

from sktexton import ImageIndex, make_retrieval_pipeline, match_images, retrieve
from sktexton.index import IndexBusyError, PartialIndexWarning, _grouping, _keypoints, _update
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
    turned = photo.rotate(125, Image.BICUBIC).crop((70, 40, 230, 200))
    file = io.BytesIO()
    turned.point(lambda level: 0.7 * level).save(file, "JPEG", quality=70)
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


@pytest.mark.parametrize("most_unfiled", [0, 500], ids=["filed", "unfiled"])
def test_the_index_finds_the_very_thing_or_says_that_it_has_none(
    index, photos, monkeypatch, most_unfiled
):
    monkeypatch.setattr(_keypoints, "MOST_UNFILED", most_unfiled)
    monkeypatch.setattr("sktexton.matching.search.N_ALIKE", 0)  # So only votes can find it.
    index.update()
    for name, photo in photos.items():
        hits = index.search([by_phone(photo)])
        assert hits[0].id == f"{name}.png"
        assert [hit.match is not None for hit in hits] == [True] + [False] * 7
    assert not any(hit.match for hit in index.search([data.immunohistochemistry()]))
    assert index.search([photos["cat"]], match=False)[0].match is None
    (index.folder / "cat.png").unlink()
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
def test_a_featureless_query_gives_look_alikes(index, shape):
    hits = index.search([np.full(shape, 0.5)])
    assert [hit.match for hit in hits] == [None] * 8


def test_an_identical_file_matches_however_plain(tmp_path):
    store, ramp = ImageIndex(None, tmp_path / "i.db"), np.indices((50, 80))[1] / 80
    store.add([ramp], ["ramp"])
    assert store.search([ramp])[0].match.corners[2] == (80, 50)
    assert match_images(ramp, ramp).corners[2] == (80, 50)
    store.remove(["ramp"])
    assert store.search([ramp]) == []


def test_a_turned_plain_weave_is_found_without_keypoints(tmp_path, rng):
    store, (y, x) = ImageIndex(None, tmp_path / "i.db"), np.indices((200, 200))
    weaves = [Image.fromarray(np.uint8(128 + 60 * np.sin(x / pitch))) for pitch in (2, 4, 8)]
    blotches = np.uint8(128 + 200 * gaussian_filter(rng.normal(size=(200, 200)), 2))
    store.add([*weaves, blotches, np.uint8(y)], list("abcde"))
    assert [store.search([weave.rotate(90)])[0].id for weave in weaves] == list("abc")


def test_look_alike_search_works_before_the_keypoints_are_done(photos, tmp_path, monkeypatch):
    for name, photo in photos.items():
        photo.save(tmp_path / f"{name}.jpg")
    index = ImageIndex(tmp_path)
    monkeypatch.setattr(_update, "LONG_UPDATE", 0)
    with monkeypatch.context() as patch:
        patch.setattr(_update.Update, "_find_keypoints", lambda *_: None)
        index.update()
    with pytest.warns(PartialIndexWarning, match="keypoints"):
        [hit] = index.search([photos["cat"]], 1)
    assert (hit.id, hit.match) == ("cat.jpg", None)
    assert index.update().unchanged == 8
    assert index.search([photos["cat"]], 1)[0].match.n_points > 50


def test_the_pipeline_ranks_as_the_index_does(index, photos):
    paths = sorted(index.folder.glob("*.png"))
    pipeline = make_retrieval_pipeline(refine="match").fit(paths)
    for query, row in [(by_phone(photos["coins"]), None), (paths[2], 2)]:
        hits = index.search([query], 5)
        distances, indices = retrieve(pipeline, None if row else [query], 5)
        assert [paths[i] for i in indices[row or 0]] == [hit.path for hit in hits]
        assert_allclose(distances[row or 0], [hit.distance for hit in hits], atol=1e-5)


def test_a_grid_search_over_matching(photos):
    images, labels = [*photos.values(), *map(by_phone, photos.values())], [*range(8)] * 2
    grid, folds = {"describe__color": [True, False]}, [(range(8), range(8, 16))]
    pipeline, scorer = make_retrieval_pipeline(refine="match"), precision_at_r_scorer(1)
    search = GridSearchCV(pipeline, grid, scoring=scorer, cv=folds).fit(images, labels)
    assert search.cv_results_["mean_test_score"].tolist() == [1, 1]
    assert scorer(search, None) == 1


def test_duplicates(index, photos):
    cat, folder = photos["cat"], index.folder
    copies = {
        "small": cat.reduce(2),
        "turned": cat.rotate(90, expand=True),
        "mirrored": ImageOps.mirror(cat),
        "grey": cat.convert("L"),
        "framed": ImageOps.expand(cat, 40, "black"),
        "cropped": cat.crop((20, 15, 285, 225)),
    }
    for name, copy in copies.items():
        copy.save(folder / f"{name}.jpg", quality=70)
    cat.crop((0, 0, 150, 120)).save(folder / "detail.png")
    for name, view in zip(("left", "right"), data.stereo_motorcycle(), strict=False):
        Image.fromarray(view).save(folder / f"{name}.jpg")
    for name, side, color in [("red", 90, "red"), ("red2", 50, "red"), ("blue", 90, "blue")]:
        Image.new("RGB", (side, side), color).save(folder / f"{name}.png")
    (folder / "a link.png").symlink_to(folder / "coins.png")
    for ground in ("white", "yellow"):
        ImageOps.expand(Image.new("RGB", (40, 40), "red"), 30, ground).save(
            folder / f"{ground}.png"
        )
    index.update()
    first, second = ([path.stem for path in group] for group in index.duplicates())
    assert (first[0], first[-1], set(first[1:])) == ("cat", "grey", set(copies))
    assert second == ["red", "red2"]


def test_forms_from_one_template_are_not_duplicates(tmp_path):
    for name, total in [("a", "1,204.50"), ("b", "7,830.95")]:
        page, font = Image.new("L", (620, 800), "white"), ImageFont.load_default(18)
        lines = [f"{i**3} of {name[::-1]} at {97 * i % 31}" for i, name in enumerate(NAMES * 3)]
        ImageDraw.Draw(page).text((40, 30), "\n".join([*lines, total]), "black", font, spacing=12)
        page.save(tmp_path / f"{name}.png")
    page.resize((400, 516)).save(tmp_path / "b.jpg", quality=60)
    index = ImageIndex(tmp_path)
    index.update()
    assert index.duplicates() == [[tmp_path / "b.png", tmp_path / "b.jpg"]]


def test_an_update_gets_in_while_duplicates_are_sought(index, monkeypatch):
    find = _grouping.find_duplicates

    def update_and_find(*arguments):
        (index.folder / "cat.png").unlink()
        assert index.update().removed == 1
        return find(*arguments)

    monkeypatch.setattr("sktexton.index._store.WAIT_SECONDS", 0)
    monkeypatch.setattr(_grouping, "find_duplicates", update_and_find)
    with pytest.raises(IndexBusyError, match="Try again"):
        index.duplicates()


def test_groups_follow_the_look(tmp_path, samples):
    store = ImageIndex(None, tmp_path / "i.db")
    rows = np.flatnonzero(np.isin(samples[1], [0, 1, 7, 8]))
    store.add(samples[0][rows], [f"{samples[1][row]}/{row}" for row in rows])
    groups = store.groups()
    assert sum(map(len, groups)) == 64
    assert [len({name[0] for name in group}) for group in groups] == [1] * len(groups)
    assert len(groups) <= 6
