"""Writes a report's files."""

import base64
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jinja2

from metaopt.evaluation.study import Study
from metaopt.reports import sheets
from metaopt.reports.plots import plot_descent, plot_log_error
from metaopt.reports.plots.style import add_method_legend
from metaopt.storage.files import write_whole


def write_report(study: Study, folder: Path) -> None:
    figures = folder / "figures"
    figures.mkdir()
    pictures = []
    plots: dict[str, Callable[..., None]] = {"descent": plot_descent, "log-error": plot_log_error}
    for name, plot in plots.items():
        figure = sheets.single(partial(plot, results=study))
        pictures.append(sheets.save(figure, figures, name, name, "Mean, with a 95% band."))
        figure, axes = sheets.grid(list(study.functions))
        for ax, function in zip(axes, study.functions, strict=True):
            plot(ax, study, functions=[function], legend=False)
        sheets.keep_outer_labels(axes)
        add_method_legend(figure, study, study.shown, loc="upper left", bbox_to_anchor=(1.01, 1))
        title = f"{name} per function"
        pictures.append(sheets.save(figure, figures, f"{name}-functions", title, ""))
    loader = jinja2.PackageLoader("metaopt.reports")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
    page = template.render(study=study, pictures=pictures, encode=base64.b64encode)
    write_whole(folder / "report.html", page)
