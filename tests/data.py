"""The public data sets that the tests read. They are not part of the project: see docs/calibration.md."""

import os
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(os.environ.get("BAYES_ALPHA_DATA", Path(__file__).parents[2] / "shared" / "data"))


def path(name):
    """The file's path; skips the test where the file is absent."""
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} is not in {FOLDER}; set BAYES_ALPHA_DATA to the folder that holds it")
    return FOLDER / name


def table(name, label, **options):
    """The features and the labels of a CSV file."""
    frame = pd.read_csv(path(f"{name}.csv.gz"), **options)
    return frame.drop(columns=label), frame[label]
