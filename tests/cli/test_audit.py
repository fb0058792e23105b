"""The command from end to end."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import bayes_alpha as ba
from bayes_alpha.cli import app, report
from bayes_alpha.cli.findings import Line
from tests import data


def invoke(*arguments):
    """An exception that would have been a traceback is raised."""
    return CliRunner().invoke(app, ["audit", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def audit(loans, tmp_path):
    def audit(*options, table=loans):
        table.to_csv(tmp_path / "loans.csv", index=False)
        return invoke(tmp_path / "loans.csv", "--label", "approved", "--rows", 20, "--repeats", 0, *options)

    return audit


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.slow
def test_the_example_runs_both_paths_and_holds(out):
    run = invoke("--out", out, "--repeats", 20, "--pymc-repeats", 0)
    assert run.exit_code == 0
    assert len(re.findall(r"closed form .* held", run.stdout)) == 3
    assert "PyMC was not backtested" in run.stdout
    tree = xr.load_datatree(out / "result.nc")
    assert set(tree.children) == {"pymc", "backtest_closed_form"}
    np.testing.assert_allclose(tree["pymc"].distance.median("row"), tree.distance.median("row"), rtol=0.1)
    assert f"{float(tree['backtest_closed_form'].achieved[1]):.3f}" in run.stdout
    assert "<strong>held</strong> at 75%, 90% and 95%." in (out / "report.html").read_text(encoding="utf-8")


def test_the_files_agree_with_the_table(audit, loans, out):
    run = audit("--out", out, "--alpha", 0.9, 0.8, "--frozen", "AGE", table=loans.assign(id=range(500, 740)))
    result, lines = xr.load_dataset(out / "result.nc"), pd.read_csv(out / "perturbed.csv")
    assert result.alpha.values.tolist() == [0.8, 0.9]
    lines = lines[lines["audit_alpha"] == 0.9]
    before, training = loans.iloc[lines["audit_row"] - 1], loans.drop(lines["audit_row"] - 1)
    np.testing.assert_array_equal(lines["id"], before.index + 500)
    np.testing.assert_array_equal(lines[["age", "housing"]], before[["age", "housing"]])
    np.testing.assert_allclose(lines["income"], ba.to_frame(result, 0.9)["income"])
    steps = (lines["income"] - before["income"].values) / training["income"].std(ddof=0)
    np.testing.assert_allclose(lines["audit_distance"], steps.abs())
    np.testing.assert_array_equal(steps > 0, lines["audit_decision"] == "no")
    assert f"{steps.abs().median():.2f}" in run.stdout
    assert "income 100%" in run.stdout


def test_constraints_reach_the_solver(audit, loans, out):
    rules = "--increasing income --integer age --bounds income=:3500 --within-range --switch-cost 0.3"
    audit("--out", out, "--alpha", 0.8, "--budget", 2, *rules.split())
    lines = pd.read_csv(out / "perturbed.csv")
    solved = lines[lines["audit_status"] == "solved"]
    before = loans.iloc[solved["audit_row"] - 1]
    assert 0 < len(solved) < len(lines) == 20
    assert solved["income"].between(before["income"].values, 3500).all()
    assert solved["age"].isin(range(18, 80)).all()
    assert (solved["housing"] != before["housing"].values).any()
    assert solved["audit_distance"].max() <= 2


def test_missing_cells_stay_missing(audit, loans, out):
    loans.loc[::3, ["age", "housing"]] = None
    assert audit("--out", out, "--repeats", 2).exit_code == 0
    lines = pd.read_csv(out / "perturbed.csv").query("audit_status == 'solved'")
    for name in ("age", "housing"):
        np.testing.assert_array_equal(lines[name].isna(), lines["audit_row"] % 3 == 1)


def test_nothing_reachable_is_a_finding(audit, out):
    run = audit("--out", out, "--budget", 1e-6, "--repeats", 2)
    assert run.stdout.count("unclear") == 3
    assert "20 of the 20" in (out / "report.html").read_text(encoding="utf-8")
    assert pd.read_csv(out / "perturbed.csv")["income"].isna().tolist() == [True] * 60


def test_ten_classes():
    run = invoke(
        data.path("pendigits.csv.gz"), "--label", "digit", "--rows", 3, "--repeats", 0, "--alpha", 0.9
    )
    assert "10 classes" in run.stdout
    assert re.search(r"flipping at 0.9: [xy]\d", run.stdout)


def test_a_seed_repeats_exactly(audit, tmp_path):
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        audit("--out", tmp_path / name, "--seed", seed, "--repeats", 2)
    a, b, c = (contents(tmp_path / name) for name in "abc")
    assert a == b
    assert a["perturbed.csv"] != c["perturbed.csv"]


def test_names_and_cells_stay_text(audit, loans, out):
    name = "=<script>$\\frac{$[/b]:smile:收入"
    table = loans.rename(columns={"income": name + "\x1b[2J", "age": "audit_row"})
    table = table.replace({"own": "@SUM(1)", "rent": "+cmd", "none": "-x", "yes": "<b>yes", "no": "<b>no"})
    run = audit("--out", out, table=table)
    assert name in run.stdout
    assert "\x1b[2J" not in run.output
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|<b>|https?:", page)
    pictures = [base64.b64decode(code) for code in re.findall(r'base64,([^"]+)', page)]
    assert any(name in "".join(ElementTree.fromstring(svg).itertext()) for svg in pictures)
    lines = pd.read_csv(out / "perturbed.csv")
    assert {f"'{name} [2J", "audit_row", "audit__row"} < set(lines)
    assert set(lines["housing"].dropna()) == {"'@SUM(1)", "'+cmd", "'-x"}


def test_an_interrupted_run_leaves_earlier_output_whole(audit, out, monkeypatch):
    def interrupt(findings):
        raise KeyboardInterrupt

    audit("--out", out)
    earlier = contents(out)
    monkeypatch.setattr(report, "render", interrupt)  # the other two files are drafted by then
    assert audit("--out", out, "--seed", 1).exit_code == 130
    assert contents(out) == earlier


def test_output_never_replaces_the_input(audit, loans, out, tmp_path):
    out.mkdir()
    loans.to_csv(out / "perturbed.csv")
    assert "overwrite the table" in invoke(out / "perturbed.csv", "--label", "approved", "--out", out).stderr
    assert "needs a folder" in audit("--out", tmp_path / "loans.csv").stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--alpha 90", "between 0 and 1"),
        ("--alpha nan", "between 0 and 1"),
        ("--budget -1", "above zero"),
        ("--bounds age=9:1", "COLUMN=LOW:HIGH"),
        ("--bounds age", "COLUMN=LOW:HIGH"),
        ("--frozen height", "--frozen names 'height'"),
        ("--increasing housing", "columns 'income', 'age'."),
        ("--frozen age --frozen income", "--switch-cost"),
        ("--rows 200", "at most 120"),
        ("--label income", "2 to 20 classes"),
    ],
)
def test_bad_options_exit_with_their_cause(audit, options, message):
    run = audit(*options.split())
    assert run.exit_code != 0
    assert message in " ".join(run.stderr.replace("│", " ").split())
    assert not run.stdout


def test_a_file_needs_a_label():
    assert invoke("loans.csv").exit_code == invoke("--label", "approved").exit_code == 2


@pytest.mark.parametrize(
    ("achieved", "error", "verdict"),
    [
        (0.91, 0.01, "held"),
        (0.89, 0.01, "within error"),
        (0.87, 0.01, "fell short"),
        (0.85, 0.08, "unclear"),
        (0.95, np.nan, "unclear"),
    ],
)
def test_verdicts(achieved, error, verdict):
    assert Line("closed form", 0.9, 1.0, 0.5, 0, achieved, error, backtested=True).verdict == verdict
