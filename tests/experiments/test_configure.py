"""Tuning a baseline's parameters."""

import dataclasses

import numpy as np
import pytest

import metaopt
from metaopt import InputError
from metaopt.cli.main import main
from metaopt.engine.engine import Engine
from metaopt.experiments.configure import tuning_space
from metaopt.optimizers.catalogue import OPTIMIZERS, parse_optimizer

SET = "bbob:f1,2,8,10:i1-5:d5"


def test_the_last_line_beats_the_defaults_on_instances_that_it_never_saw(capsys, monkeypatch):
    seen, load = set(), Engine.load

    def noting(engine, row, problem, *more):
        seen.update([problem.instance] * (problem.suite.name == "bbob"))
        load(engine, row, problem, *more)

    monkeypatch.setattr(Engine, "load", noting)
    assert main(f"configure DE --problems {SET} --budget 1500 --trials 40".split()) == 0
    assert min(seen) == 1_000 and max(seen) > 12_000
    tuned = capsys.readouterr().out.splitlines()[-1]
    scores = metaopt.compare([tuned, "de"], SET, 1_500, progress=False).scores()
    assert scores[tuned] < scores["de"] - 0.5


def test_given_parameters_stay_and_a_seed_repeats():
    first, second = (
        metaopt.configure("de:cr=0.8", SET, 200, trials=6, space="f=linear:0.1:1", progress=False)
        for _ in range(2)
    )
    assert first == second
    defaults = dataclasses.asdict(parse_optimizer("de:cr=0.8").params)
    assert first.parameters | {"f": 0.5} == defaults


def test_the_defaults_stay_if_the_winner_is_worse():
    found = metaopt.configure("cma-es", SET, 600, trials=3, space={"population": [150, 200]})
    assert found.finding.outcome == "worse" and found.score > found.default_score
    assert str(found).endswith("defaults stay.\ncma-es:sigma=0.2,population=auto")


def test_a_function_without_an_optimum_is_tuned_by_ranks():
    own = metaopt.function_problem(lambda x: 1e6 + x @ x, [(-1, 2)] * 2)
    found = metaopt.configure("de", own, 80, trials=8, space={"population": [8, 70]})
    assert found.parameters["population"] == 8 and found.finding.unit == "share"
    assert "only their runs' seeds were new" in str(found)


@pytest.mark.parametrize("name", [name for name in OPTIMIZERS if name != "random-search"])
def test_every_baseline_has_a_space_that_holds_its_defaults(name):
    default, space = tuning_space(name, metaopt.problem_set("bbob:d10"), 20_000)
    assert space.ranges.keys() == default.parameters.keys()
    for key, value in default.parameters.items():
        points = space.ranges[key].points
        if value is not None:
            assert value in points if isinstance(value, str) else points[0] <= value <= points[1]
    assert np.isfinite(space.to_unit(space.from_unit(np.full(len(space.ranges), 0.5)))).all()


@pytest.mark.parametrize(
    ("method", "more", "cause"),
    [
        ("learned", {}, "only a built-in baseline"),
        ("l-shad", {}, "did you mean 'l-shade'"),
        ("random-search", {}, "no parameters to tune"),
        ("cma-es:sigma=0.1,population=9", {}, "no parameters left"),
        ("de:f=0.5", {"space": "f=linear:0:1"}, "f is fixed"),
        ("de", {"space": "g=linear:0:1"}, "unknown setting to tune"),
        ("de", {"trials": 0}, "trials must be"),
        ("de:mutation=rand/2", {"space": "population=list:4,5", "trials": 4}, "at least 6"),
    ],
)
def test_what_cannot_be_tuned_is_refused(method, more, cause):
    with pytest.raises(InputError, match=cause):
        metaopt.configure(method, SET, 100, **more)
