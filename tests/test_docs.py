import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run_page(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    return names


@pytest.mark.parametrize("page", ["README.md", "docs/pipelines.md"])
def test_the_programs_on_a_page_run(page):
    assert run_page(page)["indices"].shape[1] == 5


def test_the_evaluation_page_runs():
    assert len(run_page("docs/evaluate.md")["rows"]) == 3 * 192


def test_the_application_page_runs():
    names = run_page("docs/application.md")
    assert names["match"].n_points > 20
    assert names["store"].vectors()[0].tolist() == ["sku-1", "sku-2"]
