"""Your own PyMC model as the belief: a sparse linear prior, and a small neural network.

The first has a score that is linear in the inputs, and gets the linear solvers. The second is solved along
PyTensor's gradients.
"""

import argparse

import pymc as pm
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import bayes_alpha as ba

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--draws", type=int, default=1000)
args = parser.parse_args()

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X = X.iloc[:, :8]
X_train, X_test, y_train, y_test = train_test_split((X - X.mean()) / X.std(), y, test_size=20, random_state=0)


def sparse_linear(inputs):
    spread = pm.HalfNormal("overall", 2) * pm.math.sqrt(pm.Gamma("local", 2, 2, dims="feature"))
    return inputs @ (spread * pm.Normal("weights", dims="feature"))


def network(inputs):
    hidden = pm.math.tanh(inputs @ pm.Normal("first", 0, 0.5, shape=(X.shape[1], 3)))
    return hidden @ pm.Normal("second", 0, 3, shape=3)


beliefs = {}
for score in sparse_linear, network:
    with pm.Model(coords={"feature": X.columns}) as model:
        inputs = pm.Data("X", X_train, dims=("row", "feature"))
        logit = pm.Deterministic("logit", pm.Normal("intercept", 0, 2) + score(inputs), dims="row")
        pm.Bernoulli("y", logit_p=logit, observed=y_train, dims="row")
        trace = pm.sample(args.draws, chains=2, target_accept=0.97, random_seed=0, quiet=True)
    beliefs[score.__name__] = belief = ba.from_pymc(model, trace, inputs="X", score="logit")
    print(belief, ba.diagnose(belief), sep="\n")

rates = ba.compare(beliefs, X_test, y_test, alpha=0.9).squeeze("alpha", drop=True)
print("\nSuccess when 0.90 is asked for", rates.success_rate.to_pandas().round(2), sep="\n")
print("\nMedian distance in standard deviations", rates.distance.to_pandas().round(2).to_string(), sep="\n")
