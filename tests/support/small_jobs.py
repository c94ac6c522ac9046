"""Makes examples cheap. A job is checked at its full size, and then runs cut down to these."""

import functools
import inspect
import tomllib
from pathlib import Path

import gymnasium
import tomli_w

import metaopt
from metaopt.agents.config import make_config
from metaopt.experiments.configure import tuning_space
from metaopt.experiments.grid_file import read_grid
from metaopt.training.tuning import make_tuning_config

MOST_IN_TRAINING = {
    "steps": 60, "interval": 30, "members": 2, "envs": 2, "epochs": 1, "budget": 2_000,
    "validations": 1, "validation_episodes": 2,
}  # fmt: skip
MOST_IN_COMPARISONS = {"budget": 200, "runs": 2}
MOST_PROBLEMS, FEWER_PROBLEMS = 10, "bbob:f1,3:d10"  # a larger set gives way to this one
MOST_PER_DIM = 20
THIS_PROCESS = {"workers": 1, "ray": None}
WITHOUT_PHYSICS = "Pendulum-v1"  # stands in for MuJoCo and Box2D, which the tests do not install


def _cut(given, most):
    return {key: most[key] for key in most if float(given.get(key, 0)) > most[key]}


def _fewer_problems(problems, cec_data):
    is_large = len(metaopt.problem_set(problems, cec_data).problems()) > MOST_PROBLEMS
    return {"problems": FEWER_PROBLEMS} if is_large else {}


def _small_training(function, read_config):
    def run(*arguments, **keywords):
        call = inspect.signature(function).bind(*arguments, **keywords)
        kind, settings = call.args[0], call.arguments.get("settings", {})
        whole = read_config(kind, settings, keywords.get("config")).table()
        cuts = _cut(whole, MOST_IN_TRAINING) | THIS_PROCESS | {"device": "cpu"}
        if "budget_per_dim" in whole:
            cuts["budget_per_dim"] = MOST_PER_DIM
        if "problems" not in whole:
            home = str(gymnasium.spec(whole["env"]).entry_point)
            cuts |= {"env": WITHOUT_PHYSICS} if "mujoco" in home or "box2d" in home else {}
        else:
            cuts |= _fewer_problems(whole["problems"], whole.get("cec_data"))
        return function(*arguments, **keywords | cuts)

    return functools.wraps(function)(run)


def _small_comparison(function):
    def run(*arguments, **keywords):
        call = inspect.signature(function).bind(*arguments, **keywords)
        call.apply_defaults()
        given = call.arguments
        cuts = _cut(given, MOST_IN_COMPARISONS) | THIS_PROCESS
        return function(**given | cuts | _fewer_problems(given["problems"], given["cec_data"]))

    return functools.wraps(function)(run)


def _small_resume(function):
    def run(*arguments, **keywords):
        cuts = {"steps": 2 * MOST_IN_TRAINING["steps"]} if "steps" in keywords else {}
        return function(*arguments, **keywords | cuts | THIS_PROCESS)

    return run


def _small_headroom(function):
    def run(env, *_, **keywords):
        small = {"problems": "bbob:f1,3:i1:d2", "budget": 400, "runs": 2} | THIS_PROCESS
        return function(env, **keywords | small)

    return run


def _small_configure(function):
    def run(method, problems, budget, **keywords):
        tuning_space(method, metaopt.problem_set(problems), budget, keywords.get("space"))
        return function(method, "bbob:f1:d2", 200, **keywords | {"trials": 2} | THIS_PROCESS)

    return run


def _small_experiment(function):
    def run(file, out, **keywords):
        read_grid(Path(file))
        table = tomllib.loads(Path(file).read_text(encoding="utf-8"))
        table["base"] |= {"steps": 60, "envs": 2, "epochs": 1, "budget": 300, "validations": 1}
        table["base"] |= {"validation_episodes": 2, "problems": "bbob:f1:d2"}
        table |= {"seeds": 1, "trials": 1, "runs": 1, "controls": False}
        table["tests"] = {"small": "bbob:f3:i1:d2"}
        (small := Path("small-experiment.toml")).write_text(tomli_w.dumps(table), encoding="utf-8")
        return function(small, out, **keywords | THIS_PROCESS)

    return run


def shrink_jobs(monkeypatch):
    """Also starts no process for a search's members, and leaves the folders' figures out."""
    for name, small in {
        "train": _small_training(metaopt.train, make_config),
        "tune": _small_training(metaopt.tune, make_tuning_config),
        "compare": _small_comparison(metaopt.compare),
        "league": _small_comparison(metaopt.league),
        "resume": _small_resume(metaopt.resume),
        "configure": _small_configure(metaopt.configure),
        "experiment": _small_experiment(metaopt.experiment),
        "headroom": _small_headroom(metaopt.headroom),
    }.items():
        monkeypatch.setitem(vars(metaopt), name, small)
    monkeypatch.setattr("metaopt.workers.pool.Workers.attempt", lambda _, *job: map(*job))
    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda study: ())
    monkeypatch.setattr("metaopt.training.tuning.plots.save_plots", lambda *_: None)
