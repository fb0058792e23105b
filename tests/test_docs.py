"""Every Python block in the manual and the README runs, and so does every example."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from tests import data

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())
]

# Each script, the arguments that keep it quick, something that it prints, and how many pictures it draws.
EXAMPLES = {
    "adversarial_dimensions": ([], "", 1),
    "adversarial_interpolation": ([], "", 1),
    "adversarial_paths": ([], "", 1),
    "credit_recourse": ([], "retrained", 1),
    "custom_pymc_model": (["--draws", "200"], "network", 0),
    "defence": (["--draws", "20"], "Adversarial", 1),
    "dogs_vs_cats": (["--defenders", "3"], "calibrated", 3),
    "spambase": (["--draws", "300"], "Sampling: converged", 3),
    "unknown_defender": (
        ["--draws", "18", "--rows", "10", "--repeats", "1", "--defenders", "12"],
        "mixture",
        1,
    ),
    "what_is_known": ([], "1,000 decisions", 1),
}
SLOW = {"adversarial_dimensions", "custom_pymc_model", "pymc", "scale", "unknown_defender", "what_is_known"}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    plt.switch_backend("agg")
    yield
    plt.close("all")


def run(script, arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples" / f"{script}.py"), run_name="__main__")


@pytest.mark.xdist_group("manual")  # with the released manual, so that one worker compiles their sampler
@pytest.mark.parametrize(
    "page",
    [pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.stem in SLOW)) for page in PAGES],
)
def test_a_pages_code_runs_and_shows_something(page, capsys):
    exec(compile("\n".join(BLOCK.findall(page.read_text())), page.name, "exec"), {"__name__": "page"})
    assert capsys.readouterr().out or plt.get_fignums()


def test_the_readmes_example_prints_what_it_says(capsys):
    text = (ROOT / "README.md").read_text()
    exec(BLOCK.search(text)[1], {})
    assert capsys.readouterr().out == re.search(r"```text\n(.*?)```", text, re.DOTALL)[1]


def test_every_example_is_listed():
    assert {script.stem for script in ROOT.glob("examples/*.py")} == {*EXAMPLES, "credit_data", "spam_data"}


@pytest.mark.parametrize(
    "script", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in EXAMPLES]
)
def test_an_example_runs_without_data(script, monkeypatch, capsys):
    arguments, printed, pictures = EXAMPLES[script]
    run(script, arguments, monkeypatch)
    assert printed in capsys.readouterr().out
    assert len(list(Path().glob("figures/*.png"))) == pictures


@pytest.mark.slow
def test_the_spambase_example_prints_the_papers_figures(monkeypatch, capsys):
    run("spambase", [data.path("spambase.csv.gz"), "--draws", 300], monkeypatch)
    printed = capsys.readouterr().out
    assert re.search(r"IRLS +93\.11% +92\.61%", printed)
    assert re.search(r"λ\* +12\.0595\d\d +1\.33", printed)
