"""Every example runs, on tiny sets that are named as the published ones are."""

import os
import subprocess
import sys
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sktexton.datasets import sample_pictures

EXAMPLES = Path(__file__).parents[1] / "examples"
# The arguments, the last words of the output, and the packages of the "bench" extra that it needs.
RUNS = {
    "approximate_search": ("corel10k", "The nearest to", ["faiss"]),
    "benchmark": (
        ". extraction methods cache search scale --scale 0.001",
        "megapixels",
        ["faiss"],
    ),
    "benchmark_catalogue": (".", "labels='all'", []),
    "benchmark_duplicates": (". --scale 0.01", "megapixels", []),
    "benchmark_feedback": (". --queries 4", "rejected cloth", []),
    "benchmark_jobs": (". --sizes 20 40 --rounds 1", "PUT", ["cv2", "psutil"]),
    "benchmark_matching": (".", "match=True", ["cv2", "imagehash"]),
    "benchmark_words": (". .", "the text model", []),
    "compare_methods": (
        ". methods parts rotated held_out cost altered",
        "Mixed sources",
        [],
    ),
    "kill_updates": ("1", " 0 differ", []),
    "make_confidence": (". . --scale 0.05", "confidence.json", []),
    "make_figures": (".", "Drew match", ["matplotlib"]),
    "make_textons": (". --pictures 12", "hyperplanes.npy", []),
    "reproduce_papers": (".", "sublinear", []),
}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("sets"), np.random.default_rng(0)
    pictures = list(sample_pictures().values())
    for label, i in np.ndindex(2, 6):
        for path, size in [
            (root / f"wang/{100 * label + i}.jpg", 256),
            (root / f"dtd10/{label}/{i}.jpg", 64),
            (root / f"batik300/B{label + 1}_{i + 1}.jpg", 64),
            *((root / f"corel10k/{500 * label + 3 * i + n}.jpg", 64) for n in (1, 2, 3)),
        ]:
            path.parent.mkdir(parents=True, exist_ok=True)
            x, y = rng.integers(250, size=2)
            part = pictures[3 + 5 * label].crop((x, y, x + 256, y + 256))
            part.resize((size, size), Image.BICUBIC).save(path)
    for kind, part, i in product(
        ["books", "dvds", "paintings", "buildings"], ["stored", "queries"], range(4)
    ):
        (root / "things" / kind / part).mkdir(parents=True, exist_ok=True)
        pictures[3 + i].resize((160, 160)).rotate(len(part)).save(
            root / f"things/{kind}/{part}/00{i + 1}.jpg"
        )
    names = [f"ukbench/ukbench{i:05}.jpg" for i in range(12)]
    names += [f"eth80/{part}/cup{i}-0.jpg" for part in ("stored", "queries") for i in (1, 2, 3, 4)]
    for i, name in enumerate(names):
        (path := root / "objects" / name).parent.mkdir(parents=True, exist_ok=True)
        pictures[3 + (i // 4 if i < 12 else i % 4)].resize((128, 128)).rotate(i).save(path)
    lines = ["file,product,section"]
    for i, section in enumerate(["Packages", "Packages", "Fruit"]):
        lines.append(f"{i}.jpg,{i},{section}")
        for name in (f"catalogue/{i}.jpg", f"photos/{i}/a.jpg", f"queries/{i}/a.jpg"):
            (root / "grocery" / name).parent.mkdir(parents=True, exist_ok=True)
            pictures[3 + i].resize((128, 128)).rotate(len(name)).save(root / "grocery" / name)
    (root / "grocery/products.csv").write_text("\n".join(lines))
    return root


def run(name, arguments, folder):
    command = [sys.executable, *EXAMPLES.rglob(f"{name}.py"), *arguments.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_none_is_left_out():
    """The manual's build runs the plots."""
    names = {file.stem for file in EXAMPLES.rglob("*.py") if not file.stem.startswith("plot_")}
    assert names == {*RUNS, "alterations", "designs", "tasks"}


@pytest.mark.skipif("SKTEXTON_BENCHMARKS" not in os.environ, reason="run .ci/benchmarks")
@pytest.mark.skipif(os.name != "posix", reason="the benchmarks need Linux or macOS")
@pytest.mark.parametrize("name", RUNS)
def test_an_example_runs_to_its_end(sets, name):
    arguments, last_words, packages = RUNS[name]
    if not all(map(find_spec, packages)):
        pytest.skip("needs the bench extra")
    if name == "benchmark_words" and "SKTEXTON_NEURAL" not in os.environ:
        pytest.skip("it downloads 1.5 GB")
    result = run(name, arguments, sets)
    assert result.returncode == 0, result.stderr
    assert last_words in result.stdout.splitlines()[-1]


def test_the_papers_are_reproduced_on_whichever_sets_are_there(sets, tmp_path):
    (tmp_path / "batik300").mkdir()
    for path in (sets / "batik300").iterdir():
        (tmp_path / "batik300" / path.name).write_bytes(path.read_bytes())
    result = run("reproduce_papers", ".", tmp_path)
    assert (result.returncode, "Batik300" in result.stdout) == (0, True)
    assert [line[:12] for line in result.stderr.splitlines()] == ["No image of "] * 2
