import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    ["__main__"],
    ["cli"],
    ["web"],
    ["index"],
    ["plotting", "datasets", "pipelines"],
    ["metrics"],
    ["matching"],
    ["retrieval"],
    ["descriptors"],
    ["_kernels"],
    ["images"],
    ["_methods", "_threads", "_validation"],
]


def run_page(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    return names


@pytest.mark.parametrize("page", ["README.md", "docs/pipelines.md"])
def test_the_programs_on_a_page_run(page):
    assert run_page(page)["indices"].shape[1] == 5


def test_the_application_page_runs():
    names = run_page("docs/application.md")
    assert names["match"].n_points > 20
    assert names["store"].vectors()[0].tolist() == ["sku-1", "sku-2"]


def test_imports_point_down_the_layout():
    depth = {name: i for i, layer in enumerate(LAYERS) for name in layer}
    edges = set()
    for file in (ROOT / "sktexton").rglob("*.py"):
        parts = file.relative_to(ROOT / "sktexton").with_suffix("").parts
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                edges.add((parts[0], node.module.split(".")[0]))
    assert ("cli", "index") in edges
    assert [(a, b) for a, b in edges if depth[a] >= depth[b]] == []
