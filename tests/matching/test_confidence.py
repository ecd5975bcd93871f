"""Each part of the confidence has a case that only it refuses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps
from scipy.ndimage import gaussian_filter
from skimage import data

from sktexton import ImageIndex, match_images
from sktexton.matching import candidates, confidence, number_objects

PHOTOS = [
    Image.fromarray(getattr(data, name)()).convert("RGB")
    for name in ("cat", "coffee", "astronaut", "rocket")
]


def noise(seed, size, blur=3):
    values = gaussian_filter(
        np.random.default_rng(seed).normal(size=(*size[::-1], 3)), (blur, blur, 0.7)
    )
    return Image.fromarray(np.uint8(np.clip(128 + 50 * values / values.std(), 0, 255)))


def card(art, box=(40, 40, 260, 220)):
    image = noise(0, (300, 400))
    image.paste(ImageOps.fit(art, (box[2] - box[0], box[3] - box[1])), box)
    return image


def bill(seed):
    image, font = Image.new("RGB", (420, 560), "white"), ImageFont.load_default(17)
    for line in range(18):
        rng = np.random.default_rng([line, seed * (4 <= line < 12)])
        words = ("".join(rng.choice(list("etaoinshrdlu"), rng.integers(2, 8))) for _ in range(7))
        ImageDraw.Draw(image).text((20, 20 + 29 * line), " ".join(words), "black", font)
    return image


def hue_turned(image, steps):
    hue, *rest = image.convert("HSV").split()
    return Image.merge("HSV", [hue.point(lambda h: (h + steps) % 256), *rest]).convert("RGB")


def snapped(image):
    return image.rotate(9, Image.BICUBIC, expand=True, fillcolor="grey").point(lambda v: 0.85 * v)


def matches(tmp_path, stored, query, **options):
    store = ImageIndex(None, tmp_path / "i.db")
    store.add(stored, list(map(str, range(len(stored)))))
    hits = store.search([query], **options)
    return hits, [hit.id for hit in hits if hit.match]


@pytest.fixture
def without(monkeypatch):
    """Turn a guard off, to show that it was the one at work."""

    def turn_off(name, value=None):
        if value is None:
            monkeypatch.setattr(confidence, "QUESTIONS", set(confidence.QUESTIONS) - {name})
        else:
            monkeypatch.setattr(
                candidates if hasattr(candidates, name) else confidence, name, value
            )

    return turn_off


@pytest.mark.parametrize(
    "pair", [(card(PHOTOS[0]), card(PHOTOS[1])), (bill(1), bill(2))], ids=["card", "bill"]
)
def test_a_part_that_plainly_differs_refuses(pair, without):
    assert match_images(snapped(pair[0]), pair[0], color=False)
    assert not match_images(*pair, color=False)
    without("nothing_differs")
    assert match_images(*pair, color=False)


def test_another_colourway_matches_only_if_colour_is_ignored(without):
    red, other = PHOTOS[1], hue_turned(PHOTOS[1], 128)
    assert match_images(other, red, color=False)
    assert match_images(other.convert("L"), red)
    assert not match_images(other, red)
    without("same_colors")
    assert match_images(other, red)


def test_a_shared_logo_on_unlike_things_is_no_match(without):
    def packet(seed):
        image = noise(seed, (300, 400))
        image.paste(noise(0, (130, 130)), (80, 40))
        return image

    assert not match_images(packet(1), packet(2), color=False)
    without("not_a_mark")
    assert match_images(packet(1), packet(2), color=False)


def test_a_common_motif_is_no_match(without):
    def cloth(seed):
        motif = np.tile(np.asarray(noise(0, (48, 48)), float), (6, 6, 1))
        return Image.fromarray(np.uint8(0.75 * motif + 0.25 * np.asarray(noise(seed, (288, 288)))))

    assert match_images(snapped(cloth(1)), cloth(1))
    assert not match_images(cloth(1), cloth(2))
    without("not_a_motif")
    assert match_images(cloth(1), cloth(2))


def test_two_corners_that_overlap_are_no_match(without):
    whole = noise(1, (520, 520))
    pair = whole.crop((0, 0, 320, 320)), whole.crop((200, 200, 520, 520))
    assert not match_images(*pair)
    without("MIN_COVERAGE", 0.01)
    assert match_images(*pair)


def test_siblings_tell_which_small_part_matters(tmp_path, without):
    cards = [card(photo, (100, 150, 190, 240)) for photo in PHOTOS]
    assert match_images(cards[3], cards[0])  # On its own, that could be a sticker or a thumb.
    assert matches(tmp_path, cards[:3], snapped(cards[1]))[1] == ["1"]
    hits, found = matches(tmp_path, cards[:3], cards[3])
    assert (found, hits[0].likely) == ([], False)
    without("N_COMPETITORS", 0)
    assert matches(tmp_path, cards[:3], cards[3])[1]


def test_a_blank_ground_is_not_what_tells_siblings_apart(tmp_path):
    def on_white(art):
        return card(
            ImageOps.expand(art, ((220 - art.width) // 2, (180 - art.height) // 2), "white")
        )

    stored = [
        on_white(noise(seed, size))
        for seed, size in enumerate([(90, 40), (170, 130), (170, 130)], 1)
    ]
    assert matches(tmp_path, stored, on_white(noise(9, (40, 90))))[1] == []


def test_the_right_colourway_is_first_and_the_only_match(tmp_path, without):
    ways = [hue_turned(PHOTOS[2], steps) for steps in (0, 16, 128)]
    stored = [ways[0], ways[1].resize((200, 200)), ways[2]]  # The right one has the fewest points.
    hits, found = matches(tmp_path, stored, snapped(ways[1]))
    assert (hits[0].id, found) == ("1", ["1"])
    assert sorted(matches(tmp_path, stored, snapped(ways[1]), color=False)[1]) == ["0", "1", "2"]
    without("N_COMPETITORS", 0)
    assert matches(tmp_path, stored, snapped(ways[1]))[1] != ["1"]


def reprint(number, size=(600, 840)):
    image = noise(0, (300, 420)).resize(size)
    ImageDraw.Draw(image).rectangle((30, 780, 150, 810), "white")
    ImageDraw.Draw(image).text((40, 785), f"{number}/264", "black", ImageFont.load_default(18))
    return image


@pytest.mark.parametrize("has_folder", [False, True])
def test_reprints_share_the_probability_unless_their_mark_is_seen(tmp_path, has_folder):
    index = ImageIndex(tmp_path if has_folder else None, tmp_path / "i.db", method="tcm")
    cards = {"a.png": reprint(138), "b.png": reprint(751)}
    if has_folder:  # Its files show a mark that is too small for a thumbnail.
        cards["b.png"] = reprint(188)
        [image.save(tmp_path / name) for name, image in cards.items()]
        index.update()
    else:
        index.add(list(cards.values()), list(cards))
    for name, image in cards.items():
        assert [hit.id for hit in index.search([snapped(image)]) if hit.match] == [name]
    hits = index.search([snapped(cards["a.png"].crop((0, 0, 600, 740)))])
    assert [hit.confidence for hit in hits] == pytest.approx([0.5, 0.5], abs=0.03)


def test_a_reprint_that_is_not_stored_matches_neither(tmp_path):
    for number in (138, 751):
        reprint(number).save(tmp_path / f"{number}.png")
    index = ImageIndex(tmp_path, tmp_path / "i.db", method="tcm")
    index.update()
    for number in (245, 406, 920):
        assert not any(hit.match for hit in index.search([snapped(reprint(number))]))


def test_a_file_is_rejected_alike_by_its_path_and_by_its_hit(tmp_path, samples):
    for i, tile in enumerate(samples[0][::4]):
        Image.fromarray(tile).save(tmp_path / f"{i}.png")
    index = ImageIndex(tmp_path)
    index.update()
    for query in samples[0][1::8]:
        first = index.search([query])[0]  # It still tells which way up the query is.
        by_hit, by_path = (index.search([query], 3, unlike=[each]) for each in (first, first.path))
        assert [hit.id for hit in by_path] == [hit.id for hit in by_hit]


def test_a_captioned_copy_does_not_cost_the_original_its_match(tmp_path):
    captioned = PHOTOS[2].copy()
    ImageDraw.Draw(captioned).text((60, 430), "Our first day", "white", ImageFont.load_default(56))
    assert matches(tmp_path, [captioned, PHOTOS[2]], snapped(PHOTOS[2]))[1] == ["1"]


def test_each_thing_matches_and_the_main_subject_is_first(tmp_path):
    table = Image.new("RGB", (900, 600), "grey")
    table.paste(noise(1, (500, 500), 2), (640, 50))  # It has more points, but is half out of sight.
    table.paste(PHOTOS[3].resize((451, 300)), (170, 150))
    hits, found = matches(tmp_path, [noise(1, (500, 500), 2), *PHOTOS], table)
    assert found == ["4", "0"]
    assert hits[0].match.n_points < hits[1].match.n_points
    assert number_objects([hit.match for hit in hits[:2]]) == [1, 2]
    assert_allclose(hits[0].match.outline[::2], [(170, 150), (621, 450)], atol=3)
    [boxed] = matches(tmp_path, [], table, box=(630, 30, 900, 580), n_neighbors=1)[0]
    assert_allclose(boxed.match.outline[0], (640, 50), atol=3)


def test_glare_is_no_difference(tmp_path):
    y, x = np.indices((512, 512))
    flash = 400 * np.exp(-((x - 300) ** 2 + (y - 280) ** 2) / 90**2)[..., None]
    photo = Image.fromarray((0.6 * np.asarray(PHOTOS[2]) + 30 + flash).clip(0, 255).astype("u1"))
    assert matches(tmp_path, PHOTOS, snapped(photo))[1] == ["2"]


def test_many_copies_all_match(tmp_path):
    copies = [PHOTOS[1].resize((300 + 3 * i, 200 + 2 * i)) for i in range(20)]
    assert len(matches(tmp_path, [*copies, PHOTOS[0]], snapped(PHOTOS[1]), n_neighbors=30)[1]) == 20


def test_match_and_likely_are_thresholds_on_the_confidence(tmp_path):
    matches(tmp_path, PHOTOS, PHOTOS[0])
    verdicts = set()
    for side in range(60, 240, 6):
        query = PHOTOS[2].resize((300, 300)).filter(ImageFilter.GaussianBlur(1))
        query.paste(noise(5, (side, side), 9), (150 - side // 2,) * 2)
        [hit] = matches(tmp_path, [], query, n_neighbors=1)[0]
        assert bool(hit.match) == (hit.confidence >= 0.7)
        assert hit.likely == (0.5 <= hit.confidence < 0.7)
        verdicts.add((bool(hit.match), hit.likely))
    assert len(verdicts) == 3
    assert matches(tmp_path, [], data.immunohistochemistry())[0][0].confidence < 0.05
