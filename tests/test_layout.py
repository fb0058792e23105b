"""The package keeps the layering that docs/architecture.md describes."""

import ast
import cProfile
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import bayes_alpha as ba

ORDER = [
    "_util",
    "tables",
    "models",
    "beliefs",
    "inference",
    "solvers",
    "evaluation",
    "training",
    "plots",
    "cli",
]
PACKAGE = Path(ba.__file__).parent


def imports():
    """The modules of the package that each of its modules imports, inside functions too."""
    found = {}
    for file in PACKAGE.rglob("*.py"):
        name = ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
        nodes = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)]
        found[name] = [(node.module, alias.name) for node in nodes for alias in node.names]
    return {
        name: {f"{module}.{item}" if f"{module}.{item}" in found else module for module, item in pairs}
        & found.keys()
        for name, pairs in found.items()
    }


def test_no_folder_imports_from_one_below_it_and_there_is_no_circle():
    assert {folder.name for folder in PACKAGE.iterdir() if (folder / "__init__.py").exists()} == set(ORDER)
    graph = imports()
    for name, used in graph.items():
        for other in used - {"bayes_alpha"}:
            assert ORDER.index(other.split(".")[1]) <= ORDER.index(name.split(".")[1]), (name, other)
    TopologicalSorter(graph).prepare()


def test_a_solve_calls_nothing_below_the_solvers():
    X = np.random.default_rng(0).normal(size=(40, 2))
    belief = ba.bootstrap(DecisionTreeClassifier(), X, X[:, 0] > 0, draws=9, progressbar=False)
    belief.replay.pairs()  # which the belief's maker builds on first need
    with cProfile.Profile() as profile:
        ba.solve(belief, X[:1])
    files = {Path(entry.code.co_filename) for entry in profile.getstats() if not isinstance(entry.code, str)}
    folders = {file.relative_to(PACKAGE).parts[0] for file in files if file.is_relative_to(PACKAGE)}
    assert folders - {"__init__.py"} == {"_util", "tables", "models", "beliefs", "solvers"}


@pytest.mark.parametrize(
    ("pattern", "homes"),
    [
        (r"(import|from) (pymc|pytensor|nutpie)\b", ["inference/pymc"]),
        (
            r"\.(coef_|classes_|predict_proba|decision_function)\b",
            ["models", "training/estimators.py", "evaluation/built.py", "cli"],
        ),
    ],
)
def test_a_job_has_one_home(pattern, homes):
    for file in PACKAGE.rglob("*.py"):
        if re.search(pattern, file.read_text()):
            assert any(file.is_relative_to(PACKAGE / home) for home in homes), file


def test_the_public_names_load_no_heavy_library():
    code = (
        "import sys, bayes_alpha as ba; [getattr(ba, name) for name in ba.__all__ if name != 'plots']; "
        "print(sorted({'pymc', 'matplotlib', 'numba', 'arviz', 'statsmodels', 'cvxpy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_the_reference_has_every_public_name():
    listed = set(
        re.findall(r"^::: .*\.(\w+)$", (PACKAGE.parent / "docs" / "api.md").read_text(), re.MULTILINE)
    )
    assert {*ba.__all__, *ba.plots.__all__} - listed == {"plots"}
