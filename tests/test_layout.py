"""The package keeps the layering that docs/architecture.md describes."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("folder", ORDER)
def test_no_folder_imports_from_one_below_it(folder):
    source = "\n".join(file.read_text() for file in (PACKAGE / folder).rglob("*.py"))
    assert not set(re.findall(r"from bayes_alpha\.(\w+)", source)) & set(ORDER[ORDER.index(folder) + 1 :])
    assert folder == "inference" or not re.search(r"(import|from) (pymc|pytensor|nutpie)\b", source)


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
