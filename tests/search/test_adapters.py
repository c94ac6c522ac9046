"""metaopt behind SciPy's and Optuna's own interfaces."""

import pickle

import numpy as np
import optuna
import pytest
from scipy import optimize

import metaopt

optuna.logging.set_verbosity(optuna.logging.ERROR)


def through_scipy(fun=optimize.rosen, maxfev=1_500, options=(), **keywords):
    options = {"maxfev": maxfev, **dict(options)}
    return optimize.minimize(fun, [-1, 2], method=metaopt.scipy_method, options=options, **keywords)


def test_scipys_arguments_arrive():
    assert through_scipy().x == pytest.approx([1, 1], abs=1e-6)
    assert through_scipy(maxfev=20_000, tol=1e-10).nfev < 2_000
    given = {
        "args": (3,), "bounds": [(None, 0.5), (0, None)],
        "constraints": {"type": "ineq", "fun": lambda x: 0.4 - x[0] - x[1]},
    }  # fmt: skip

    def fun(x, k):
        return k * optimize.rosen(x)

    expected = optimize.minimize(fun, [0, 0], method="SLSQP", tol=1e-14, **given)
    assert through_scipy(fun, **given).x == pytest.approx(expected.x, abs=1e-5)
    assert through_scipy(options={"method": "de", "seed": 2}).method == "de"


def test_callbacks_follow_scipys_conventions():
    points, results = [], []

    def stops(intermediate_result):
        results.append(intermediate_result)
        if len(results) == 3:
            raise StopIteration

    whole = through_scipy(maxfev=200, callback=lambda xk: points.append(xk) or True)
    assert whole.nfev == 200 and len(points) == whole.nit and np.array_equal(points[-1], whole.x)
    stopped = through_scipy(callback=stops)
    assert (stopped.status, stopped.success, stopped.fun) == (99, False, results[-1].fun)
    limited = through_scipy(options={"maxiter": 4})
    assert (limited.nit, limited.success) == (4, False) and "iterations" in limited.message


def test_what_scipy_would_warn_of_is_warned_of():
    with pytest.warns(optimize.OptimizeWarning, match="Unknown solver options: xatol"):
        through_scipy(maxfev=9, options={"xatol": 1})
    with pytest.warns(RuntimeWarning, match="does not use jac"):
        result = through_scipy(lambda x: (x @ x, 2 * x), jac=True)
    assert result.fun < 1e-12


def loss(trial):
    x, rate = trial.suggest_float("x", -5, 5), trial.suggest_float("rate", 1e-6, 1, log=True)
    layers, width = trial.suggest_int("layers", 1, 9), trial.suggest_int("width", 8, 512, log=True)
    share = trial.suggest_float("share", 0, 1, step=0.1)
    trial.suggest_categorical("colour", ["red", "blue"])
    if x > 4:
        raise optuna.TrialPruned
    terms = x - 1, np.log10(rate) + 3, layers - 4, np.log2(width) - 6, 10 * share - 3
    return float(np.sum(np.square(terms)))


@pytest.mark.parametrize("sign", [1, -1])
def test_optuna_searches_floats_logarithms_and_integers(sign):
    direction = "minimize" if sign > 0 else "maximize"
    study = optuna.create_study(sampler=metaopt.OptunaSampler(budget=200), direction=direction)
    study.optimize(lambda trial: sign * loss(trial), n_trials=200)
    assert sign * study.best_value < 0.01  # 200 random trials get to about 3
    assert study.best_params["layers"] == 4 and isinstance(study.best_params["width"], int)


def test_concurrent_trials_differ_and_a_study_outlives_its_budget():
    study = optuna.create_study(sampler=metaopt.OptunaSampler(budget=60))
    study.optimize(loss, n_trials=4)
    trials = [study.ask() for _ in range(12)]
    assert len({trial.suggest_float("x", -5, 5) for trial in trials}) >= 11  # one may check noise
    for trial in trials[::-1]:
        study.tell(trial, state=optuna.trial.TrialState.FAIL)
    study = pickle.loads(pickle.dumps(study))
    study.optimize(loss, n_trials=220, n_jobs=3)
    assert study.best_value < 1.5
    with pytest.raises(metaopt.InputError, match="one objective"):
        optuna.create_study(sampler=study.sampler, directions=["minimize"] * 2).optimize(loss, 1)


def near(centre):
    return lambda trial: sum((trial.suggest_float(k, -5, 5) - centre) ** 2 for k in "xy")


def test_a_partly_enqueued_trial_counts_where_it_was_evaluated():
    study = optuna.create_study(sampler=(sampler := metaopt.OptunaSampler(100)))
    study.optimize(near(1), 5)
    study.enqueue_trial({"x": 0.3})
    study.optimize(near(1), 5)
    told = sampler._search
    assert told.values == pytest.approx(((told.points - 1) ** 2).sum(axis=1))


def test_a_study_goes_on_after_an_infinitely_good_trial():
    study = optuna.create_study(sampler=metaopt.OptunaSampler(100))
    study.optimize(lambda trial: near(1)(trial) - (np.inf if trial.number == 3 else 0), 8)
    assert len(study.trials) == 8 and study.best_trial.number == 3


def test_a_sampler_starts_afresh_on_another_study():
    sampler = metaopt.OptunaSampler(60)
    for centre in 1, -3:
        (study := optuna.create_study(sampler=sampler)).optimize(near(centre), 50)
        assert study.best_value < 1e-3
