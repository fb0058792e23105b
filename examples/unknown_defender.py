"""The defender may be ridge of unknown strength, lasso, a linear SVM, boosting, a forest or a network.

Prints and draws the transfer matrix, then checks the mixture, and each single guess, against defenders that
are drawn from the mixture and retrained independently. On Spambase the default sizes take several minutes.
"""

from functools import partial

import pandas as pd
from scipy.stats import loguniform
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC
from spam_data import load, parser

import bayes_alpha as ba

# Each kind of defender: its estimator, its weight, and what is unknown of its hyperparameters.
DEFENDERS = {
    "ridge": (LogisticRegression(max_iter=500), 1, {"alpha": loguniform(0.1, 100)}),
    "lasso": (LogisticRegression(alpha=3, l1_ratio=1), 1, None),
    "SVM": (LinearSVC(C=0.1), 1, None),
    "boosting": (HistGradientBoostingClassifier(max_iter=40, learning_rate=0.2, max_leaf_nodes=8), 1, None),
    "forest": (RandomForestClassifier(30, max_depth=10), 1, None),
    "network": (MLPClassifier((16,), alpha=1, learning_rate_init=0.02, tol=1e-3), 1, None),
}

options = parser(__doc__)
options.add_argument("--draws", type=int, help="refits of each kind; by default, what suits it")
options.add_argument("--defenders", type=int, default=120)
options.add_argument("--rows", type=int, default=100, help="rows to perturb")
options.add_argument("--repeats", type=int, default=10)
args = options.parse_args()
X, y = load(args)
X, y, n_train = scale(X), y.to_numpy(), min(2000, len(y) // 2)


def beliefs_from(X, y, seed):
    parts = {
        name: ba.bootstrap(
            model, X, y, hyperprior=unknown, draws=args.draws, random_state=seed, progressbar=False
        )
        for name, (model, _, unknown) in DEFENDERS.items()
    }
    return parts | {
        "mixture": ba.mixture(parts, {name: weight for name, (_, weight, _) in DEFENDERS.items()})
    }


X_train, X_test, y_train, y_test = train_test_split(
    X, y, train_size=n_train, test_size=args.rows, random_state=0
)
transfer = ba.compare(beliefs_from(X_train, y_train, 0), X_test, y_test, alpha=0.9)
print(f"Success when 0.90 is asked for, on {transfer.n_rows.item()} rows")
print(transfer.success_rate.squeeze("alpha", drop=True).to_pandas().round(2).to_string())
ba.plots.transfer_matrix(transfer).figure.savefig(args.out / "transfer_matrix.png")

made = {}


def assume(name, fitted, X, y, random_state):
    """One of the beliefs. Those of a repeat share its seed, and so their refits."""
    if random_state not in made:
        made.clear()
        made[random_state] = beliefs_from(X, y, random_state)
    return made[random_state][name]


checked = ba.backtest(
    DEFENDERS["ridge"][0],
    X,
    y,
    belief={name: partial(assume, name) for name in [*DEFENDERS, "mixture"]},
    defender=DEFENDERS,
    alpha=0.9,
    n_train=n_train,
    n_test=args.rows,
    repeats=args.repeats,
    defenders=args.defenders,
    random_state=0,
).squeeze("alpha", drop=True)
print("\nAchieved on retrained defenders, by what is assumed; then against each kind")
overall = checked[["achieved", "standard_error", "unreachable", "distance"]].to_pandas()
print(pd.concat([overall, checked.defender_achieved.to_pandas()], axis=1).round(3).to_string())
