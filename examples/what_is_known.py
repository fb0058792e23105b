"""The more that is known of a lender's model, the less a refused applicant must change to win it over.

Each line asks for 90%, and is checked on retrained models of which that much is true. The rates are those of
this one training set, and vary with it.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from credit_data import credit_model, load
from sklearn.model_selection import train_test_split

import bayes_alpha as ba

RETRAINED = 10

X, y, out = load(__doc__)
purposes = X.pop("purpose")
X_pool, applicants, y_pool, _ = train_test_split(X, y, test_size=200, random_state=0)
rng, n = np.random.default_rng(0), len(X_pool)


def fit(rows):
    return credit_model().fit(X_pool.iloc[rows], y_pool.iloc[rows])


# The pool stands for the population, from which everyone draws rows.
ours = rng.integers(n, size=n)
model, training = fit(ours), (X_pool.iloc[ours], y_pool.iloc[ours])
strangers = [fit(rng.integers(n, size=n)) for _ in range(RETRAINED)]
successors = [fit(np.r_[ours, rng.integers(n, size=n // 5)]) for _ in range(RETRAINED)]
refused = applicants[model.predict(applicants) == "bad"]
# An auditor's test applications: each cell is taken from a real one.
tests = pd.DataFrame({name: rng.choice(X_pool[name], 1000) for name in X})


def advise(belief, defenders):
    """The mean cost in standard deviations, and the share of the defenders that then approve."""
    rules = ba.Constraints(frozen=["age", "personal_status_sex"], switch_cost=1.0)
    result = ba.solve(belief, refused, target="good", scale="std", constraints=rules, progressbar=False)
    approved = [np.mean(each.predict(ba.to_frame(result)) == "good") for each in defenders]
    return pd.Series({"distance": result.distance.mean().item(), "approved": pd.Series(approved).mean()})


def after_decisions(belief, defenders, count):
    """Each defender decides on the tests, and the advice is then for that very one."""
    seen = tests[:count]
    return pd.DataFrame(
        [advise(ba.update(belief, seen, each.predict(seen)), [each]) for each in defenders]
    ).mean()


stranger = ba.gaussian(model, *training)
successor = ba.gaussian(model, *training, overlap=1.0, n_defender=1.2 * n)
elsewhere = ba.gaussian(model, *training, groups=purposes[X_pool.index[ours]])
known = pd.DataFrame(
    {
        "It lends for other purposes": advise(elsewhere, []),  # the table has no others to check this on
        "It has other rows like ours": advise(stranger, strangers),
        "… and we saw 100 decisions": after_decisions(stranger, strangers, 100),
        "… or 1,000": after_decisions(stranger, strangers, 1000),
        "It has our rows and a fifth more": advise(successor, successors),
        "… and we saw 1,000 decisions": after_decisions(successor, successors, 1000),
    }
).T
print(known.round(2).to_string())

ax = plt.subplots(figsize=(7, 3), layout="constrained")[1]
bars = ax.barh(known.index, known.distance, color="#0072B2")
ax.bar_label(bars, [f"{share:.0%} approve" if share >= 0 else "" for share in known.approved], padding=4)
ax.set(xlabel="Mean change for 90%, in standard deviations", xlim=(0, 1.25 * known.distance.max()))
ax.set_title("What is known of the lender's model")
ax.invert_yaxis()
ax.figure.savefig(out / "what_is_known.png")
