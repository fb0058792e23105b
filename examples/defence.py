"""What a defence buys: accuracy against the distance at which 90% of retrained defenders are flipped.

Features are standardised, and the distance is the largest change in any of them, which is what the
adversarial classifiers here are trained against.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from spam_data import load, parser

import bayes_alpha as ba

options = parser(__doc__)
options.add_argument("--draws", type=int, default=200, help="refits of each model")
args = options.parse_args()
X, y = load(args)
X_train, X_test, y_train, y_test = train_test_split(
    scale(X), y.to_numpy(), test_size=0.3, random_state=42, stratify=y
)

defences = {("Ridge", alpha): LogisticRegression(alpha=alpha, max_iter=500) for alpha in (1, 30, 300, 1000)}
defences |= {
    ("Adversarial", radius): ba.AdversarialClassifier(radius=radius) for radius in (0.02, 0.05, 0.1, 0.2)
}
rows = {}
for key, model in defences.items():
    right = model.fit(X_train, y_train).predict(X_test) == y_test
    belief = ba.bootstrap(model, X_train, y_train, draws=args.draws, random_state=0, progressbar=False)
    result = ba.solve(belief, X_test[right], y_test[right], alpha=0.9, norm=np.inf, points=False)
    rows[key] = {"accuracy": right.mean(), "median distance": float(result.distance.median())}
table = pd.DataFrame(rows).T.rename_axis(["defence", "strength"])
print(table.round(3).to_string())

figure, ax = plt.subplots(layout="constrained")
for (name, own), colour in zip(table.groupby("defence"), ["#D55E00", "#0072B2"], strict=True):
    ax.plot(own["median distance"], own["accuracy"], "o-", color=colour, label=name)
    for (_, strength), (accuracy, distance) in own.iterrows():
        ax.annotate(f"{strength:g}", (distance, accuracy), xytext=(5, 5), textcoords="offset points")
ax.set(xlabel="Median ℓ∞ distance for α = 0.9, in standard deviations", ylabel="Accuracy out of sample")
ax.legend()
figure.savefig(args.out / "defence.png")
