"""Methods with parameters keep their labels and their parameters, wherever results go."""

import csv
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from interruptions import contents, killed_at_write
from matplotlib.figure import Figure

import metaopt
from metaopt import InputError, plots
from metaopt.solvers.lookup import find_method

LABELS = ["de", "de:f=0.7,cr=0.3,population=30", "de:f=0.07,cr=0.3,population=30"]
QUIET = {"workers": 1, "progress": False}


def compare(methods, **options):
    return metaopt.compare(methods, "bbob:f8:i1:d2", 100, **QUIET | options)


def with_another_default():
    """The label `de`, as a release with another default would run it."""
    return replace(find_method("de:f=0.9"), name="de")


@pytest.fixture(autouse=True)
def _in_a_folder_without_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda _: ())


def test_every_file_of_a_report_has_the_labels_and_the_parameters():
    results = compare(["de", "DE: CR=.3, population=30, f=7e-1", LABELS[2]], out="out")
    assert results.methods == LABELS and len({*results.scores().values()}) == 3
    stored = json.loads(Path("out/results.json").read_bytes())["parameters"]
    assert [stored[label]["f"] for label in LABELS] == [0.5, 0.7, 0.07]

    metaopt.report("out", "again")
    with Path("again/tables/parameters.csv").open(encoding="utf-8") as file:
        assert [LABELS[1], "population", "30"] in csv.reader(file)
    for name in "report.html", "tables/scores.md", "tables/scores.tex":
        assert LABELS[1] in Path("again", name).read_text(encoding="utf-8")
    assert all(re.fullmatch(r"[\w.-]+", path.name) for path in Path("again").rglob("*"))
    indices = sorted(Path("again").glob("iohprofiler/*/*.json"))
    algorithms = [json.loads(path.read_bytes())["algorithm"] for path in indices]
    assert [each["name"] for each in algorithms] == LABELS
    assert "f=0.07, cr=0.3" in algorithms[2]["info"]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_labels_survive_a_spreadsheet_and_stay_apart(delimiter):
    results = compare(LABELS)
    results.save(Path())
    with Path("runs.csv").open() as source, Path("saved.csv").open("w", newline="") as target:
        csv.writer(target, delimiter=delimiter).writerows(csv.reader(source))
    assert metaopt.load_results("saved.csv").scores() == results.scores()
    assert metaopt.load_results("saved.csv", results).scores() == results.scores()


@pytest.mark.parametrize("first", [".", "runs.csv"])
def test_one_label_with_other_parameters_is_not_merged(first):
    compare(["de"]).save(Path())
    assert len(metaopt.load_results(first, compare(["de"], seed=3)).runs) == 6
    with pytest.raises(InputError, match="they differ in its parameter f"):
        metaopt.load_results(first, compare([with_another_default()], seed=3))


@pytest.mark.parametrize("run", [metaopt.compare, metaopt.league])
def test_a_job_resumes_with_its_parameters_and_no_others(run):
    run(LABELS, "bbob:f8:i1:d2", 100, out="whole", **QUIET)
    with killed_at_write(5):
        run(LABELS, "bbob:f8:i1:d2", 100, out="cut", **QUIET)
    with pytest.raises(InputError, match=r"the method de changed .* \(in its parameter f\)"):
        metaopt.resume("cut", methods=[with_another_default(), *LABELS[1:]], progress=False)
    metaopt.resume("cut", progress=False)
    assert contents(Path("cut")) == contents(Path("whole"))
    with pytest.raises(InputError, match="finished, with other methods"):
        metaopt.resume("cut", methods=[*LABELS[:2], "de:f=0.08,cr=0.3,population=30"])


def test_a_plot_tells_apart_long_labels_that_differ_in_the_middle():
    labels = [f"de:f=0.123456789,cr=0.987{k}54321,population=30,mutation=best/1" for k in (5, 6)]
    results = compare(labels)
    plots.plot_final_errors(ax := Figure().add_subplot(), results)
    shown = [label.get_text().replace("\n", "") for label in ax.get_yticklabels()]
    assert sorted(shown) == results.methods


def test_a_plot_takes_the_spelling_that_compare_took():
    typed, ax = "DE:cr=.3,f=1e-5", Figure().subplots()
    plots.plot_log_error(ax, compare(["de", typed]), methods=[typed])
    assert ax.get_legend_handles_labels()[1] == ["de:f=1e-05,cr=0.3"]
