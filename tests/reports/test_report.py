"""One real report, whose methods have awkward names, read by the programs it is meant for."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from report_data import made_up
from searches import Scatter

import metaopt
from metaopt import plots
from metaopt.cli.main import main
from metaopt.engine.engine import Engine
from metaopt.reports.figures import draw_figures
from metaopt.reports.style import COLOURS
from metaopt.results.aligned import AlignedResults
from metaopt.results.logs.iohprofiler import write_iohprofiler
from metaopt.solvers.lookup import find_method

NAMES = ["<b>a&b</b>", "=1+1", "50%_$x$", "算法"]
USERS_STYLE = {"text.usetex": True, "figure.facecolor": "black"}
pytestmark = pytest.mark.filterwarnings("error:Glyph")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    settings = {"steps": 60, "budget": 400, "validations": 1, "validation_episodes": 2}
    agent = metaopt.train("ppo", root / "ppo", problems="bbob:f1:d2", progress=False, **settings)
    pairs = zip(("de", "pso", "cma-es"), NAMES[1:], strict=False)
    baselines = [replace(find_method(method), name=name) for method, name in pairs]
    line_up = [find_method(agent, NAMES[0]), *baselines]
    metaopt.compare(line_up, "bbob:f1,2,15:i1-2:d2", 400, runs=2, out=root / "out")
    return root / "out"


@pytest.fixture(scope="module")
def results(folder):
    return metaopt.load_results(folder)


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


def run(*command, **options):
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, **options)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_stands_alone_and_keeps_names_plain(folder):
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert set(NAMES) <= set(page.texts)
    assert not page.tags & {"b", "script"}
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert sum(link.startswith("data:image") for link in page.links) == 16
    text = "".join(page.texts)
    assert text.index("random actions") < text.index("Scores")
    assert f"numpy {np.__version__}" in text and "seeds 0 to 1" in text and "gae_lambda" in text


def test_chromium_shows_it_without_errors_or_requests(folder, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync enable-logging=stderr dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    shown = run(
        program("chromium", "chromium-browser", "google-chrome"),
        *(f"--{flag}" for flag in flags.split()),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path}",
        (folder / "report.html").as_uri(),
    )
    assert set(NAMES) <= set(Page(shown.stdout).texts)
    # The page's security policy turns any request into a console error.
    assert "default-src 'none'" in shown.stdout
    messages = [line for line in shown.stderr.splitlines() if "CONSOLE" in line]
    assert [line for line in messages if "source: chrome" not in line] == []  # the browser's own


def test_file_names_are_safe(folder):
    assert all(re.fullmatch(r"\w[\w.-]*", path.name, re.ASCII) for path in folder.rglob("*"))
    stems = [{path.stem for path in folder.glob(f"figures/*.{kind}")} for kind in ("png", "pdf")]
    assert (
        stems[0]
        == stems[1]
        >= {"descent", "runtimes-by-group", "critical-difference", "population"}
    )


def test_csv_holds_no_formula(folder, results):
    cells = {
        cell
        for path in folder.rglob("*.csv")
        for row in csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
        for cell in row
    }
    assert {"'=1+1", *NAMES} - cells == {"=1+1"}
    assert not any(cell.startswith(("=", "+", "@")) for cell in cells)
    assert [name for name in results.methods if not results.about[name].agent] == NAMES


def test_markdown_keeps_names_plain(folder):
    markdown = pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable("table")
    page = Page(markdown.render((folder / "tables/scores.md").read_text(encoding="utf-8")))
    assert set(NAMES) <= set(page.texts) and "td" in page.tags


def test_latex_compiles_and_keeps_names_plain(folder, tmp_path):
    tables = shutil.copytree(folder / "tables", tmp_path / "tables")
    latex, to_text = program("pdflatex"), program("pdftotext")
    if subprocess.run([program("kpsewhich"), "booktabs.sty"], capture_output=True).returncode:
        pytest.skip("needs LaTeX's booktabs")
    run(
        latex, "-halt-on-error", "-interaction=nonstopmode", "all.tex", cwd=tables, errors="replace"
    )
    text = run(to_text, "all.pdf", "-", cwd=tables).stdout
    for name in ("<b>a&b</b>", "=1+1", "50%", "$x$", "[U+7B97][U+6CD5]"):
        assert name in text


def test_the_figures_compile_with_their_captions(folder, tmp_path):
    figures = shutil.copytree(folder / "figures", tmp_path / "figures")
    run(program("pdflatex"), "-halt-on-error", "all.tex", cwd=figures, errors="replace", input="")
    assert (
        "simulated restarts. A run" in run(program("pdftotext"), "all.pdf", "-", cwd=figures).stdout
    )


def test_a_caption_names_each_method_that_its_figure_lacks(tmp_path):
    many = [f"de:population={size}" for size in range(10, 26)]
    ours = metaopt.compare(many, "bbob:f1:i1:d2", 100, progress=False)
    ours.take(np.arange(3)).save(tmp_path)
    (file := tmp_path / "theirs.csv").write_text(
        (tmp_path / "runs.csv").read_text().replace("de:", "x")
    )
    aligned = AlignedResults.of(metaopt.load_results(ours, file))
    for each in draw_figures(aligned):
        legend = each.figure.axes[0].get_legend()
        drawn = {text.get_text() for text in legend.get_texts()} if legend else {*aligned.shown}
        assert {*re.findall(r"\S+=\d+", each.caption)} == {*aligned.shown} - drawn
        assert len(drawn) == 12 or not legend


def test_plot_labels_are_plain(folder):
    text = run(program("pdftotext"), folder / "figures/final-errors.pdf", "-").stdout
    assert all(name in text for name in NAMES[:3])


def test_iohinspector_finds_the_same_final_values(folder, results):
    manager = pytest.importorskip("iohinspector").DataManager()
    manager.add_folder(str(folder / "iohprofiler"))
    keys = ["algorithm_name", "function_id", "instance"]
    expected = sorted(results.runs[["method", "function", "instance", "error"]].tolist())
    assert sorted(manager.overview.select(*keys, "best_y").rows()) == expected
    finals = manager.load(include_meta_data=True).sort("evaluations").group_by("data_id").last()
    assert sorted(finals.select(*keys, "raw_y").rows()) == expected


def test_report_rebuilds_without_running_and_in_its_own_style(
    folder, tmp_path, monkeypatch, capsys
):
    monkeypatch.delattr(Engine, "load")
    with matplotlib.rc_context(USERS_STYLE):
        assert main(["report", str(folder), str(folder), "--out", str(tmp_path)]) == 0
    assert "random actions" in capsys.readouterr().out
    for pattern in ("runs.csv", "tables/*", "figures/*", "iohprofiler/*/*.json"):
        for path in folder.glob(pattern):
            assert path.read_bytes() == (tmp_path / path.relative_to(folder)).read_bytes(), path


def test_a_league_draws_in_its_own_style_too(tmp_path):
    def picture(name):
        metaopt.league(["de", "pso"], "bbob:f1:i1:d2", 50, out=tmp_path / name)
        return (tmp_path / name / "ratings.png").read_bytes()

    with matplotlib.rc_context(USERS_STYLE):
        styled = picture("styled")
    assert styled == picture("plain")


def test_a_bare_csv_gives_a_verdict_and_an_export(tmp_path):
    made_up({"a": [[[0, 0.1, -np.inf]]], "a/random": [[[3, 3, np.inf]]]}).save(tmp_path)
    metaopt.report(tmp_path / "runs.csv", tmp_path / "out")
    assert "from random actions" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    index = json.loads(next(tmp_path.glob("out/iohprofiler/01*/*.json")).read_text())
    assert [run["best"]["y"] for run in index["scenarios"][0]["runs"]] == [1, 10**0.1, 0]


def test_a_terminal_that_lacks_a_names_letters(tmp_path, monkeypatch):
    made_up({"算法": [[[0]]]}).save(tmp_path)
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["report", str(tmp_path), "--out", str(tmp_path / "out")]) == 0
    terminal.seek(0)
    assert r"\u7b97" in terminal.read()


def test_results_survive_a_failure_to_plot(tmp_path, monkeypatch):
    monkeypatch.setattr(Figure, "add_subplot", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        metaopt.compare(["de"], "bbob:f1:i1:d2", 100, out=tmp_path)
    assert len(metaopt.load_results(tmp_path).runs) == 3


def test_an_optimizer_for_one_dimension_only_has_no_showcase(tmp_path, monkeypatch):
    class InThreeDimensions(Scatter):
        def ask(self):
            return super().ask() @ np.eye(3)

    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda study: ())
    results = metaopt.compare([InThreeDimensions, "de"], "bbob:f1:i1:d3", 50, out=tmp_path)
    assert list(results.traces) == ["de"]
    assert results.traces["de"]["snapshot_ends"][-1] == 50
    with pytest.raises(metaopt.InputError, match="no run in 2-D of InThreeDimensions"):
        plots.plot_population(Figure().add_subplot(), results, "InThreeDimensions")


def test_a_failed_export_leaves_the_old_files_whole(results, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("IOH*")}

    resource = pytest.importorskip("resource")
    write_iohprofiler(results, tmp_path)
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_iohprofiler(results, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents() == before != {}


def test_plots_take_one_name_or_several_in_any_spelling(results):
    def drawn(plot, *names):
        plot(ax := Figure().add_subplot(), results, *names)
        return [line.get_xydata().tolist() for line in ax.lines]

    agent, shouted = NAMES[0], NAMES[0].upper()
    for plot in plots.plot_descent, plots.plot_final_errors, plots.plot_training:
        assert drawn(plot, shouted) == drawn(plot, [agent]) != []
        with pytest.raises(metaopt.InputError, match="at least one method"):
            drawn(plot, [])
    for plot in plots.plot_embedding, plots.plot_population:
        assert drawn(plot, shouted) == drawn(plot, agent) != []
    assert drawn(plots.plot_ecdf, None, "BBOB:F2:D2") == drawn(plots.plot_ecdf, None, "bbob:f2:d2")


def test_curves_show_the_results_in_one_colour_per_method(results):
    rows, name, lines = results.runs["method"] == NAMES[1], NAMES[1], {}
    for plot in (plots.plot_log_error, plots.plot_descent, plots.plot_ecdf):
        plot(ax := Figure().add_subplot(), results, None if lines else [name])
        lines[plot] = next(line for line in ax.lines if line.get_label() == name)
    errors = results.runs["error"][rows]
    assert [line.get_ydata()[-1] for line in lines.values()] == pytest.approx(
        [
            results.scores()[name],
            np.mean(1 - errors / results.curves[rows, 0]),
            np.mean(errors[:, None] <= np.logspace(2, -8, 51)),
        ]
    )
    assert len({to_hex(line.get_color()) for line in lines.values()}) == 1
    with pytest.raises(metaopt.InputError, match="did you mean 'bbob:f15:d2'"):
        plots.plot_descent(ax, results, functions=["bbob:f15"])


@pytest.mark.parametrize("kind", ["deuteranomaly", "protanomaly", "tritanomaly"])
def test_colours_stay_as_far_apart_as_okabe_and_itos(kind):
    convert = pytest.importorskip("colorspacious").cspace_convert
    vision = {"name": "sRGB1+CVD", "cvd_type": kind, "severity": 100}
    seen = convert([to_rgb(colour) for colour in COLOURS], vision, "sRGB1").clip(1e-4, 1)
    points = convert(seen, "sRGB1", "CAM02-UCS")
    distances = np.linalg.norm(points - points[:, None], axis=2)
    assert len(COLOURS) >= 15
    assert distances[np.triu_indices(len(COLOURS), 1)].min() > 10  # their own closest pair is 11
