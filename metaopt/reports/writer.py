"""Writes a report's files: tables, the IOHprofiler export, figures and the page."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from metaopt.files.folders import REPORT_FILE, check_output_folder, whole_folder, write_whole
from metaopt.inputs.text_files import PathLike
from metaopt.objectives.problem_set import spell_problems
from metaopt.reports import narrative
from metaopt.reports.figures import write_figures
from metaopt.reports.table_formats import write_tables
from metaopt.reports.tables import all_tables
from metaopt.results.aligned import AlignedResults
from metaopt.results.logs.iohprofiler import write_iohprofiler
from metaopt.results.merging import Source, load_results
from metaopt.results.results import Results, describe_job


def report(results: Source | Sequence[Source], out: PathLike) -> Results:
    """Merge stored results, and write them and their report into `out`. Nothing is run.

    Each of `results` is what `load_results` takes, or what `compare` returned.
    """
    check_output_folder(out)
    merged = load_results(results)
    with whole_folder(out) as folder:
        merged.save(folder)
        write_report(merged, folder)
    return merged


def write_report(results: Results, folder: Path) -> None:
    """The page comes last, so a folder that has it is whole."""
    aligned = AlignedResults.of(results)
    write_iohprofiler(results, folder / "iohprofiler")
    write_tables(tables := all_tables(aligned), folder / "tables")
    write_page(
        folder,
        "report.html",
        scope=narrative.scope(aligned),
        judgements=narrative.judgements(aligned),
        caveats=narrative.caveats(aligned),
        tables={table.name: table for table in tables},
        figures=write_figures(aligned, folder / "figures"),
        jobs=results.jobs,
        writer=describe_job(),
        spell_problems=spell_problems,
        as_json=lambda value: json.dumps(value, ensure_ascii=False),
    )


def write_page(folder: Path, template: str, **content: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("metaopt.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    write_whole(folder / REPORT_FILE, environment.get_template(template).render(**content))
