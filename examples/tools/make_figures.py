"""Draw the manual's figures again, by running the tutorial and three of the gallery's examples.

Usage: python make_figures.py FOLDER

The figures are kept in docs/figures, so that the pages show them without being built.
"""

import argparse
import contextlib
import re
import runpy
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).resolve().parents[2]


def save_figures(folder, name):
    for number in (numbers := plt.get_fignums()):
        suffix = f"-{number}" if len(numbers) > 1 else ""
        options = {"dpi": 90, "bbox_inches": "tight", "pil_kwargs": {"quality": 90}}
        plt.figure(number).savefig(folder / f"{name}{suffix}.jpg", **options)
    plt.close("all")
    print("Drew", name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    plt.switch_backend("agg")
    page = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    save_figures(folder, "tutorial")
    for name in "textons", "embedding", "match":
        runpy.run_path(str(ROOT / "examples" / f"plot_{name}.py"))
        save_figures(folder, name)
