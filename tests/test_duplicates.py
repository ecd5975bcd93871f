"""Nothing may be lost when only the first of each set is kept. These tests are of the pixels."""

import csv
import io
import shutil

import imagecodecs
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps
from scipy.ndimage import zoom
from skimage import data

from sktexton import ImageIndex, make_retrieval_pipeline, read_image
from sktexton.cli import main
from sktexton.duplicates import pairs
from sktexton.duplicates.errors import errs_no_more
from sktexton.index.searching import duplicates
from sktexton.metrics import evaluate

CAT, COFFEE = (
    Image.fromarray(photo()).resize((360, 240), Image.LANCZOS) for photo in (data.cat, data.coffee)
)


def sets_in(folder, **options):
    (index := ImageIndex(folder, method="tcm")).update()
    return index.duplicates(**options)


def names_in(folder, **options):
    return [[path.name for path in found] for found in sets_in(folder, **options)]


def exif(second=0):
    tags = Image.Exif()
    tags[0x010F], tags.get_ifd(0x8769)[0x9003] = "Camera", f"2021:02:03 04:05:{second:02}"
    return tags


def written(image, text, size, fill, place=(40, 100)):
    image = image.copy()
    ImageDraw.Draw(image).text(place, text, fill, ImageFont.load_default(size))
    return image


def form(total, size=(700, 900)):
    lines = "\n".join(f"{i**3} pieces of item {97 * i % 31} at {i * 7.31:.2f}" for i in range(25))
    return written(
        written(Image.new("RGB", size, "white"), lines, 15, "black"), total, 15, "black", (40, 700)
    )


def grainy(image, seed, sigma=3):
    values = np.random.default_rng(seed).normal(np.asarray(image), sigma)
    return Image.fromarray(values.clip(0, 255).astype("u1"))


def stripes(color, pitch=16):
    image = np.full((128, 128, 3), 240, "u1")
    image[:, np.arange(128) % pitch < pitch // 2] = color
    return Image.fromarray(image)


def recoloured(image, box):
    image = image.copy()
    y, cb, cr = image.crop(box).convert("YCbCr").split()
    image.paste(Image.merge("YCbCr", (y, cr, cb)).convert("RGB"), box)
    return image


def saved(image, path, **options):
    """Return the picture as it is read back."""
    image.save(path, **options)
    return Image.open(path).convert("RGB")


SMALL = 271, 180
# The copy's name and options, how it is made, and how it differs.
COPIES = {
    **{
        each.name: ("b.jpg", {}, lambda im, each=each: im.resize(SMALL, each), "smaller")
        for each in Image.Resampling
    },
    "by a whole factor": ("b.jpg", {"quality": 95}, lambda im: im.reduce(7), "smaller"),
    "with no smoothing": (
        "b.jpg",
        {"quality": 95},
        lambda im: im.transform((120, 80), Image.EXTENT, (0, 0, 360, 240), Image.BILINEAR),
        "smaller",
    ),
    "by one factor": (
        "b.jpg",
        {"quality": 95},
        lambda im: im.resize((100, 66), Image.LANCZOS, (0, 1.2, 360, 238.8)),
        "smaller",
    ),
    "by a slice": ("b.jpg", {}, lambda im: Image.fromarray(np.asarray(im)[::2, ::2]), "smaller"),
    "lossless": ("b.png", {}, lambda im: im.reduce(2), "smaller"),
    "smaller WebP": ("b.webp", {}, lambda im: im.reduce(2), "smaller"),
    "WebP": ("b.webp", {}, lambda im: im, "saved again"),
    "compressed": ("b.jpg", {"quality": 40}, lambda im: im, "saved again"),
    "progressive": ("b.jpg", {"progressive": True}, lambda im: im, "saved again"),
    "at the same quality": ("b.jpg", {"quality": 92}, lambda im: im, "saved again"),
    "at a higher quality": ("b.jpg", {"quality": 98}, lambda im: im, "saved again"),
    "PNG": ("b.png", {}, lambda im: im, "the same pixels"),
    "opaque RGBA": ("b.png", {}, lambda im: im.convert("RGBA"), "the same pixels"),
}


@pytest.mark.parametrize("kind", COPIES)
def test_an_everyday_copy_is_spare_and_says_why(tmp_path, kind):
    name, options, change, difference = COPIES[kind]
    change(saved(COFFEE, tmp_path / "original.jpg", quality=92)).save(tmp_path / name, **options)
    [found] = sets_in(tmp_path)
    assert [path.name for path in found] == ["original.jpg", name]
    assert found.members[1].differences == (difference,)


def test_many_copies_of_one_picture_are_one_set(tmp_path):
    original = saved(CAT, tmp_path / "original.jpg", quality=95)
    for width in range(120, 360, 15):
        original.resize((width, width * 2 // 3)).save(tmp_path / f"{width}.jpg")
    [found] = names_in(tmp_path)
    assert (found[0], len(found)) == ("original.jpg", 17)


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_a_copy_may_keep_the_orientation_tag_or_apply_it(tmp_path, orientation):
    (tags := Image.Exif())[0x0112] = orientation
    stored = saved(CAT.crop((0, 0, 355, 235)), tmp_path / "original.jpg", quality=92, exif=tags)
    stored.save(tmp_path / "kept.jpg", quality=80, exif=tags)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "original.jpg"))
    upright.reduce(2).save(tmp_path / "applied.jpg")
    stored.save(tmp_path / "lost.jpg")
    assert names_in(tmp_path) == [["original.jpg", "kept.jpg", "applied.jpg"]]


EDITS = {
    "enlarged": lambda im: im.resize((720, 480)),
    "stretched": lambda im: im.resize((340, 240)),
    "blurred": lambda im: im.filter(ImageFilter.GaussianBlur(1.5)),
    "turned": lambda im: im.rotate(90, expand=True),
    "tilted": lambda im: im.rotate(8, Image.BICUBIC, expand=True),
    "mirrored": ImageOps.mirror,
    "grey": lambda im: im.convert("L"),
    "with a margin": lambda im: ImageOps.expand(im, 30, "white"),
    "cropped": lambda im: im.crop((25, 10, 330, 225)),
    "trimmed by a pixel": lambda im: im.crop((1, 1, 360, 240)),
    "for print": lambda im: im.convert("CMYK"),
}


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_is_only_similar(tmp_path, kind):
    EDITS[kind](saved(COFFEE, tmp_path / "a.png")).save(tmp_path / "b.jpg", quality=90)
    assert names_in(tmp_path) == []
    assert list(map(sorted, names_in(tmp_path, similar=True))) == [["a.png", "b.jpg"]]


@pytest.mark.parametrize("name", ["big.png", "big.jpg", "big.webp"])
@pytest.mark.parametrize("original", ["a.png", "a.jpg"])
@pytest.mark.parametrize(("method", "factor"), [(0, 1.5), (1, 3), (2, 2.5), (3, 1.25), (4, 2)])
def test_an_original_is_not_spare_beside_its_enlargement(tmp_path, name, original, method, factor):
    small = saved(CAT.reduce(2), tmp_path / original, quality=70)
    ImageOps.scale(small, factor, method).save(tmp_path / name, quality=88)
    assert names_in(tmp_path) == []


def test_nor_beside_an_enlargement_by_another_filter(tmp_path):
    small = saved(grainy(CAT.reduce(4), 0, 25), tmp_path / "a.png")
    large = zoom(np.asarray(small, float), (3, 3, 1), order=2, grid_mode=True, mode="reflect")
    Image.fromarray(large.round().clip(0, 255).astype("u1")).save(tmp_path / "big.png")
    assert names_in(tmp_path) == []


@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
def test_an_original_is_not_spare_beside_a_png_of_its_copy(tmp_path, kind):
    original = saved(CAT, tmp_path / "original.jpg", quality=75)
    saved(original, io.BytesIO(), format=kind, quality=97).save(tmp_path / "a.png")
    assert names_in(tmp_path) == []


def test_an_original_is_not_spare_beside_a_copy_that_was_tagged_later(tmp_path):
    saved(CAT, tmp_path / "a.jpg", quality=75).save(tmp_path / "b.jpg", quality=95, exif=exif())
    assert names_in(tmp_path) == []


@pytest.mark.parametrize(("period", "amplitude"), [(2.2, 3), (6, 1.2), (40, 0.2)])
def test_a_faint_pattern_is_seen_at_each_scale(period, amplitude):
    wave = amplitude * np.sin(2 * np.pi * np.arange(360) / period)[:, None]
    grey = Image.new("RGB", (360, 240), "grey")
    dither = np.random.default_rng(0).random((240, 360, 3))
    patterned = Image.fromarray(np.uint8(grey + wave + dither))
    trial = Image.fromarray(np.uint8(grey + wave / 3 + dither))
    assert errs_no_more(trial, trial, grey, False, 1)
    assert not errs_no_more(patterned, trial, grey, False, 1)


def test_lossless_files_of_one_size_must_be_exact_and_a_speck_proves_nothing(tmp_path):
    (changed := CAT.copy()).putpixel((9, 9), tuple(level + 1 for level in CAT.getpixel((9, 9))))
    CAT.save(tmp_path / "a.png"), changed.save(tmp_path / "b.png")
    CAT.resize((24, 16)).save(tmp_path / "icon.png")
    assert names_in(tmp_path) == []


def test_other_formats_and_inks_are_spare_only_by_their_bytes(tmp_path):
    for name in "a", "b":
        CAT.save(tmp_path / f"{name}.tif", tiffinfo={40_000: name})
        COFFEE.convert("CMYK").save(tmp_path / f"{name}.jpg", optimize=name == "a")
    assert names_in(tmp_path) == []


def test_a_cut_out_in_other_colours_is_no_copy(tmp_path):
    (cutout := CAT.copy()).putalpha(Image.linear_gradient("L").resize(CAT.size))
    cutout.save(tmp_path / "wide.png", icc_profile=imagecodecs.cms_profile("adobergb"))
    cutout.save(tmp_path / "plain.png")
    assert names_in(tmp_path) == []


def test_a_picture_that_is_too_large_to_read_whole_is_not_compared(tmp_path, monkeypatch):
    monkeypatch.setattr("sktexton.images._picture.MAX_PIXELS", 50_000)
    CAT.save(tmp_path / "a.jpg"), CAT.save(tmp_path / "b.jpg", optimize=True)
    assert names_in(tmp_path) == []
    store = ImageIndex(None, tmp_path / "i.db", method="tcm")
    store.add([tmp_path / "a.jpg", tmp_path / "b.jpg"], ["a", "b"])
    assert store.duplicates() == []


@pytest.mark.parametrize("is_progressive", [False, True])
def test_a_copy_in_which_faint_text_can_still_be_read_is_not_spare(tmp_path, is_progressive):
    scene = Image.fromarray(data.grass()).convert("RGB")
    scene.paste("grey", (200, 200, 240, 216))
    scene.save(tmp_path / "redacted.png")
    legible = written(scene, "KX57", 14, (155,) * 3, (203, 199))
    legible.reduce(2).save(tmp_path / "small.jpg", progressive=is_progressive)
    assert names_in(tmp_path) == []


def test_a_faint_mark_shows_where_all_the_rest_is_exact(tmp_path):
    (scene := Image.fromarray(data.grass()).convert("RGB")).save(tmp_path / "a.png")
    Image.blend(scene, written(scene, "x", 16, "black"), 0.15).reduce(2).save(tmp_path / "b.jpg")
    assert names_in(tmp_path) == []


def test_a_slightly_smaller_copy_is_not_taken_for_the_source(tmp_path):
    soft = saved(CAT.filter(ImageFilter.GaussianBlur(0.6)), tmp_path / "a.jpg", quality=60)
    soft.resize((342, 228), Image.LANCZOS).save(tmp_path / "b.png")
    assert names_in(tmp_path) == [["a.jpg", "b.png"]]


@pytest.mark.parametrize(
    "scene", [COFFEE, Image.fromarray(data.grass()[:240, :360]).convert("RGB")]
)
@pytest.mark.parametrize(
    ("sigma", "qualities", "scale"),
    [(1, (92, 92), 1), (1, (75, 75), 1), (1.5, (95, 75), 1), (3, (92, 85), 0.75)],
)
def test_two_shots_from_a_tripod_are_no_copies(tmp_path, scene, sigma, qualities, scale):
    grainy(scene, 0, sigma).save(tmp_path / "a.jpg", quality=qualities[0])
    ImageOps.scale(grainy(scene, 1, sigma), scale).save(tmp_path / "b.jpg", quality=qualities[1])
    assert names_in(tmp_path) == []


def pixel_art(n_colors, factor):
    rng = np.random.default_rng(0)
    colors = rng.integers(10, 245, (n_colors, 3), "u1")[rng.integers(n_colors, size=(64, 64))]
    return Image.fromarray(colors.repeat(factor, 0).repeat(factor, 1))


def checks(pitch):
    y, x = np.indices((256, 256)) // pitch
    return Image.fromarray(np.uint8(60 + 100 * ((x + y) % 2)))


LOSSLESS = {
    "photo": (COFFEE, "a.jpg", 100),
    "checks": (checks(7), "a.jpg", 90),
    "sprite": (pixel_art(40, 1), "a.jpg", 90),
    "flat design": (pixel_art(40, 5), "a.webp", 85),
    "form": (form("9"), "a.jpg", 75),
}


@pytest.mark.parametrize("kind", LOSSLESS)
def test_a_lossless_original_beats_its_lossy_copy(tmp_path, kind):
    image, name, quality = LOSSLESS[kind]
    image.save(tmp_path / "original.png")
    image.save(tmp_path / name, quality=quality)
    assert names_in(tmp_path) == [["original.png", name]]


def test_a_heic_and_a_master_keep_their_exports_spare(tmp_path, heif_writer):
    COFFEE.save(tmp_path / "phone.heic", quality=90, exif=exif().tobytes())
    Image.fromarray(read_image(tmp_path / "phone.heic")).save(tmp_path / "b.jpg", exif=exif())
    Image.fromarray(data.camera()).save(tmp_path / "d.png")
    Image.fromarray(data.camera() * np.uint16(257)).save(tmp_path / "deep.png")
    assert names_in(tmp_path) == [["deep.png", "d.png"], ["phone.heic", "b.jpg"]]


def test_sixteen_bits_are_never_spare(tmp_path):
    for low in 9, 19:
        samples = np.asarray(CAT, np.uint16) * 257 | low
        (tmp_path / f"{low}.png").write_bytes(imagecodecs.png_encode(samples))
    assert names_in(tmp_path) == []


def test_transparency_must_be_the_same(tmp_path):
    sheet = ImageOps.expand(CAT, 40, "white")
    for name, margin in ("a", 10), ("b", 35):
        (cutout := sheet.copy()).putalpha(0)
        cutout.paste(sheet.crop((margin, margin, 440 - margin, 320 - margin)), (margin, margin))
        cutout.save(tmp_path / f"{name}.png")
    sheet.reduce(2).save(tmp_path / "flat.png"), cutout.reduce(2).save(tmp_path / "small.png")
    assert names_in(tmp_path) == [["b.png", "small.png"]]


def test_a_colour_profile_must_be_kept_or_applied(tmp_path):
    wide = imagecodecs.cms_profile("adobergb")
    stored = saved(COFFEE, tmp_path / "original.jpg", quality=92, icc_profile=wide)
    stored.reduce(2).save(tmp_path / "kept.jpg", icc_profile=wide)
    Image.fromarray(read_image(tmp_path / "original.jpg")).reduce(3).save(
        tmp_path / "applied.jpg", icc_profile=imagecodecs.cms_profile("srgb")
    )
    stored.reduce(2).save(tmp_path / "lost.jpg", icc_profile=None)
    assert names_in(tmp_path) == [["original.jpg", "kept.jpg", "applied.jpg"]]


BLANK, BLACK = (
    Image.new("RGB", (400, 300), (250, 250, 250)),
    Image.new("RGB", (400, 300), (3, 3, 3)),
)
DIFFERENT = {
    "dyes": (stripes((150, 30, 30)), stripes((140, 30, 45))),
    "pitches": (stripes((150, 30, 30)), stripes((150, 30, 30), 8)),
    "swatches": (
        Image.new("RGB", (64, 64), (200, 60, 60)),
        Image.new("RGB", (64, 64), (204, 62, 62)),
    ),
    "garment": (COFFEE, recoloured(COFFEE, (100, 170, 130, 200))),
    "digit": (form("Total 138.00"), form("Total 188.00")),
    "digit, smaller": (
        form("Total 138.00"),
        form("Total 188.00").resize((560, 720), Image.LANCZOS),
    ),
    "faint marks": (written(BLANK, "x", 14, (235,) * 3), written(BLANK, "o", 14, (235,) * 3)),
    "a mark on black": (BLACK, written(BLACK, "+", 14, (25,) * 3)),
    "watermark": (CAT, Image.blend(CAT, written(CAT, "proof", 30, "white"), 0.25)),
    "caption": (CAT, written(ImageOps.expand(CAT, 30, "white"), "Tom", 16, "black", (40, 275))),
    "exposure": (CAT, ImageEnhance.Brightness(CAT).enhance(1.05)),
    "a level brighter": (CAT, CAT.point(lambda level: level + 2)),
    "contrast": (CAT, ImageEnhance.Contrast(CAT).enhance(1.05)),
    "sensor noise": (grainy(COFFEE, 0), grainy(COFFEE, 1)),
    "shifted": (CAT.crop((0, 0, 350, 235)), CAT.crop((6, 4, 356, 239))),
    "detail": (CAT, CAT.crop((60, 40, 280, 190))),
    "another view": tuple(Image.fromarray(view[::2, ::2]) for view in data.stereo_motorcycle()[:2]),
}


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("kind", DIFFERENT)
def test_different_pictures_are_no_copies(tmp_path, kind, suffix):
    DIFFERENT[kind][0].save(tmp_path / f"0.{suffix}", quality=92)
    DIFFERENT[kind][1].save(tmp_path / "1.jpg", quality=85)
    assert names_in(tmp_path) == []


def test_of_two_that_each_have_something_both_stay(tmp_path):
    (
        CAT.convert("L").save(tmp_path / "large.png"),
        CAT.reduce(2).save(tmp_path / "colour.jpg", quality=90),
    )
    (
        COFFEE.save(tmp_path / "lossless.png"),
        COFFEE.save(tmp_path / "dated.jpg", quality=30, exif=exif()),
    )
    assert names_in(tmp_path) == []


def test_the_least_change_of_dye_in_a_lossless_file(tmp_path):
    for blue in (30, 31):
        stripes((150, 30, blue)).save(tmp_path / f"{blue}.png")
    assert names_in(tmp_path) == []


def test_a_turned_symbol_is_another_symbol(tmp_path):
    six = written(Image.new("RGB", (128, 128), "white"), "6", 100, "black", (35, 5))
    for i, image in enumerate([six, six.rotate(180), ImageOps.mirror(six)]):
        image.save(tmp_path / f"{i}.png")
    assert names_in(tmp_path) == []


def test_capture_times_tell_a_burst(tmp_path):
    for second in range(2):
        CAT.save(tmp_path / f"{second}.jpg", exif=exif(second))
    assert (names_in(tmp_path), names_in(tmp_path, similar=True)) == ([], [["0.jpg", "1.jpg"]])


def test_each_member_is_a_copy_of_the_first_itself(tmp_path, monkeypatch):
    """Here each is a copy of the next larger one alone."""
    for side in 3, 2, 1:
        CAT.resize((90 * side, 60 * side)).save(tmp_path / f"{side}.png")
    monkeypatch.setattr(pairs, "reproduces", lambda a, _, b, __: a.width - b.width == 90)
    assert names_in(tmp_path) in ([["3.png", "2.png"]], [["2.png", "1.png"]])


@pytest.mark.parametrize("suffix", ["gif", "png", "tif", "webp"])
def test_a_file_of_several_frames_is_a_copy_only_by_its_bytes(tmp_path, suffix):
    first, *rest = (image.quantize(64).convert("RGB") for image in (CAT, COFFEE, CAT.rotate(180)))
    for name, frames in ("a", rest[:1]), ("b", rest[1:]), ("c", rest[:1]):
        options = {"save_all": True, "append_images": frames, "lossless": True}
        first.save(tmp_path / f"{name}.{suffix}", **options)
    Image.fromarray(read_image(tmp_path / f"a.{suffix}")).save(tmp_path / "still.png")
    assert names_in(tmp_path) == [[f"a.{suffix}", f"c.{suffix}"]]


def test_a_store_claims_only_the_same_pixels(tmp_path):
    store, files = ImageIndex(None, tmp_path / "i.db", method="tcm"), [io.BytesIO(), io.BytesIO()]
    CAT.save(files[0], "PNG"), CAT.save(files[1], "PNG", exif=exif())
    film = files[1].getvalue() + b"a film"
    images = [form("138.00"), form("188.00"), *files, CAT.reduce(2), film]
    store.add(images, ["form", "other form", "plain", "with data", "small", "with a film"])
    assert store.duplicates() in ([["with data", "plain"]], [["with a film", "plain"]])
    assert {"plain", "with data", "small", "with a film"} in map(
        set, store.duplicates(similar=True)
    )


def test_similar_pictures(tmp_path):
    screenshot = form("", (420, 800))
    screenshot.paste(COFFEE, (30, 250))
    versions = [
        written(COFFEE, "Good morning", 30, "white"),
        recoloured(COFFEE, (0, 0, *COFFEE.size)),
        grainy(COFFEE.rotate(2).point(lambda level: 0.9 * level), 0),
        ImageEnhance.Brightness(COFFEE).enhance(0.6),
        screenshot,
    ]
    for i, image in enumerate([COFFEE, *versions, CAT]):
        image.save(tmp_path / f"{i}.jpg", quality=90)
    [found] = sets_in(tmp_path, similar=True)
    assert (sorted(path.stem for path in found), found.reason) == (list("012345"), "")
    assert names_in(tmp_path) == []


def test_against_another_folder(tmp_path):
    (new := tmp_path / "new").mkdir()
    CAT.save(tmp_path / "cat.png"), COFFEE.reduce(2).save(tmp_path / "small coffee.png")
    CAT.save(new / "same.png"), CAT.reduce(2).save(new / "small.jpg")
    COFFEE.save(new / "better.png"), COFFEE.save(new / "better again.png")
    (library := ImageIndex(tmp_path, method="tcm")).update()  # It holds the new folder too.
    assert names_in(new, against=library) == [["cat.png", "same.png", "small.jpg"]]
    assert len(names_in(new, against=library, similar=True)) == 2
    assert names_in(tmp_path, against=ImageIndex(new))[0][1:] in (["cat.png"], ["small coffee.png"])
    with pytest.raises(ValueError, match="another index"):
        library.duplicates(against=library)


@pytest.mark.parametrize("victim", ["a.png", "b.png"])
@pytest.mark.parametrize("is_deleted", [True, False])
def test_a_file_that_changes_meanwhile_is_not_listed(tmp_path, monkeypatch, victim, is_deleted):
    CAT.save(tmp_path / "a.png"), CAT.reduce(2).save(tmp_path / "b.png")
    find = duplicates.find_sets

    def find_and_change(*arguments):
        found = find(*arguments)
        (tmp_path / victim).unlink() if is_deleted else COFFEE.save(tmp_path / victim)
        ImageIndex(tmp_path).update(prune=True)  # A writer gets in, too.
        return found

    monkeypatch.setattr(duplicates, "find_sets", find_and_change)
    assert names_in(tmp_path) == []


def test_the_work_grows_as_the_files_do(tmp_path, monkeypatch, rng):
    calls, relation = [], pairs.Comparer.as_copies
    monkeypatch.setattr(
        pairs.Comparer, "as_copies", lambda *args: calls.append(1) or relation(*args)
    )
    for i in range(60):
        stripes((100 + i % 8, 30 + i // 8, 30)).resize((32, 32)).save(tmp_path / f"{i}.png")
    sets_in(tmp_path)
    assert 0 < len(calls) < 7 * 60


def test_evaluate_drops_only_a_picture_saved_again():
    small = io.BytesIO()
    CAT.reduce(2).save(small, "JPEG")
    images = [
        CAT,
        CAT.crop((20, 10, 340, 230)),
        ImageOps.mirror(CAT),
        small,
        COFFEE,
        COFFEE.convert("L"),
    ]
    assert evaluate({"": make_retrieval_pipeline("tcm")}, images, list("aaaabb")).copies == [3]


def test_the_command(tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(main, ["duplicates", str(tmp_path), *arguments])
        return result.stdout if result.exit_code == 0 else result.stderr

    saved(CAT, tmp_path / "cat.jpg", exif=exif()).reduce(2).save(tmp_path / "=small.jpg")
    shutil.copy(tmp_path / "cat.jpg", tmp_path / "cat (2).jpg")
    text = run()
    assert "3 copies. Keep the first: it has all that the others have" in text
    assert "2021-02-03 04:05; identical to cat.jpg" in text
    rows = list(csv.DictReader(io.StringIO(run("--format", "csv"))))
    assert [(row["role"], row["width"], row["identical_to"]) for row in rows] == [
        ("keep", "360", ""),
        ("copy", "360", "cat.jpg"),
        ("copy", "180", ""),
    ]
    assert rows[2]["note"] == "a smaller copy of cat.jpg"
    assert (
        run("--spare", "--format", "paths0")
        == f"{tmp_path / 'cat (2).jpg'}\0{tmp_path / '=small.jpg'}\0"
    )
    assert "3 similar pictures" in run("--similar")
    assert "not spare" in run("--similar", "--spare")
    assert "needs --spare" in run("--format", "paths0")
    assert "another folder" in run("--against", str(tmp_path))
