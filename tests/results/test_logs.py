"""COCO's and IOHprofiler's data: as their loggers write them, damaged, and as we export them."""

import json
import re
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from report_data import made_up

import metaopt
from metaopt import InputError
from metaopt.cli.main import main
from metaopt.results.aligned import AlignedResults
from metaopt.solvers.lookup import find_method

TARGETS = 10.0 ** np.linspace(2, -8, 51)
PROBLEMS = [(function, instance) for function in (1, 8, 15) for instance in (1, 2)]
TOOLS = ["coco", "iohprofiler"]


def pycma_errors(fun, optimum, seed):
    """The error of each evaluation, recorded on the side."""
    cma, errors = pytest.importorskip("cma"), []
    options = {"seed": seed, "verbose": -9, "maxfevals": 500, "tolfun": 1e-13}
    search = cma.CMAEvolutionStrategy([1, 1, 1], 2, options)
    while not search.stop():
        values = [*map(fun, points := search.ask())]
        search.tell(points, values)
        errors += [value - optimum for value in values]
    return np.array(errors)


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """Each tool's folder, and the errors on the side, by function and instance."""
    cocoex, ioh = pytest.importorskip("cocoex"), pytest.importorskip("ioh")
    root, sides = tmp_path_factory.mktemp("logged"), {"coco": {}, "iohprofiler": {}}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(root)
        observer = cocoex.Observer("bbob", "result_folder: coco algorithm_name: pycma")
        logger = ioh.logger.Analyzer(
            root="exdata", folder_name="iohprofiler", algorithm_name="pycma"
        )
        suite = cocoex.Suite("bbob", "instances: 1-2", "dimensions: 3")
        for seed, (function, instance) in enumerate(PROBLEMS, 1):
            theirs = ioh.get_problem(function, instance, 3)
            theirs.attach_logger(logger)
            sides["iohprofiler"][function, instance] = pycma_errors(theirs, theirs.optimum.y, seed)
            theirs.reset()
            observed = suite.get_problem_by_function_dimension_instance(function, 3, instance)
            observed.observe_with(observer)
            sides["coco"][function, instance] = pycma_errors(observed, theirs.optimum.y, seed)
            observed.free()
        logger.close()
    return {tool: (root / "exdata" / tool, side) for tool, side in sides.items()}


def figures(results):
    order = np.argsort(results.runs[["method", "suite", "function", "dim", "instance", "seed"]])
    return results.runs[order], results.hits[order]


def assert_same(first, second):
    for ours, theirs in zip(figures(first), figures(second), strict=True):
        assert repr(ours.tolist()) == repr(theirs.tolist())  # which takes NaN for NaN


@pytest.mark.parametrize("tool", TOOLS)
def test_a_loggers_folder_gives_what_was_recorded_on_the_side(logged, tool):
    folder, sides = logged[tool]
    results = metaopt.load_results(folder)
    assert results.methods == ["pycma"] and len(results.runs) == len(sides) and not results.notes
    assert 0 < np.count_nonzero(results.hits[:, -1]) < len(sides)
    for run, hits in zip(results.runs, results.hits, strict=True):
        errors = sides[run["function"], run["instance"]]
        is_hit = errors[:, None] <= TARGETS
        assert hits.tolist() == ((is_hit.argmax(axis=0) + 1) * is_hit.any(axis=0)).tolist()
        # COCO writes ten digits. ioh's logger takes no notice of a gain below 1e-10.
        unseen = 1e-10 if tool == "iohprofiler" and errors.min() < 1e-9 else 1e-13
        assert run["error"] == pytest.approx(errors.min(), rel=1e-9, abs=unseen)
        assert run[["suite", "dim", "evaluations"]].item() == ("bbob", 3, len(errors))


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_reads_as_its_folder(logged, tool, kind, tmp_path):
    folder = shutil.copytree(logged[tool][0], tmp_path / "all/deep/one")
    (folder / "._bbobexp_f1.info").write_bytes(b"\0\5\26\7")  # as macOS adds
    archive = Path(shutil.make_archive(tmp_path / "packed", kind, tmp_path / "all"))
    archive = archive.rename(archive.with_name(archive.name.replace(".tar.gz", ".tgz")))
    assert_same(metaopt.load_results(archive), metaopt.load_results(logged[tool][0]))
    archive.write_bytes(archive.read_bytes()[:-40])
    with pytest.raises(InputError, match=f"{archive.name} is damaged"):
        metaopt.load_results(archive)


def test_an_archive_reaches_nothing_outside_it(logged, tmp_path):
    data = logged["coco"][0] / "data_f1/bbobexp_f1_DIM3.dat"
    (tmp_path / "a.info").write_text(f"funcId = 1, DIM = 3, algId = 'a'\n%\n{data}, 1:9|1\n")
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as tar:
        tar.add(tmp_path / "a.info", "../a.info")
    with pytest.raises(InputError, match="is missing"):
        metaopt.load_results(tmp_path / "a.tgz")


def without_last(count):
    return lambda text: "".join(text.splitlines(keepends=True)[:-count])


@pytest.mark.parametrize(
    ("tool", "pattern", "change"),
    [
        ("coco", "*/*f8*.dat", None),
        ("coco", "*/*f8*.dat", without_last(20)),
        ("coco", "*/*f8*.dat", lambda text: text[: len(text) // 3]),
        ("coco", "*/*f8*.dat", lambda text: text.replace("e+01", "e+O1", 3)),
        ("coco", "*/*f8*.dat", lambda text: ""),
        ("coco", "*/*f8*.tdat", lambda text: text[: len(text) // 3]),
        ("coco", "*f8.info", lambda text: text[:60]),
        ("coco", "*f8.info", lambda text: text[:-9]),
        ("coco", "*f8.info", lambda text: text.replace("DIM = 3", "DIM = three")),
        ("coco", "*f8.info", lambda text: ""),
        ("iohprofiler", "*/*f8*.dat", None),
        ("iohprofiler", "*/*f8*.dat", without_last(10)),
        ("iohprofiler", "*/*f8*.dat", lambda text: text[: len(text) // 3]),
        ("iohprofiler", "*/*f8*.dat", lambda text: text.replace("raw_y", "other")),
        ("iohprofiler", "*/*f8*.dat", lambda text: text[:-9]),
        ("iohprofiler", "*f8*.json", lambda text: text[:300]),
        ("iohprofiler", "*f8*.json", lambda text: text.replace('"evals"', '"evil"')),
    ],
)
def test_damage_is_one_line_that_names_the_file(logged, tool, pattern, change, tmp_path, capsys):
    (file,) = shutil.copytree(logged[tool][0], tmp_path / "data").glob(pattern)
    file.write_text(change(file.read_text())) if change else file.unlink()
    assert main(["report", str(tmp_path / "data"), "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert str(file) in line and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("tool", "pattern", "change", "named", "lost"),
    [
        ("coco", "*f8.info", None, "bbobexp_f8_DIM3.dat", 2),
        ("coco", "*/*f8*.tdat", None, "bbobexp_f8_DIM3.tdat", 0),
        ("coco", "*f8.info", lambda text: text.rpartition(":")[0], "bbobexp_f8_DIM3.dat", 0),
        ("coco", "*f8.info", lambda text: text.rpartition(",")[0], "bbobexp_f8_DIM3.dat", 1),
        ("iohprofiler", "*f8*.json", None, "IOHprofiler_f8_DIM3.dat", 2),
    ],
)
def test_a_partial_folder_is_read_and_its_file_named(
    logged, tool, pattern, change, named, lost, tmp_path
):
    (file,) = shutil.copytree(logged[tool][0], tmp_path / "data").glob(pattern)
    file.write_text(change(file.read_text())) if change else file.unlink()
    with pytest.warns(UserWarning, match=named):
        results = metaopt.load_results(tmp_path / "data")
    assert len(results.runs) == len(PROBLEMS) - lost and named in metaopt.summary(results)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.replace("\n", "\r\n").encode())
    return metaopt.load_results(folder)


def test_the_layout_of_2009(tmp_path):
    """Its second column is the present error, and only the .tdat file has a run's end."""

    def block(*rows):
        return "% function evaluation | Fopt (-5.0e+001)\n" + "".join(
            f"{count} +7.0e+003 {best} +1e+000 +1e+000\n" for count, best in rows
        )

    entry = "funcId = 2, DIM = 5, Precision = 1.000e-008, algId = 'A, the first'\n% a = b\n"
    entry += "Data_f2\\x.dat, "
    results = write(tmp_path, {
        "x_f2.info": f"{entry}1:90|5.0e+000\n{entry}1:30|-1.0e-008",
        "data_f2/x.dat": block((1, 500), (8, 6)) + block((1, 50), (30, 0)),
        # The second run's first row disagrees with the .dat file, as in a real archive.
        "data_f2/x.tdat": block((1, 500), (90, 5)) + block((1, 9), (30, 0)),
    })  # fmt: skip
    assert results.runs.tolist() == [
        ("A, the first", "bbob", 2, 1, 5, 0, 90, 90, -45.0, 5.0),
        ("A, the first", "bbob", 2, 1, 5, 1, 90, 30, -50.0, 0.0),
    ]
    assert results.hits[:, [0, 5, 50]].tolist() == [[8, 8, 0], [1, 30, 30]]


def test_iohprofilers_info_files(tmp_path):
    head = (
        '"function evaluation" "current f(x)" "best-so-far f(x)" "current af(x)+b" "best af(x)+b"\n'
    )
    results = write(tmp_path, {
        "a/IOHprofiler_f1_Sphere.info": 'suite = "unknown_suite", funcId = 1, funcName = "Sphere", '
        'DIM = 2, maximization = "F", algId = "a", algInfo = "x, y"\n%\nf1.dat, 3:7|0.5;1.5',
        "a/f1.dat": f"{head}1 20 20 99 99\n7 0.5 0.5 79.5 79.5\n40 3 0.5 82 79.5\n",
        "b/IOHprofiler_f1.info": "suite = 'PBO', funcId = 1, DIM = 16, algId = 'a'\n%\n"
        "f1.dat, 2:50|4.7e+002, 2:50|4.6e+002",
        "b/f1.dat": f"{head}1 9 9 1 1\n12 16 16 470 470\n{head}1 8 8 0 0\n33 15 15 460 460\n",
    })  # fmt: skip
    columns = ["suite", "instance", "seed", "evaluations", "error"]
    expected = [("bbob", 3, 0, 40, 0.5), ("PBO", 2, 0, 50, 0.0), ("PBO", 2, 1, 50, 1.0)]
    assert results.runs[columns].tolist() == expected
    assert results.best_seen.tolist() == [False, True, True]  # and PBO is maximised
    assert results.hits[:, [10, 50]].tolist() == [[7, 0], [12, 12], [33, 0]]


def test_iohs_logger_with_another_trigger_and_more_columns(tmp_path):
    """The last point is the best here, and only the data file has it."""
    ioh = pytest.importorskip("ioh")
    triggers = [ioh.logger.trigger.Each(2)]  # must outlive the logger
    logger = ioh.logger.Analyzer(triggers, root=str(tmp_path), store_positions=True)
    (problem := ioh.get_problem(1, 1, 2)).attach_logger(logger)
    for distance in 3, 2, 1.5, 4, 0.5:
        problem(problem.optimum.x + np.array([distance, 0]))
    problem.reset(), logger.close()
    results = metaopt.load_results(tmp_path)
    assert results.runs[["method", "evaluations", "error"]].tolist() == [("ioh_data", 5, 0.25)]


def test_a_maximised_problem_whose_errors_ioh_logs(tmp_path):
    ioh = pytest.importorskip("ioh")
    logger = ioh.logger.Analyzer(root=str(tmp_path), algorithm_name="ES[mu=1, inf]")
    (problem := ioh.get_problem(1104, 1, 2, ioh.ProblemClass.CEC2013)).attach_logger(logger)
    best = max(map(problem, np.random.default_rng(0).uniform(-4, 4, (20, 2))))
    problem.reset(), logger.close()
    (run,) = metaopt.load_results(tmp_path).runs[["method", "error"]].tolist()
    assert run == ("ES[mu=1, inf]", pytest.approx(problem.optimum.y - best))


@pytest.mark.parametrize("tool", TOOLS)
def test_a_log_is_cut_exactly_where_it_has_the_value(logged, tool, tmp_path):
    """COCO records at 100 times the dimension, and ioh at every gain."""
    folder, sides = logged[tool]
    ours = metaopt.compare(["de"], "bbob:f1,8,15:i1-2:d3", 300, runs=1, progress=False)
    aligned = AlignedResults.of(saved(metaopt.load_results(ours, folder), tmp_path))
    assert aligned.errors("pycma")[0] == pytest.approx(
        [e[:300].min() for e in sides.values()], abs=1e-9
    )


def test_cocos_constraint_calls_count_as_ours_do(tmp_path, monkeypatch):
    cocoex = pytest.importorskip("cocoex")
    monkeypatch.chdir(tmp_path)
    suite = cocoex.Suite("bbob-constrained", "instances: 1", "dimensions: 2")
    observer = cocoex.Observer("bbob-constrained", "result_folder: mine")  # must outlive the run
    (theirs := suite[0]).observe_with(observer)
    for x in np.random.default_rng(0).uniform(-4, 4, (30, 2)):
        theirs.constraint(x), theirs(x)
    theirs.free()
    (run,) = metaopt.load_results("exdata").runs
    assert run[["method", "suite", "evaluations"]].item() == ("mine", "bbob-constrained", 60)


@pytest.fixture(scope="module")
def ours():
    """Every kind of run, of a method whose name is awkward in both formats."""
    own = metaopt.function_problem(lambda x: 7 + x @ x, [(-1, 2)] * 2)
    sets = "bbob:f1,7:i1,70000:d2,5 + cec2021:f1:i1:d10 + bbob-noisy:f101:i1:d2"
    sets += " + bbob-constrained:f1:i1:d2"
    methods = [replace(find_method("cma-es"), name='it\'s \\ "a", b = 算法'), "de:f=0.7,cr=0.3"]
    return metaopt.compare(methods, [sets, own], 700, runs=2, seed=5, progress=False)


@pytest.mark.parametrize("tool", TOOLS)
def test_an_export_reads_back_whole(ours, tool, tmp_path):
    bare = made_up({"bare": [[[-9, 0.5]]]})
    merged = metaopt.load_results(ours, bare)
    back = metaopt.load_results(metaopt.export(tool, merged, tmp_path / "out"))
    assert_same(back, merged)
    assert np.count_nonzero(ours.hits) > 1_000 and ours.best_seen.any()
    assert len(metaopt.load_results(merged, tmp_path / "out").runs) == len(merged.runs)


@pytest.mark.parametrize("tool", TOOLS)
def test_the_standard_files_alone_hold_every_hit(tool, tmp_path):
    ours = metaopt.compare(["cma-es"], "bbob:f1,8,15:i1-2:d2", 600, runs=2, progress=False)
    assert (
        main(["export", tool.upper(), str(saved(ours, tmp_path)), "--out", f"{tmp_path}/out"]) == 0
    )
    next(tmp_path.glob("out/*/metaopt-record.txt")).unlink()
    back = metaopt.load_results(tmp_path / "out")
    assert back.hits.tolist() == ours.hits.tolist()
    assert back.runs["error"].tolist() == ours.runs["error"].tolist()
    assert back.curves.tolist() == ours.curves.tolist()


def test_a_stored_export_keeps_its_record():
    (run,) = metaopt.load_results(Path(__file__).parents[1] / "data/export").runs
    assert run.item()[:8] == ("de", "bbob", 1, 70_000, 2, 7, 20, 20)


def saved(results, folder):
    results.save(folder / "saved")
    return folder / "saved"


def test_iohinspector_tells_suites_and_large_instances_apart(ours, tmp_path):
    manager = pytest.importorskip("iohinspector").DataManager()
    manager.add_folder(str(metaopt.export("iohprofiler", ours, tmp_path / "out")))
    table = manager.load(include_meta_data=True).sort("evaluations").group_by("data_id").last()
    assert len(table) == len(ours.runs)
    names = ["function_id", "dimension", "instance"]
    assert table.n_unique(names) == len(
        {*ours.runs[["suite", "function", "dim", "instance"]].tolist()}
    )
    bbob = table.filter(suite="bbob")
    assert sorted(bbob["raw_y"]) == sorted(ours.runs["error"][ours.runs["suite"] == "bbob"])
    assert {*bbob["function_id"]} == {1, 7}


def test_iohinspector_reads_the_coco_export_too(tmp_path):
    ours = metaopt.compare(["de"], "bbob:f8:i1-3:d2", 300, runs=1, progress=False)
    manager = pytest.importorskip("iohinspector").DataManager()
    manager.add_folder(str(metaopt.export("coco", ours, tmp_path / "out")))
    finals = manager.load().sort("evaluations").group_by("data_id").last()["raw_y"]
    assert sorted(finals) == sorted(ours.runs["error"])


def test_one_name_for_two_experiments_stays_apart(logged, tmp_path):
    folder = logged["iohprofiler"][0]
    assert len(metaopt.load_results(folder, folder).runs) == len(PROBLEMS)
    other = shutil.copytree(folder, tmp_path / "other")
    for index in other.glob("*.json"):
        table = json.loads(index.read_text())
        for run in table["scenarios"][0]["runs"]:
            run["instance"] = 3 - run["instance"]
        index.write_text(json.dumps(table))
    assert metaopt.load_results(folder, other).methods == ["pycma", "pycma (other)"]


def test_a_folder_around_our_results_is_not_read_by_their_exports(ours, tmp_path):
    metaopt.export("coco", ours, saved(ours, tmp_path) / "exported")
    with pytest.raises(InputError, match=re.escape(f"metaopt's results, in {tmp_path / 'saved'}")):
        metaopt.load_results(tmp_path)
