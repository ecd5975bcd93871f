"""Attributes, filters, products and tags."""

import csv
import io
import json
import pickle
import shutil
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from skimage import data

from sktexton import ImageIndex
from sktexton.cli import main
from sktexton.index import PartialIndexWarning
from sktexton.tables import Numbers
from tests.index.test_pinned_results import carton

pytestmark = pytest.mark.filterwarnings("ignore:.*values? of")

TABLE = """Spring stock
file;product;price;note
0;brick;1.299,50 €;
0/1.png;;999 €;=cmd|'/c calc'!A1
1;grass;12,50 €;<b>
2;gravel;-5;
3;coins;on request;
gone.png;lost;1;
"""


@pytest.fixture
def table(folder):
    (file := folder / "stock.csv").write_text(TABLE, "cp1252")
    return file


@pytest.fixture
def index(folder, table):
    ImageIndex(folder, table=table).update()
    return ImageIndex(folder)


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def ids(hits):
    return sorted(hit.id for hit in hits)


def test_rows_name_files_or_subfolders_and_gaps_are_reported(index, folder, samples):
    found = {hit.id: hit.attributes for hit in index.search([samples[0][9]], 24)}
    assert found["0/0.png"] == {"product": "brick", "price": "1.299,50 €", "folder": "0"}
    assert (found["0/1.png"]["product"], found["0/1.png"]["price"]) == ("brick", "999 €")
    assert found["5/20.png"] == {"folder": "5"}
    notes = {note.path.name: note.text for note in index.update().notes}
    assert notes.pop("stock.csv") == "its pictures are named in the column 'file'"
    assert notes.pop("gone.png") == "it is in stock.csv, but not in the folder"
    assert notes == {f"{n}.png": "it has no row in stock.csv" for n in range(16, 24)}


def test_the_table_stays_the_truth_and_moves_with_its_folder(index, folder, table, monkeypatch):
    query = [folder / "1/4.png"]
    assert index.search(query)[0].attributes["product"] == "grass"
    table.write_text("file,product\n1,lawn")
    assert index.search(query)[0].attributes["product"] == "lawn"
    moved = ImageIndex(folder.rename(folder.with_name("moved")))
    assert moved.columns()["product"] == ["lawn"]
    monkeypatch.delattr("sktexton.index.writer.extract_features")
    assert moved.update().unchanged == 24
    moved.update(reset_table=True)
    assert list(moved.columns()) == ["folder"]


def test_a_broken_table_stops_only_what_needs_it(index, folder, table, samples):
    table.unlink()
    assert "is not there" in index.update().notes[0].text
    with pytest.warns(PartialIndexWarning, match="no attributes"):
        assert len(index.search([samples[0][9]])) == 12
    with pytest.raises(ValueError, match="is not there"):
        index.search([samples[0][9]], where={"product": "brick"})


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"0/0.png,red", "headings"),
        (b"file,price\n0/0.png,1,50", "line 2 has more cells"),
        (b"file,Size,size\n0/0.png,S,M", "one heading"),
        (b"sku,like\n4.png,5.png\n5.png,9.png\nnew.png,10.png", "two columns could be"),
        (b'file,size,n\n4.png,"12 inch,1\n5.png,3,2', "line 2, a quote is left open"),
        (b"PK\3\4", "workbook"),
    ],
)
def test_an_unclear_table_is_refused_and_not_remembered(index, folder, tmp_path, contents, cause):
    (file := tmp_path / "other.csv").write_bytes(contents)
    with pytest.raises(ValueError, match=cause):
        ImageIndex(folder, table=file).update()
    assert "product" in index.columns()


@pytest.mark.parametrize("match", [False, True])
@pytest.mark.parametrize(
    ("where", "numbers"),
    [
        ({"Product": "GRAVEL"}, range(8, 12)),
        ({"product": ["grass", "coins"], "folder": 3}, range(12, 16)),
        ({"price": slice(12.5, 999)}, [1, 4, 5, 6, 7]),
        ({"price": slice(None, 0)}, range(8, 12)),
        ({"price": 1299.5}, [0, 2, 3]),
        ({"price": "12.5"}, range(4, 8)),
        ({"product": None}, range(16, 24)),
        ({"product": "unheard of"}, []),
    ],
)
def test_a_filter_gives_all_that_pass(index, samples, where, numbers, match):
    hits = index.search([samples[0][9]], where=where, match=match)
    assert ids(hits) == sorted(f"{n // 4}/{n}.png" for n in numbers)


def test_a_sheet_with_a_title_codes_a_related_product_and_stray_notes(index, table, samples):
    lines = [
        "Shop:,Fruit,Jan,2026,",
        'file,"unit\nprice",related,code,',
        "gone,1,8,,",
        "10,12.50,9,007,x",
    ]
    table.write_text("\n".join([*lines, '11,12.5,12,7,"a\nnote"']))
    assert ids(index.search([samples[0][9]], where={"unit price": 12.5})) == [
        "2/10.png",
        "2/11.png",
    ]
    assert ids(index.search([samples[0][9]], where={"code": "7"})) == ["2/11.png"]


def test_a_long_sheet_in_which_few_rows_have_a_picture(index, table):
    table.write_text("sku,kind\n" + "".join(f"A{i},x\n" for i in range(3000)) + "10,y")
    assert index.attributes(["2/10.png"]) == [{"sku": "10", "kind": "y", "folder": "2"}]


def test_bad_filters_are_named(index, samples):
    for options, cause in [
        ({"where": {"colour": "red"}}, "no column 'colour'.*'product', 'price', 'note', 'folder'"),
        ({"per": "sku"}, "no column 'sku'"),
        ({"where": {"price": slice(2, 1)}}, "no lower"),
        ({"where": "price=1"}, "must be a dict"),
    ]:
        with pytest.raises(ValueError, match=cause):
            index.search([samples[0][9]], **options)


@pytest.mark.parametrize(
    "expected",
    [
        {"1.299,50": 1299.5, "1.299": 1299, "12,-": 12, "€ 3": 3},
        {"$1,299.50": 1299.5, "$1,299": 1299, "-$2": -2, "$.50": 0.5, "12": 12},
        {"1\N{NO-BREAK SPACE}299,5 kr": 1299.5, "0,125 kr": 0.125, "1,250 kr": 1.25},
        {"Rp. 1.250.000": 1250000, "Rp 75.000": 75000},
        {"13 eur": 13, "€15": 15},
        {"Rs.12": 12, "Rs. 15/-": 15},
        {"CHF 1'299.50": 1299.5, "1,29,999": 129999, "1e-05": 1e-5},
    ],
)
def test_numbers_as_people_type_them(expected):
    others = "ask", "#DIV/0!", "Err:502", "2 for 30", "10-20", "1.2.2024", "(12)", "12 15", "B4"
    assert Numbers([*expected, *others, "4.00638E+12"]).in_unit("") == expected


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["12", "1,299"], "'1,299' could be"),
        (["1.5", "2,5", "1.299"], "'1.299' could be"),
        (["$12", "€12"], "mixes the units"),
        (["500", "2 kg"], "mixes the units"),
    ],
)
def test_an_unclear_number_is_refused_by_name(cells, cause):
    with pytest.raises(ValueError, match=cause):
        Numbers(cells).in_unit("")


@pytest.fixture(scope="module")
def large(tmp_path_factory, samples):
    """Each tile three times over, so that one picture's tiles fill any first page."""
    store = ImageIndex(None, tmp_path_factory.mktemp("large") / "i.db", method="mth")
    tiles = [tile[i:, i:] for tile in samples[0] for i in range(3)]
    rows = [{"n": n, "half": n < 500, "kind": n // 48} for n in range(len(tiles))]
    store.add(tiles, list(map(str, range(len(tiles)))), rows)
    return store


def test_a_filter_that_hides_the_nearest_still_gives_a_full_list(large, samples):
    for where in ({"n": slice(250, None)}, {"n": slice(560, None)}, {"half": False}):
        hits = large.search([samples[0][0]], where=where)
        assert len(hits) == 12
        assert all(hit.attributes["n"] >= 250 for hit in hits)


def test_one_hit_for_each_product_however_far_down(large, samples):
    hits = large.search([samples[0][20]], per="kind")
    assert sorted(hit.attributes["kind"] for hit in hits) == list(range(12))
    assert hits[0].id == "60"
    assert len(large.search([samples[0][20]], per="half", match=False)) == 2


def test_identical_files_may_be_different_products(index, folder, table):
    shutil.copy(folder / "0/0.png", folder / "3/twin.png")
    index.update()
    query = [(folder / "0/0.png").read_bytes()]
    assert index.search(query, where={"product": "coins"})[0].id == "3/twin.png"
    assert ids(index.search(query, 2, per="product")) == ["0/0.png", "3/twin.png"]


def test_a_filtered_out_original_does_not_let_its_sibling_match(tmp_path):
    photo = np.array(Image.fromarray(data.astronaut()).resize((320, 320)))
    sibling = photo.copy()
    sibling[130:175, 130:175] = data.coffee()[200:245, 200:245]
    store = ImageIndex(None, tmp_path / "i.db")
    store.add([photo, sibling, data.cat()], ["it", "sibling", "cat"], [{"n": n} for n in range(3)])
    query = Image.fromarray(photo).rotate(8, Image.BICUBIC).reduce(2)
    assert [hit.id for hit in store.search([query]) if hit.match] == ["it"]
    hits = store.search([query], where={"n": [1, 2]})
    assert (hits[0].id, hits[0].match) == ("sibling", None)


def test_labels_help_where_only_some_are_known(large, samples):
    def precision(**options):
        found = (large.search([t[::-1]], 40, match=False, **options) for t in samples[0][::8])
        return np.mean(
            [[int(hit.id) // 48 == i // 2 for hit in hits] for i, hits in enumerate(found)]
        )

    names = list(map(str, range(0, 576, 2)))
    rows = [{"n": n, "half": n < 500, "kind": n // 48, "some": n // 48} for n in map(int, names)]
    large.set_attributes(names, rows)
    assert precision(labels="some") > precision() + 0.03


def test_a_querys_own_value_has_no_vote(index, folder, table):
    def answers(own):
        table.write_text(f"file,kind\n0,a\n1,b\n2,c\n0/0.png,{own}")
        hits = index.search([folder / "0/0.png"], 23, labels="kind")
        return [hit.id for hit in hits], index.tag([folder / "0/0.png"], "kind")

    assert answers("a") == answers("c")


def test_a_store_takes_dicts(tmp_path, samples):
    store, query = ImageIndex(None, tmp_path / "i.db"), [samples[0][0]]
    store.add(
        samples[0][:2], ["a", "b"], [{"price": np.float32(2.5), "size": np.nan, "a": pd.NA}, {}]
    )
    assert [hit.attributes for hit in store.search(query)] == [{"price": 2.5}, {}]
    store.add(samples[0][:1], ["a"])
    store.set_attributes(["b"], [{"price": Decimal(7)}])
    store.set_attributes(["b"], [{"price": "$7"}])
    assert ids(store.search(query, where={"price": slice(2, 7)})) == ["a", "b"]
    for names, rows in [(["b", "c"], [{}, {}]), (["b"], {"x": 1}), (["b"], [{"x": [1]}])]:
        with pytest.raises(ValueError, match=r"not in the store|list of dicts|text or a number"):
            store.set_attributes(names, rows)
    store.remove(["a"])
    store.add(samples[0][:1], ["a"])
    assert [hit.attributes for hit in store.search(query)] == [{}, {"price": "$7"}]


def test_tags_are_right_and_a_stranger_gets_none(index, folder, table, samples):
    tags = index.tag([samples[0][37], samples[0][5], data.rocket()], "product")
    assert [tag.label for tag in tags] == ["grass", "brick", None]
    assert tags[2].confidence < 0.3 < 0.6 < tags[0].confidence
    table.write_text("file,kind\n" + "".join(f"{n}.png,k{n // 4}\n" for n in range(24) if n != 6))
    assert [(tag.id, tag.label) for tag in index.tag(None, "kind")] == [("1/6.png", "k1")]
    assert run("tag", folder, "--column", "kind").stdout.splitlines()[1].startswith("1/6.png,k1,")


def test_a_stranger_gets_no_tag_among_products_that_are_all_much_alike(tmp_path):
    def cloth(seed, part):
        rng = np.random.default_rng(seed)
        motif = rng.integers(40, 200, (3, 3), "u1")[rng.integers(3, size=(6, 6))]
        tiled = np.tile(motif.repeat(4, 0).repeat(4, 1), (12, 12, 1))
        return tiled[7 * part :, 5 * part :][:192, :192]

    store = ImageIndex(None, tmp_path / "cloths.db")
    stocked = [(seed, part) for seed in range(3) for part in range(3)]
    rows = [{"cloth": seed} for seed, _ in stocked]
    store.add([cloth(*each) for each in stocked], list(map(str, stocked)), rows)
    tags = store.tag([cloth(seed, 3) for seed in range(10)], "cloth")
    assert [tag.label for tag in tags] == [0, 1, 2] + [None] * 7


def test_a_flavour_that_is_not_stocked_does_not_get_its_siblings_tag(tmp_path):
    pictures, rows = [], []
    for design, flavor in np.ndindex(5, 2):
        front = carton(design, flavor)
        pictures += [front, front.rotate(6, fillcolor="white"), front.crop((10, 10, 200, 200))]
        rows += 3 * [{"product": f"{design}-{flavor}"}]
    store = ImageIndex(None, tmp_path / "cartons.db")
    store.add(pictures, [str(n) for n in range(len(rows))], rows)

    def tags(flavor):
        photos = [carton(design, flavor).crop((5, 0, 200, 195)) for design in range(5)]
        return store.tag(photos, "product")

    assert [tag.label for tag in tags(1)] == [f"{design}-1" for design in range(5)]
    assert max(tag.confidence for tag in tags(2)) < 0.3


def test_the_command_filters_and_its_csv_runs_nothing(index, folder):
    options = "--where", "price=900..1.299,50", "--format", "csv", "--html", folder / "hits.html"
    output = run("search", folder, folder / "1/4.png", *options).stdout_bytes.decode("utf-8-sig")
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(output))}
    assert sorted(rows) == [f"0/{n}.png" for n in range(4)]
    assert rows["0/1.png"]["note"] == "'=cmd|'/c calc'!A1"
    assert "999 €" in (folder / "hits.html").read_text("utf-8")
    assert "product: grass" in run("search", folder, folder / "1/4.png", "--per", "product").stdout
    assert (
        "such as" in run("search", folder, folder / "1/4.png", "--where", "x>=1", status=2).stderr
    )


def test_the_command_claims_no_match_only_of_what_passes(index, folder):
    result = run("search", folder, folder / "1/4.png", "--where", "product=coins")
    assert "No match: none that passes --where" in result.stderr


def test_each_query_gets_its_own_row(index, folder, tmp_path):
    shutil.copytree(folder / "2", queries := tmp_path / "queries")
    (queries / "bad.jpg").write_text("notes")
    result = run("search", folder, queries, "--each", "--format", "json")
    found = [(hit["query"], hit["id"]) for hit in json.loads(result.stdout)]
    assert found == [(str(queries / f"{n}.png"), f"2/{n}.png") for n in (10, 11, 8, 9)]
    assert "bad.jpg" in result.stderr
    assert "--each" in run("search", folder, queries, status=2).stderr


def test_a_tag_goes_by_the_box_and_each_gives_a_row_for_each_thing(tmp_path):
    (shop := tmp_path / "shop").mkdir()
    photos = {"cat": data.cat()[:, :400], "coffee": data.coffee()[:300, :400]}
    for name, photo in photos.items():
        (shop / name).mkdir(), Image.fromarray(photo).save(shop / name / "1.png")
    Image.fromarray(np.hstack(list(photos.values()))).save(both := tmp_path / "both.png")
    (index := ImageIndex(shop)).update()
    boxes = (0, 0, 390, 300), (410, 0, 800, 300)
    assert [index.tag([both], "folder", box=box)[0].label for box in boxes] == list(photos)
    output = run("search", shop, both, "--each", "--format", "csv", "--html", tmp_path / "a.html")
    rows = list(csv.DictReader(io.StringIO(output.stdout)))
    assert sorted(row["folder"] for row in rows) == list(photos)
    assert all(float(row["confidence"]) > 0.9 for row in rows)
    assert (tmp_path / "a.html").read_text("utf-8").count('class="number"') == 2


def test_a_tag_takes_the_options_of_the_search(tmp_path):
    red = np.asarray(Image.fromarray(data.coffee()).resize((300, 200)))
    store = ImageIndex(None, tmp_path / "i.db")
    names = ["cup", "cat", "rocket"]
    store.add([red, data.cat(), data.rocket()], names, [{"product": name} for name in names])
    photo, blue = red[10:190, 20:280], red[10:190, 20:280, ::-1]

    def label(query, **options):
        return store.tag([query], "product", **options)[0].label

    [first] = store.search([photo], 1)
    assert label(photo) == label(photo, like=[first]) == "cup"
    assert label(photo, unlike=[first]) is None
    assert label(photo, where={"product": ["cat", "rocket"]}) is None
    assert (label(blue), label(blue, color=False)) == (None, "cup")
    with pytest.raises(ValueError, match="where"):
        label(photo, where="cup")


def test_a_rejected_value_is_not_proposed_by_similarity(index, folder, samples):
    query = [samples[0][37]]
    last = index.search(query, 4, where={"product": "grass"})[-1]
    assert index.tag(query, "product")[0].label == "grass"
    assert index.tag(query, "product", unlike=[last])[0].label is None
    assert index.tag(query, "product", unlike=[last], per="product")[0].guess != "grass"
    options = "tag", folder, folder / "1/4.png", "--column", "product"
    assert ",grass," in run(*options, "--ignore-color").stdout
    assert ",grass," not in run(*options, "--where", "product=brick").stdout


def test_the_search_after_an_update_does_not_read_the_table_again(folder, table, monkeypatch):
    index = ImageIndex(folder, table=table)
    index.update()
    with monkeypatch.context() as patch:
        patch.delattr("sktexton.index.sources.read_attributes")
        assert index.search([folder / "1/4.png"])[0].attributes["product"] == "grass"
    assert b"grass" not in pickle.dumps(index)
    (folder / "1/5.png").rename(folder / "1/renamed.png")
    index.update()
    assert index.attributes(["1/renamed.png"])[0]["product"] == "grass"
