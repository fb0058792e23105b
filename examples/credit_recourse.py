"""What would a refused applicant have to change to be approved by 90% of retrained credit models?"""

import numpy as np
import pandas as pd
from credit_data import credit_model, load
from sklearn.base import clone
from sklearn.model_selection import train_test_split

import bayes_alpha as ba

ALPHA, SHOWN, RETRAINED = 0.9, 5, 100

# A switch is priced in standard deviations of a numeric feature. Categories without a price stay as they are.
PRICES = {"checking_status": 1.5, "savings": 1.5, "other_debtors": 2.0, "other_installment_plans": 1.0}
FROZEN = ["age", "personal_status_sex", "people_liable", "residence_since"]
BOUNDS = {
    "duration_months": (4, 72),
    "credit_amount": (250, 20_000),
    "installment_rate": (1, 4),
    "existing_credits": (1, 4),
}


def allowed_changes(columns):
    return ba.Constraints(
        frozen=[name for name in FROZEN if name in columns],
        bounds={name: pair for name, pair in BOUNDS.items() if name in columns},
        switch_cost={name: price for name, price in PRICES.items() if name in columns},
        integer=["duration_months"],
    )


def main():
    X, y, _ = load(__doc__)
    X_pool, applicants, y_pool, _ = train_test_split(X, y, test_size=200, random_state=0)

    # The pool stands for the population. Our model and every retrained one get a sample of their own from it.
    rng = np.random.default_rng(0)

    def sample():
        rows = rng.integers(len(X_pool), size=len(X_pool))
        return X_pool.iloc[rows], y_pool.iloc[rows]

    X_train, y_train = sample()
    model = credit_model().fit(X_train, y_train)
    refused = applicants[model.predict(applicants) == "bad"]
    options = {"target": "good", "scale": "std", "constraints": allowed_changes(X.columns)}
    result = ba.solve(ba.gaussian(model, X_train, y_train), refused, alpha=ALPHA, **options)
    advised = ba.to_frame(result, ALPHA)
    print(
        f"{len(refused)} of {len(applicants)} applicants are refused; an allowed change helps {len(advised)}."
    )

    retrained = [clone(model).fit(*sample()) for _ in range(RETRAINED)]

    def approval(rows):
        return pd.Series(np.mean([each.predict(rows) == "good" for each in retrained], axis=0), rows.index)

    achieved = approval(advised)
    for applicant in advised.index[:SHOWN]:
        print(f"\nApplicant {applicant}: approved by {achieved[applicant]:.0%} of retrained models after")
        before, after = refused.loc[applicant], advised.loc[applicant]
        for name in X.columns[before != after]:
            print(f"  {name}: {before[name]} -> {after[name]}")

    naive = ba.to_frame(ba.solve(ba.from_models([model], X=X_train), refused.loc[advised.index], **options))
    print(f"\nMean approval by {RETRAINED} retrained models (requested: {ALPHA:.0%})")
    print(f"  no change                       {approval(refused.loc[advised.index]).mean():4.0%}")
    print(f"  just past our model's boundary  {approval(naive).mean():4.0%}")
    print(f"  the advice above                {achieved.mean():4.0%}")
    print("This rate varies with our model's own sample; ba.backtest averages over many.")


if __name__ == "__main__":
    main()
