"""The command line and the data that the Spambase examples share."""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_breast_cancer


def parser(description):
    options = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_argument(
        "path", nargs="?", help="Spambase as CSV; without it, scikit-learn's breast cancer data"
    )
    options.add_argument("--out", type=Path, default=Path("figures"), help="the folder for the pictures")
    return options


def load(args):
    """Features as floats, and labels. Spambase is by Hopkins, Reeber, Forman and Suermondt (UCI)."""
    args.out.mkdir(parents=True, exist_ok=True)
    if args.path is None:
        X, y = load_breast_cancer(return_X_y=True, as_frame=True)
        return X[["mean radius", "mean texture", "mean smoothness", "mean concavity", "mean symmetry"]], y
    has_header = (
        not pd.read_csv(args.path, header=None, nrows=1).dtypes.map(pd.api.types.is_numeric_dtype).all()
    )
    frame = pd.read_csv(args.path, header=0 if has_header else None).rename(columns=str)
    return frame.iloc[:, :-1].astype(float), frame.iloc[:, -1]
