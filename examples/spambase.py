"""Section 5.1 of Gubri (2018): tables 1 and 2 and figures 1 to 3; then the closed form against PyMC.

The paper does not give its ridge penalty, so that column is chosen here by cross-validation and is only near
it. liblinear without a penalty stops early, so its column depends on scikit-learn's version in the last
digits.
"""

import warnings

import arviz as az
import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from spam_data import load, parser

import bayes_alpha as ba

ROW = 3  # of the test set: the paper's example

options = parser(__doc__)
options.add_argument("--draws", type=int, default=1000)
args = options.parse_args()
X_train, X_test, y_train, y_test = train_test_split(
    *(data := load(args)), test_size=0.3, random_state=42, stratify=data[1]
)


def liblinear(alpha):
    return LogisticRegression(alpha=alpha, solver="liblinear", random_state=42)


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # the paper's solver is deprecated, and its IRLS fit overflows on the way
    irls = sm.GLM(y_train, sm.add_constant(X_train), family=sm.families.Binomial()).fit()
    search = GridSearchCV(liblinear(1), {"alpha": np.logspace(-3, 3, 13)}, cv=5).fit(X_train, y_train)
    models = {
        "IRLS": irls,
        "Unregularised liblinear": liblinear(1e-12).fit(X_train, y_train),
        "Ridge liblinear": search.best_estimator_,
    }
    ridges = {alpha: liblinear(alpha).fit(X_train, y_train) for alpha in np.logspace(-5, 6, 23)}
beliefs = {name: ba.gaussian(model, X_train, y_train, plug_in=True) for name, model in models.items()}


def score(model, X):
    return model.params.iloc[0] + X @ model.params.iloc[1:] if model is irls else model.decision_function(X)


def along_projection(belief, alpha, rows=slice(None)):
    return ba.solve(belief, X_test.iloc[rows], y_test.iloc[rows], alpha=alpha, direction="projection")


print("Table 1. Accuracy")
splits = {"In sample": (X_train, y_train), "Out of sample": (X_test, y_test)}
accuracy = {
    split: {name: np.mean((score(m, X) > 0) == y) for name, m in models.items()}
    for split, (X, y) in splits.items()
}
print(pd.DataFrame(accuracy).to_string(float_format="{:.2%}".format))

print(f"\nTable 2. Test row {ROW} at α = 0.95: the surrogate's probability of class 1, and λ*")
columns = {}
for name, belief in beliefs.items():
    result = along_projection(belief, [0.5, 0.95], [ROW])  # at α = ½ the point is x₀ + δ₀
    points = pd.concat([X_test.iloc[[ROW]], ba.to_frame(result, 0.5), ba.to_frame(result, 0.95)])
    chances = [f"{100 * chance:.8g}%" for chance in expit(score(models[name], points))]
    columns[name] = pd.Series(
        dict(zip(["x₀", "x₀ + δ₀", "x₀ + λ*δ₀"], chances, strict=False))
        | {"λ*": f"{result.intensity[0, 1]:.6f}"}
    )
print(pd.DataFrame(columns).to_string())

ax = ba.plots.intensity_distribution(
    {name: along_projection(belief, 0.9) for name, belief in beliefs.items()}
)
ax.figure.savefig(args.out / "spambase_figure_1.png")
curves = {
    name: along_projection(belief, np.linspace(0.01, 0.95, 95), [ROW]) for name, belief in beliefs.items()
}
ba.plots.intensity_curve(curves, row=X_test.index[ROW]).figure.savefig(args.out / "spambase_figure_2.png")
by_penalty = {
    alpha: along_projection(ba.gaussian(m, X_train, y_train, plug_in=True), 0.9)
    for alpha, m in ridges.items()
}
ax = ba.plots.intensity_by_regularization(by_penalty)
right = ax.twinx()
right.plot(list(ridges), [model.score(X_test, y_test) for model in ridges.values()], "k:")
right.set_ylabel("Accuracy out of sample (dotted)")
ax.figure.savefig(args.out / "spambase_figure_3.png")

model = LogisticRegression(solver="newton-cholesky").fit(X_train, y_train)
paths = {
    "closed form": ba.gaussian(model, X_train, y_train),
    "sampled": ba.posterior(model, X_train, y_train, draws=args.draws, random_state=0),
}
rates = ba.compare(paths, X_test, y_test, alpha=[0.75, 0.9, 0.95])
print(f"\nSuccess rates under a ridge of 1, on {rates.n_rows.values.tolist()} rows")
print(rates.success_rate.to_series().unstack().round(3).to_string(), end="\n\n")
print(az.summary(paths["sampled"].trace, var_names=["coef"]).head().to_string(), end="\n\n")
print(ba.diagnose(paths["sampled"]))
