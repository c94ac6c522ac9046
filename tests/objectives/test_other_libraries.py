"""ioh's and cocoex's problems are handled or refused, alike by `minimize` and `compare`."""

import json

import cocoex
import cocoex.noiser
import gymnasium
import ioh
import numpy as np
import pytest

import metaopt
from metaopt.results.overlap import LABELS, measure_overlap
from metaopt.solvers.method import About

pytestmark = pytest.mark.filterwarnings("ignore::metaopt.results.overlap.SeenInstancesWarning")


def coco(suite):
    return cocoex.Suite(suite, "instances:1", "function_indices:1").get_problem(0)


def constrained():
    problem = ioh.get_problem(1, 1, 2)
    problem.add_constraint(ioh.RealConstraint(lambda x: float(x[0] + 1)))
    return problem


def summit():
    def height(x):
        return 7 - np.sum((np.array(x) - 1) ** 2)

    most = ioh.OptimizationType.MAX
    return ioh.wrap_problem(height, "summit", dimension=2, lb=-5, ub=5, optimization_type=most)


def test_a_maximised_problem_gets_its_highest_value():
    problem, seen = summit(), []
    result = metaopt.minimize(
        problem,
        problem.bounds,
        budget=1_500,
        method="cma-es",
        callback=lambda r: seen.append(r.fun),
    )
    assert result.x == pytest.approx([1, 1], abs=1e-5)
    assert result.fun == problem.state.current_best.y == result.history[-1] == seen[-1]
    assert result.fun == pytest.approx(7) and (np.diff(result.history) >= 0).all()
    early = metaopt.minimize(problem, problem.bounds, budget=1_500, method="cma-es", target=6.9)
    assert early.success and early.fun >= 6.9 and early.nfev < 300
    assert not metaopt.minimize(problem, problem.bounds, budget=99, method="de", target=8).success
    rows = metaopt.minimize(problem, problem.bounds, budget=1_500, method="cma-es", vectorized=True)
    assert rows.fun == result.fun


def test_an_integer_problem_of_ioh_is_solved():
    result = metaopt.minimize(ioh.get_problem(1, 2, 20, ioh.ProblemClass.PBO), budget=2_000)
    problem = ioh.get_problem(1, 2, 20, ioh.ProblemClass.PBO)
    assert result.x.tolist() == problem.optimum.x.tolist() and result.fun == problem.optimum.y
    assert metaopt.compare(["de"], problem, 5_000, runs=1).scores() == {"de": -8}


def test_a_constraint_of_ioh_is_kept_and_its_penalty_left_out():
    plain = ioh.get_problem(1, 1, 2)
    wall = [-1.0, plain.optimum.x[1]]
    result = metaopt.minimize(constrained(), budget=300)
    assert result.x == pytest.approx(wall, abs=1e-6) and result.x[0] <= -1
    assert result.fun == pytest.approx(plain(wall), abs=1e-9)
    runs = metaopt.compare(["slsqp"], constrained(), 600, runs=1).runs
    assert runs["best"] == pytest.approx(plain(wall), abs=1e-6)


@pytest.mark.parametrize("suite", ["bbob-noisy", "bbob-mixint", "bbob-constrained"])
def test_cocos_wider_problems_are_searched_and_judged(suite):
    problem = coco(suite)
    ours = metaopt.problem(suite, problem.id_function, 1, problem.dimension)
    result = metaopt.minimize(problem, budget=1_000)
    assert problem.evaluations == result.nfev == 1_000 and result.success
    assert problem.evaluations_constraints == 1_000 * (suite == "bbob-constrained")
    assert (
        ours.noise_free(result.x) - ours.optimum < 1e-4 and (ours.constraint(result.x) < 1e-9).all()
    )
    assert (result.x == np.rint(result.x))[ours.integrality].all()

    results = metaopt.compare(["ipop-cma-es"], problem := coco(suite), 2_000, runs=1)
    assert results.runs["evaluations"] == problem.evaluations + problem.evaluations_constraints
    assert results.runs["error"] < 1e-4 and not results.best_seen.any()
    assert np.isnan(results.best_sample).all() == (suite != "bbob-noisy")


def test_frozen_noise_is_judged_by_the_truth():
    problem = cocoex.noiser.Noisifier(p_add=0.0, p_subtract=0.3).noisify(coco("bbob"))
    runs = metaopt.compare(["random-search"], problem, 300, runs=1).runs
    assert runs["best"] > metaopt.problem("bbob", 1, 1, 2).optimum


@pytest.mark.parametrize("suite", ["bbob-biobj", "bbob-biobj-mixint"])
def test_several_objectives_are_refused_before_any_evaluation(suite):
    problem, cause = coco(suite), "several objectives"
    for attempt in (
        lambda: metaopt.minimize(problem, [(0, 1)] * 2, method="de"),
        lambda: metaopt.compare(["de"], problem, 100),
        lambda: metaopt.function_problem(problem, [(0, 1)] * 2),
    ):
        with pytest.raises(metaopt.InputError, match=f"has {cause};"):
            attempt()
    assert getattr(problem, "state", problem).evaluations == 0


def test_bounds_in_which_the_problem_has_no_values_are_refused():
    with pytest.raises(metaopt.InputError, match="has 2 variables, but the bounds have 3"):
        metaopt.minimize(ioh.get_problem(1, 1, 2), [(-5, 5)] * 3, method="de")
    boxed = ioh.get_problem(1, 1, 2, ioh.ProblemClass.SBOX)
    with pytest.raises(metaopt.InputError, match="beyond the box"):
        metaopt.function_problem(boxed, [(-6, 6)] * 2)
    assert metaopt.minimize(boxed, [(-4, 5)] * 2, budget=60, method="de").success


def test_cocos_suites_keep_their_names_apart():
    suites = "bbob", "bbob-boxed", "bbob-largescale"
    names = [metaopt.function_problem(coco(suite)).suite.name for suite in suites]
    assert names == [f"coco-{suite}" for suite in suites]


def test_a_coco_observer_gets_one_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    suite = cocoex.Suite("bbob", "instances:1", "dimensions:2")  # an observer needs it to live
    wrapped = metaopt.function_problem(problem := suite.get_problem(0))
    observer = cocoex.Observer("bbob", "result_folder: mine")
    problem.observe_with(observer)
    for given in problem, wrapped:
        with pytest.raises(metaopt.InputError, match="has an observer"):
            metaopt.compare(["de"], given, 100)
    metaopt.minimize(problem, [(-5, 5)] * 2, budget=120, method="de")
    problem.free()
    (info,) = tmp_path.rglob("*.info")
    (trial,) = info.read_text().splitlines()[-1].split(", ")[1:]
    assert trial.startswith("1:120|")


@pytest.mark.parametrize("is_suite", [False, True])
def test_an_ioh_logger_gets_a_trial_for_each_run(tmp_path, is_suite):
    logger, suite = ioh.logger.Analyzer(root=str(tmp_path)), ioh.suite.BBOB([8, 15], [1, 2], [2])
    problems = suite if is_suite else list(suite)
    for each in [suite] if is_suite else problems:
        each.attach_logger(logger)
    runs = metaopt.compare(["de", "pso"], problems, 120, runs=2).runs
    logger.close()
    logged = sorted(
        (about["function_id"], run["instance"], run["evals"], run["best"]["y"])
        for about in (json.loads(path.read_bytes()) for path in tmp_path.rglob("*.json"))
        for run in about["scenarios"][0]["runs"]
    )
    made = sorted(runs[["function", "instance", "evaluations", "error"]].tolist())
    np.testing.assert_allclose(logged, made, rtol=1e-9)


def test_runs_that_take_turns_are_kept_from_an_ioh_logger(tmp_path):
    logger, problem = ioh.logger.Analyzer(root=str(tmp_path)), ioh.get_problem(8, 1, 2)
    problem.attach_logger(logger)
    gymnasium.make_vec("metaopt.envs:metaopt/Parameter-v0", 3, problems=problem, budget=200).reset(
        seed=0
    )
    logger.close()
    assert problem.state.evaluations and not list(tmp_path.rglob("*.json"))


def test_iohs_copies_of_built_in_suites_are_not_new():
    def group(suite, function, instance):
        ranges = {"functions": [[function] * 2], "instances": [[instance] * 2], "dims": [[10, 10]]}
        return {"suite": suite} | ranges

    about = About(training={"trained_on": [group("ma-bbob", 1, 3), group("cec2022", 2, 0)]})
    expected = [
        (ioh.problem.ManyAffine(3, 10), "seen instances"),
        (ioh.problem.ManyAffine(4, 10), "unseen instances"),
        (ioh.get_problem(1002, 1, 10, ioh.ProblemClass.CEC2022), "seen instances"),
        (ioh.get_problem(1003, 1, 10, ioh.ProblemClass.CEC2022), "unseen functions"),
        (coco("bbob-boxed"), "unseen instances"),
    ]
    codes = measure_overlap("a", about, [metaopt.function_problem(each) for each, _ in expected])
    assert [LABELS[code] for code in codes] == [label for _, label in expected]
