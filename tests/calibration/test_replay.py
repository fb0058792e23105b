"""The replay: when it raises a level, and that its answers repeat wherever the belief goes."""

import pickle
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from scipy.special import ndtr, ndtri
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.svm import LinearSVC

import bayes_alpha as ba
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.replay import Pair, Replay
from bayes_alpha.inference.halves import splits
from bayes_alpha.solvers import replay
from tests import synthetic
from tests.tables import credit

X, y = synthetic.logistic(400, 12)
ROWS = -np.ones((3, 1))


def overconfident(true_spread, **flags):
    """A belief whose boundary is unsure by 1, and pairs in which it really is by `true_spread`."""
    claimed = ba.GaussianBelief([-3.0, 1.0], np.diag([1.0, 0]))
    real = ba.GaussianBelief([-3.0, 1.0], np.diag([true_spread**2, 0]))
    pair = Pair(claimed, real, np.linspace(-9, -8, 40)[:, None], np.zeros(40, int))
    return replaced(claimed, replay=Replay(lambda: [pair], 1, **flags))


@pytest.mark.parametrize("true_spread", [0.5, 1, 1.7])
def test_the_level_is_raised_to_what_the_pairs_need_and_never_lowered(true_spread):
    belief, alpha = overconfident(true_spread, carries_over=True), np.array([0.6, 0.9, 0.95])
    result = ba.solve(belief, ROWS, alpha=alpha)
    np.testing.assert_allclose(result.nominal_alpha, ndtr(max(true_spread, 1) * ndtri(alpha)), atol=1e-6)
    np.testing.assert_allclose(
        result.probability, result.nominal_alpha.broadcast_like(result.probability), atol=1e-6
    )
    assert (ba.solve(belief, ROWS, alpha=alpha, calibrate=False).nominal_alpha == alpha).all()


def test_a_level_that_the_pairs_never_reach_is_unreachable():
    result = ba.solve(overconfident(10, carries_over=True), [[-1.0], [50.0]], 0, alpha=[0.55, 0.9])
    assert result.status.values.tolist() == [["solved", "unreachable"], ["already", "already"]]
    assert result.nominal_alpha[1] == 1
    assert np.isnan(result.x_adv[0, 1]).all()


@pytest.mark.parametrize(("norm", "most"), [(2, 1.5), (1, 3)])
@pytest.mark.parametrize("true_spread", [1.5, 10])
def test_rough_halves_pass_on_a_bounded_part_of_their_shortfall(true_spread, norm, most):
    z = ndtri(0.9)
    expected = z + 0.4 * min(z * (true_spread - 1), most)
    assert ba.solve(overconfident(true_spread), ROWS, norm=norm).nominal_alpha.item() == pytest.approx(
        ndtr(expected)
    )


def test_a_shortfall_within_the_pairs_own_scatter_raises_nothing():
    pairs = [overconfident(spread).replay.pairs()[0] for spread in (0.5, 0.5, 1.7, 1.7)]
    belief = replaced(overconfident(1), replay=Replay(pairs.copy, 4, carries_over=True, is_seldom_short=True))
    assert np.mean([ndtr(ndtri(0.9) / spread) for spread in (0.5, 1.7)]) < 0.89
    assert ba.solve(belief, ROWS, norm=1).nominal_alpha == 0.9


def test_too_few_solved_probes_raise_nothing():
    belief = overconfident(3, carries_over=True)
    few = belief.replay.changed(lambda pair: pair._replace(probes=pair.probes[:5], labels=pair.labels[:5]))
    assert ba.solve(replaced(belief, replay=few), ROWS).nominal_alpha == 0.9


def test_each_part_of_a_mixture_makes_up_for_itself():
    parts = {"short": overconfident(1.5, carries_over=True), "right": overconfident(1, carries_over=True)}
    nominal = ba.solve(ba.mixture(parts, [1, 3]), ROWS).nominal_alpha.item()
    assert nominal == pytest.approx(0.25 * ndtr(1.5 * ndtri(0.9)) + 0.75 * 0.9)


def test_it_runs_once_for_a_set_of_settings_and_not_for_the_plain_euclidean_step(monkeypatch):
    calls, flips = [], replay._flips
    monkeypatch.setattr(replay, "_flips", lambda *given: calls.append(1) or flips(*given))
    belief = ba.gaussian(LogisticRegression().fit(X, y), X, y)
    ba.solve(belief, X[:5])
    assert not calls
    whole, first = ba.solve(belief, X[:20], norm=1), len(calls)
    lazy = ba.solve(belief, da.from_array(X[:20], chunks=(3, 12)), norm=1).compute()
    assert len(calls) == first > 0
    xr.testing.assert_allclose(lazy, whole)
    ba.solve(belief, X[:5], norm=1, constraints=ba.Constraints(frozen=[0]))
    assert len(calls) > first


def closed_form(model, table, labels, **options):
    return ba.gaussian(model.fit(table, labels), table, labels, **options), table


WIDE = synthetic.logistic(80, 150, strength=6)
BELIEFS = {
    "dense": lambda: closed_form(LogisticRegression(), X, y),
    "regression": lambda: closed_form(Ridge(), *synthetic.regression(200, 12), threshold=50),
    "classes": lambda: closed_form(LogisticRegression(), *synthetic.classes(200, 3, 3)),
    "sparse": lambda: closed_form(LogisticRegression(), sparse.csr_array(np.maximum(WIDE[0], 0)), WIDE[1]),
    "table": lambda: closed_form(credit.pipeline(), *credit.table()),
    "refits": lambda: (ba.bootstrap(LinearSVC(), X, y, draws=60, random_state=0, progressbar=False), X),
    "mixture": lambda: (
        ba.mixture({str(a): closed_form(LogisticRegression(alpha=a), X, y)[0] for a in (1, 9)}),
        X,
    ),
}


@pytest.mark.parametrize("kind", BELIEFS)
@pytest.mark.slow
def test_a_saved_belief_answers_alike_whatever_was_asked_before(kind, tmp_path):
    belief, table = BELIEFS[kind]()
    belief.to_netcdf(tmp_path / "belief.nc")
    copies = ba.load_belief(tmp_path / "belief.nc"), pickle.loads(pickle.dumps(belief))
    ba.solve(belief, table[:1], alpha=0.6, norm=1)
    expected = ba.solve(belief, table[:3], alpha=0.85, norm=1, points=False)
    for copy in copies:
        xr.testing.assert_allclose(ba.solve(copy, table[:3], alpha=0.85, norm=1, points=False), expected)
        for part, own in zip(*(getattr(b, "components", [b]) for b in (copy, belief)), strict=True):
            assert part.replay.measured.items() and all(
                known.items() <= own.replay.measured[key].items() or np.isnan(list(known.values())).any()
                for key, known in part.replay.measured.items()
            )


@pytest.mark.parametrize("counts", [None, np.arange(40) % 9 + 1])
def test_no_file_holds_a_training_row(counts, tmp_path):
    model = LogisticRegression().fit(X[:40, :4], y[:40], sample_weight=counts)
    belief = ba.gaussian(model, X[:40, :4], y[:40], freq_weights=counts)
    belief.to_netcdf(tmp_path / "belief.nc")
    for saved in (tmp_path / "belief.nc").read_bytes(), pickle.dumps(belief):
        assert not any(row[:2].tobytes() in saved for row in X[:40])


@pytest.mark.parametrize("make", [ba.gaussian, partial(ba.bootstrap, draws=100, progressbar=False)])
def test_later_edits_of_the_table_do_not_reach_the_replay(make):
    table, model = X.copy(), SGDClassifier("log_loss", alpha=0.01, random_state=0).fit(X, y)
    edited, kept = (make(model, each, y, random_state=0) for each in (table, X))
    table[:] = 0
    np.testing.assert_array_equal(*(belief.replay.pairs()[0].probes for belief in (edited, kept)))


def test_a_small_table_has_enough_probes():
    belief = closed_form(Ridge(), *synthetic.regression(20, 3), threshold=50)[0]
    assert sum(len(pair.labels) for pair in belief.replay.pairs()) > 2 * replay.FEWEST_SOLVED


def test_a_budget_leaves_the_level_alone():
    belief, tight = overconfident(1.5, carries_over=True), ba.Constraints(budget=7)
    assert (
        ba.solve(belief, ROWS, constraints=tight).nominal_alpha == ba.solve(belief, ROWS).nominal_alpha > 0.9
    )


def test_probes_are_rows_that_the_model_accepts():
    belief, table = BELIEFS["table"]()
    probes = belief.schema.table(np.vstack([pair.probes for pair in belief.replay.pairs()]))
    words = table.select_dtypes(exclude="number")
    assert all(probes[name].isin(words[name]).all() for name in words)
    assert not len(pd.merge(probes.astype(str), table.astype(str)))


@pytest.mark.parametrize("seed", range(5))
def test_halves_are_disjoint_and_each_has_every_class(seed):
    labels = np.r_[np.zeros(50, int), np.ones(30, int), 2, 2]
    for split in splits(labels, 4, np.random.default_rng(seed)):
        assert sorted(np.concatenate(split)) == list(range(len(labels)))
        assert all(set(labels[half]) == {0, 1, 2} for half in split.halves)


def test_confidence_covers_both_errors_and_is_checked():
    belief = closed_form(LogisticRegression(), X, y)[0]
    result = ba.solve(belief, X[:5], confidence=0.9)
    assert result.nominal_alpha.item() == pytest.approx(ndtr(np.sqrt(2) * ndtri(0.9)))
    assert ba.compare({"ours": belief}, X[:5], confidence=0.9).success_rate.item() == pytest.approx(
        result.nominal_alpha.item()
    )
    for bad in 90, 0.2, 1, "high":
        with pytest.raises(ValueError, match="confidence"):
            ba.solve(belief, X[:5], confidence=bad)
