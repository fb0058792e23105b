"""The command line, the data and the model that the credit examples share."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def load(description):
    """The applicants, their labels, and the folder for pictures. German Credit is by Hofmann (UCI)."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "path", nargs="?", help="German Credit as CSV, with words and `credit_risk`; else a synthetic table"
    )
    parser.add_argument("--out", type=Path, default=Path("figures"), help="the folder for the pictures")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    table = synthetic_applicants() if args.path is None else pd.read_csv(args.path)
    return table.drop(columns="credit_risk"), table.credit_risk, args.out


def synthetic_applicants(n=1000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "checking_status": rng.choice(["below_0", "0_to_200", "200_or_more"], n),
            "savings": rng.choice(["below_100", "100_to_500", "500_or_more"], n),
            "personal_status_sex": rng.choice(["single", "married", "divorced"], n),
            "purpose": rng.choice(["car", "furniture", "repairs", "education", "business", "other"], n),
            "duration_months": rng.integers(6, 61, n),
            "credit_amount": rng.integers(500, 12_000, n),
            "installment_rate": rng.integers(1, 5, n),
            "age": rng.integers(19, 70, n),
        }
    )
    score = (
        2.5
        + table.age / 50
        - table.duration_months / 22
        - table.credit_amount / 6000
        - table.installment_rate / 4
    )
    score += 1.5 * (table.checking_status == "200_or_more") + (table.savings == "500_or_more")
    return table.assign(credit_risk=np.where(score + rng.logistic(size=n) > 0, "good", "bad"))


def credit_model():
    words = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")
    return make_pipeline(
        make_column_transformer(words, remainder=StandardScaler()), LogisticRegression(max_iter=500)
    )
