"""Observed decisions, against rejection sampling and against the defender that made them."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBClassifier

import bayes_alpha as ba
from tests import synthetic
from tests.tables import credit

QUIET = {"progressbar": False}
BOOSTER = XGBClassifier(n_estimators=25, max_depth=3, n_jobs=1)
X, y = synthetic.logistic(6000, 8)
OURS, THEIRS, SEEN, ROWS = slice(500), slice(500, 1000), X[4000:5000], X[-100:]
MODEL, DEFENDER = (LogisticRegression().fit(X[at], y[at]) for at in (OURS, THEIRS))
BELIEF = ba.gaussian(MODEL, X[OURS], y[OURS])


def distance(belief):
    return ba.solve(belief, ROWS, calibrate=False).distance.median().item()


def agreement(belief, defender, rows=ROWS):
    """The mean log probability of the defender's decisions on fresh rows."""
    return np.log(belief.probability(rows, target=defender.predict(rows)) + 1e-3).mean().item()


@pytest.mark.parametrize(("classes", "count"), [(2, 3), (2, 25), (3, 10)])
@pytest.mark.parametrize("kind", ["gaussian", "few draws", "many draws"])
def test_a_small_case_matches_rejection_sampling(classes, count, kind):
    rng, outputs = np.random.default_rng(count), classes if classes > 2 else 1
    mean, factor = rng.normal(size=(outputs, 4)), 0.3 * rng.normal(size=(4 * outputs, 4 * outputs))
    draws = mean + (rng.normal(size=(150_000, 4 * outputs)) @ factor).reshape(-1, outputs, 4)
    seen, fresh = rng.normal(size=(count, 3)), rng.normal(size=(100, 3))

    def decide(draws, rows):
        scores = draws @ np.c_[np.ones(len(rows)), rows].T
        return scores.argmax(axis=1) if classes > 2 else (scores[:, 0] > 0).astype(int)

    said = decide(draws, seen)
    kept = (said == said[0]).all(axis=1)
    some = draws[-(700 if kind == "few draws" else 30_000) :].squeeze()
    belief = ba.SampledBelief(some, classes=range(classes))
    if kind == "gaussian" and classes == 2:
        belief = ba.GaussianBelief(mean[0], factor.T @ factor)
    after = ba.update(belief, seen, said[0], error_rate=0)
    errors = np.abs(
        after.probability(fresh, target=1) - (decide(draws[kept][:5000], fresh) == 1).mean(axis=0)
    )
    assert errors.mean() < 0.02
    assert errors.max() < 0.1
    assert ba.diagnose(after)["log_evidence"] == pytest.approx(np.log(kept.mean()), abs=0.4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrong", [0, 0.03])
def test_the_level_holds_against_the_defender_that_was_seen_with_shorter_steps(wrong):
    rng, flips, shares = np.random.default_rng(0), [], []
    for _ in range(40):
        ours, theirs = rng.integers(4000, size=(2, 500))
        belief = ba.gaussian(LogisticRegression().fit(X[ours], y[ours]), X[ours], y[ours])
        defender = LogisticRegression().fit(X[theirs], y[theirs])
        after = ba.update(belief, SEEN, defender.predict(SEEN) ^ (rng.random(1000) < wrong))
        before, result = (ba.solve(b, ROWS, defender.predict(ROWS), calibrate=False) for b in (belief, after))
        flips.append(np.mean(defender.predict(result.x_adv[:, 0]) != defender.predict(ROWS)))
        shares.append(result.distance.median() / before.distance.median())
        assert ba.diagnose(after).plausible
    assert 0.85 < np.mean(flips) < 0.96
    assert np.mean(shares) < 0.85


@pytest.mark.filterwarnings("error")
def test_it_changes_nothing_repeats_exactly_and_can_be_done_in_parts():
    said, before = DEFENDER.predict(SEEN), pickle.dumps((BELIEF.mean, BELIEF.cov, BELIEF.record))
    whole, again = (ba.update(BELIEF, SEEN, said) for _ in range(2))
    parts = ba.update(ba.update(BELIEF, SEEN[:500], said[:500]), SEEN[500:], said[500:])
    assert pickle.dumps((BELIEF.mean, BELIEF.cov, BELIEF.record)) == before
    assert ba.solve(whole, ROWS).identical(ba.solve(again, ROWS))
    assert distance(parts) == pytest.approx(distance(whole), rel=0.03)
    assert ba.diagnose(parts)["decisions"] == 1000
    assert ba.update(BELIEF, SEEN[:0], said[:0]) is BELIEF


def test_copies_count_once_with_their_majority():
    said = DEFENDER.predict(SEEN[:50])
    once = ba.update(BELIEF, SEEN[:50], said)
    thrice = ba.update(BELIEF, np.vstack([SEEN[:50]] * 3 + [ROWS[:1]] * 2), np.r_[said, said, 1 - said, 0, 1])
    np.testing.assert_allclose(thrice.cov, once.cov)


def test_bisecting_the_boundary_pins_it_down():
    said, rows = DEFENDER.predict(SEEN), []
    low, high = SEEN[said == 0][:30], SEEN[said == 1][:30]
    for _ in range(10):
        rows.append(middle := (low + high) / 2)
        is_high = DEFENDER.predict(middle)[:, None] == 1
        low, high = np.where(is_high, low, middle), np.where(is_high, middle, high)
    after = ba.update(BELIEF, np.vstack(rows), DEFENDER.predict(np.vstack(rows)))
    assert distance(after) == pytest.approx(distance(ba.from_models(DEFENDER)), rel=0.01)
    assert ba.diagnose(after).plausible


@pytest.mark.parametrize("other", ["trees", "the opposite", "a coin"])
def test_decisions_of_another_kind_are_improbable_and_make_it_no_surer(other):
    said = {
        "trees": clone(BOOSTER).fit(X[THEIRS], y[THEIRS]).predict(SEEN),
        "the opposite": 1 - DEFENDER.predict(SEEN),
        "a coin": np.arange(1000) % 2,
    }[other]
    after = ba.update(BELIEF, SEEN, said)
    assert ba.diagnose(after).plausible is False
    assert "specification is probably wrong" in repr(ba.diagnose(after))
    assert other == "the opposite" or distance(after) > 0.9 * distance(BELIEF)


def test_draws_are_moved_and_none_is_lost():
    belief = ba.bootstrap(MODEL, X[OURS], y[OURS], random_state=0)
    after = ba.update(belief, SEEN, DEFENDER.predict(SEEN))
    assert after.effective_size == 500
    assert distance(after) == pytest.approx(
        distance(ba.update(BELIEF, SEEN, DEFENDER.predict(SEEN))), rel=0.03
    )


def test_fewer_draws_than_columns_are_not_taken_to_span_the_defender():
    rng = np.random.default_rng(0)
    truth, *draws = np.r_[0, np.full(60, 0.3)] + 0.15 * rng.normal(size=(26, 61))
    seen, fresh = rng.normal(size=(2, 600, 60))
    after = ba.update(ba.SampledBelief(draws), seen, 1 * (seen @ truth[1:] + truth[0] > 0))
    right = after.probability(fresh, target=1 * (fresh @ truth[1:] + truth[0] > 0))
    assert ba.diagnose(after).plausible
    assert (right < 0.05).mean() < 0.02


CASES = {
    "classes": (LogisticRegression(), *synthetic.classes(2400, 4, 4)),
    "wide": (LogisticRegression(), *synthetic.factored(2400, 250)),
    "sparse": (LogisticRegression(), sparse.csr_array(np.maximum(X[:2400], 0)), y[:2400]),
    "curves": (make_pipeline(FunctionTransformer(np.arcsinh), LogisticRegression()), X[:2400], y[:2400]),
    "table": (credit.pipeline(), *credit.table(2400)),
}


@pytest.mark.parametrize("case", CASES)
def test_every_linear_belief_learns_its_defender(case):
    model, rows, labels = CASES[case]
    ours, theirs, seen, fresh = (rows[a:b] for a, b in ((0, 200), (200, 400), (400, 1400), (1400, 2400)))
    belief = ba.gaussian(clone(model).fit(ours, labels[:200]), ours, labels[:200])
    defender = clone(model).fit(theirs, labels[200:400])
    after = ba.update(belief, seen, defender.predict(seen))
    assert agreement(after, defender, fresh) > 0.85 * agreement(belief, defender, fresh)
    assert ba.diagnose(after).plausible


@pytest.mark.parametrize("model", [BOOSTER, KNeighborsClassifier(25)], ids=["trees", "black box"])
def test_refits_learn_which_site_the_defender_is_like(model):
    rng, site = np.random.default_rng(0), np.arange(3600) // 400
    rows = rng.normal(size=(3600, 2))
    labels = 1 * (2 * rows.sum(axis=1) + rng.logistic(size=3600) > np.r_[np.linspace(-3, 3, 8), 2][site])
    belief = ba.bootstrap(
        model, rows[:3200], labels[:3200], groups=site[:3200], n_defender=400, random_state=0, **QUIET
    )
    defender, (seen, fresh) = clone(model).fit(rows[3200:], labels[3200:]), rng.normal(size=(2, 300, 2))
    after = ba.update(belief, seen, defender.predict(seen))
    assert agreement(after, defender, fresh) > 0.6 * agreement(belief, defender, fresh)
    result = ba.solve(after, fresh[:8], calibrate=False, **QUIET)
    assert (result.probability >= 0.9).all()


def test_decisions_reveal_the_kind_and_the_belief_can_be_saved(tmp_path):
    trees = ba.bootstrap(BOOSTER, X[OURS], y[OURS], draws=6, random_state=0, **QUIET)
    either = ba.mixture({"linear": BELIEF, "trees": trees})
    for name, model in {"linear": MODEL, "trees": BOOSTER}.items():
        after = ba.update(either, SEEN[:300], clone(model).fit(X[THEIRS], y[THEIRS]).predict(SEEN[:300]))
        assert dict(zip(after.parts, after.weights, strict=True))[name] > 0.95
        assert ba.diagnose(after).plausible
    after.to_netcdf(tmp_path / "belief.nc")
    loaded = ba.load_belief(tmp_path / "belief.nc")
    assert ba.solve(loaded, ROWS[:4], **QUIET).identical(ba.solve(after, ROWS[:4], **QUIET))
    assert repr(ba.diagnose(loaded)) == repr(ba.diagnose(after))


def test_the_replay_sees_as_many_decisions():
    after = ba.update(BELIEF, SEEN, DEFENDER.predict(SEEN))
    ba.solve(after, ROWS[:1])
    assert after.replay.measured
    for old, new in zip(BELIEF.replay.pairs(), after.replay.pairs(), strict=True):
        said = (new.defender.probability(ROWS, target=1) > 0.5).values.astype(int)
        sure, surer = (pair.surrogate.probability(ROWS, target=said).mean() for pair in (old, new))
        assert surer > sure


@pytest.mark.parametrize("model", [MODEL, BOOSTER], ids=["linear", "trees"])
def test_of_given_models_the_one_that_decided_is_found_and_another_is_not_taken_for_one(model):
    fitted = [clone(model).fit(X[i : i + 300], y[i : i + 300]) for i in range(0, 2700, 300)]
    belief = ba.from_models(fitted[:8], X=X[OURS])
    found, other = (ba.update(belief, SEEN, fitted[i].predict(SEEN)) for i in (3, 8))
    assert (found.probability(ROWS, target=fitted[3].predict(ROWS)) > 0.999).all()
    assert [ba.diagnose(each).plausible for each in (found, other)] == [True, False]
    assert agreement(other, fitted[8], X[-1000:]) > 2 * agreement(belief, fitted[8], X[-1000:])


def test_bad_input_is_named():
    class Own(ba.Belief):
        def success(self, rows, goal):
            return np.full(len(rows), 0.5), 0

    logged = make_pipeline(FunctionTransformer(np.log), LogisticRegression()).fit(np.exp(X[OURS]), y[OURS])
    rows = np.exp(SEEN[[0, 0, 1, 2]]) * [[1], [1], [1], [-1]]
    for error, message, arguments, options in [
        (ValueError, "decisions has the unknown label 'yes'", (BELIEF, ROWS, "yes"), {}),
        (ValueError, "decisions has the shape", (BELIEF, ROWS, [0, 1]), {}),
        (ValueError, "error_rate must be a share", (BELIEF, ROWS, 1), {"error_rate": 5}),
        (ValueError, "cannot take row 3", (ba.gaussian(logged, np.exp(X[OURS]), y[OURS]), rows, 1), {}),
        (TypeError, "update takes a belief", (MODEL, ROWS, 1), {}),
        (TypeError, "says nothing of another", (Own(8), ROWS, 1), {}),
    ]:
        with pytest.raises(error, match=message):
            ba.update(*arguments, **options)


def test_rows_that_were_chosen_by_their_decision_are_noticed():
    said = DEFENDER.predict(SEEN)
    for kept in said == 1, (said == 0) | (np.arange(1000) % 12 == 0):
        with pytest.warns(RuntimeWarning, match="chosen by it"):
            ba.update(BELIEF, SEEN[kept], said[kept])


def test_many_small_updates_are_judged_as_one():
    said, belief = DEFENDER.predict(SEEN[:400]) ^ np.isin(np.arange(400), [21, 30, 38, 200, 333]), BELIEF
    for some in np.split(np.arange(400), 20):
        belief = ba.update(belief, SEEN[some], said[some])
    assert ba.diagnose(belief).plausible
