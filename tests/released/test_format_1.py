"""What commit 03f2a03 saved still opens and answers alike, and its manual still runs."""

import json
import re
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_alpha as ba

FOLDER = Path(__file__).parent / "format_1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
ROWS = pd.read_csv(FOLDER / "rows.csv")
PAGES = dict(page.split("\n", 1) for page in (FOLDER / "manual.md").read_text().split("\n## ")[1:])


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".nc") and name != "wide.nc"])
def test_a_saved_belief_loads_whole_and_answers_alike(name, tmp_path):
    ba.load_belief(FOLDER / name).to_netcdf(tmp_path / name)
    for belief in ba.load_belief(FOLDER / name), ba.load_belief(tmp_path / name):
        expected, record = EXPECTED[name], ba.diagnose(belief)
        np.testing.assert_allclose(
            belief.probability(ROWS, target=belief.classes[1]), expected["probability"], atol=1e-12
        )
        assert (record.method, record.measures) == (expected["method"], expected["measures"])
        projected = ba.solve(belief, ROWS, alpha=0.8, direction="projection").distance[:, 0]
        np.testing.assert_allclose(projected, expected["projection"], rtol=1e-4)
        assert (
            ba.solve(belief, ROWS, alpha=0.8).distance[:, 0] <= 1.02 * np.array(expected["optimal"])
        ).all()


def test_a_saved_trace_loads_whole():
    with xr.open_datatree(FOLDER / "posterior.nc") as saved:
        for name, group in ba.load_belief(FOLDER / "posterior.nc").trace.children.items():
            xr.testing.assert_identical(group.to_dataset(), saved["trace"][name].to_dataset())
        assert len(saved["trace"].children) == 5


def test_a_saved_wide_belief_loads():
    found = ba.load_belief(FOLDER / "wide.nc").probability(np.eye(30)[:8], target=1)
    np.testing.assert_allclose(found, EXPECTED["wide.nc"]["probability"], atol=1e-12)


def test_a_saved_result_gives_its_points():
    points = ba.to_frame(xr.load_dataset(FOLDER / "result.nc"))
    pd.testing.assert_frame_equal(points, pd.read_csv(FOLDER / "points.csv", index_col=0))


@pytest.mark.xdist_group("manual")
@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=[pytest.mark.slow] * (page == "scale.md")) for page in PAGES]
)
def test_the_released_manual_runs(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE))
    exec(compile(code, page, "exec"), {"__name__": "page"})
    assert capsys.readouterr().out or plt.get_fignums()
    plt.close("all")


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".joblib")])
def test_a_pickled_belief_is_upgraded_whole(name, tmp_path):
    joblib.dump(ba.load_pickled(FOLDER / name), tmp_path / name)
    for belief in (
        ba.load_pickled(FOLDER / name),
        ba.load_pickled(tmp_path / name),
        joblib.load(tmp_path / name),
    ):
        found = belief.probability(ROWS, target=belief.classes[1])
        np.testing.assert_allclose(found, EXPECTED[name]["probability"], atol=1e-12)
        assert ba.diagnose(belief).method == EXPECTED[name]["method"]
    assert (ba.solve(belief, ROWS, alpha=0.6).status == "solved").any()
