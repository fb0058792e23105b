"""What would a refused applicant have to change to be approved by 90% of retrained credit models?"""

import numpy as np
from credit_data import credit_model, load
from sklearn.base import clone
from sklearn.model_selection import train_test_split

import bayes_alpha as ba

# A switch is priced in standard deviations of a number. Categories without a price stay as they are.
RULES = ba.Constraints(
    max_changes=3,
    bounds="data",
    frozen=["age"],
    step={"credit_amount": 100, "duration_months": 3},
    switch_cost={"checking_status": 1.5, "savings": 1.5},
    categories={"checking_status": ["0_to_200", "200_or_more"]},
)


def main():
    X, y, out = load(__doc__)
    X = X.drop(columns=["people_liable", "residence_since"], errors="ignore")  # nobody can act on these
    X_pool, applicants, y_pool, _ = train_test_split(X, y, test_size=200, random_state=0)
    rng = np.random.default_rng(0)

    def sample():  # the pool stands for the population, and every model gets rows of its own from it
        rows = rng.integers(len(X_pool), size=len(X_pool))
        return X_pool.iloc[rows], y_pool.iloc[rows]

    model = credit_model().fit(*(training := sample()))
    refused = applicants[model.predict(applicants) == "bad"]
    belief = ba.gaussian(model, *training)
    result = ba.solve(
        belief, refused, target="good", scale="std", constraints=RULES, require=model, options=3
    )
    listed = ba.changes(result)
    print(listed[listed.row.isin(refused.index[:3])].round(2).to_string(index=False))
    ba.plots.options(result, listed.row.iloc[0]).figure.savefig(out / "options.png", bbox_inches="tight")

    retrained = [clone(model).fit(*sample()) for _ in range(100)]
    print(f"\n{len(refused)} of {len(applicants)} applicants are refused. Approval by 100 retrained models:")
    advice = {f"option {i}": ba.to_frame(result, option=i) for i in range(3)}
    for name, rows in ({"no change": refused} | advice).items():
        rate = np.mean([each.predict(rows) == "good" for each in retrained])
        print(f"  {name:9} {rate:4.0%} of {len(rows)}")
    print("We asked for 90%. The rate varies with our model's own sample; ba.backtest averages over many.")


if __name__ == "__main__":
    main()
