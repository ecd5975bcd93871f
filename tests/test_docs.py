import re
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

from sktexton.cli import main

ROOT = Path(__file__).parents[1]
TUTORIAL = (ROOT / "docs/tutorial.md").read_text("utf-8")


def run_page(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    return names


@pytest.mark.parametrize("page", ["README.md", "docs/pipelines.md"])
def test_the_programs_on_a_page_run(page, folder, monkeypatch):
    monkeypatch.chdir(folder.rename(folder.with_name("photos")).parent)
    Image.open("photos/3/12.png").rotate(90).save("query.jpg")
    assert run_page(page)["indices"].shape[1] == 5


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_the_tutorial_runs_and_gives_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = run_page("docs/tutorial.md")
    plt.close("all")
    tuned, *baselines = (
        row["mean"] for row in names["scores"].summary() if row["measure"] == "precision"
    )
    assert tuned > max(0.9, *baselines)
    assert [hit.id for hit in names["hits"] if hit.match] == ["astronaut/53.png"]
    assert names["nearest"][0] == "astronaut/53.png"
    commands = re.findall("^sktexton (search .*)|`sktexton (export.*?)`", TUTORIAL, re.MULTILINE)
    found, exported = (CliRunner().invoke(main, "".join(each).split()) for each in commands)
    assert "match" in found.stdout.splitlines()[0]
    assert "Wrote 192 vectors" in exported.stdout


def test_the_evaluation_page_runs():
    assert len(run_page("docs/evaluate.md")["rows"]) == 5 * 192


def test_the_application_page_runs():
    names = run_page("docs/application.md")
    assert names["match"].n_points > 20
    assert names["store"].vectors()[0].tolist() == ["sku-1", "sku-2"]


SHOPIFY = """Handle,Title,product,section,Variant SKU,price
brick,Brick,brick,walls,brick,1299.50
grass,Grass,grass,garden,grass,12.50
gravel,Gravel,gravel,garden,gravel,8.00
"""


@pytest.mark.parametrize("kind", ["csv", "workbook", "shopify"])
def test_every_command_of_the_catalogue_page_runs(samples, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    for product, start in [("brick", 0), ("grass", 32), ("gravel", 48)]:
        Path("shop", product).mkdir(parents=True)
        for i in range(start, start + 4):
            Image.fromarray(samples[0][i]).save(f"shop/{product}/{i}.png")
    Path("new").mkdir()
    for name in ("photo.jpg", "new/photo.jpg"):
        Image.fromarray(samples[0][33][8:, 8:]).save(name)
    page = (ROOT / "docs/catalogue.md").read_text("utf-8")
    Path("stock.csv").write_text(re.findall(r"```text\n(.*?)```", page, re.DOTALL)[0], "utf-8")
    if kind == "workbook":  # A table's kind is told by its bytes.
        pd.read_csv("stock.csv", sep=";").to_excel("stock.xlsx", index=False)
        Path("stock.xlsx").replace("stock.csv")
    elif kind == "shopify":
        Path("stock.csv").write_text(SHOPIFY, "utf-8")
    for command in re.findall(r"```sh\nsktexton (.*)\n", page):
        result = CliRunner().invoke(main, command.split())
        assert result.exit_code == 0
        assert command.startswith("index") or "grass" in "".join(result.stdout.splitlines()[:2])
    assert run_page("docs/catalogue.md")["hits"][0].attributes["product"] == "grass"
