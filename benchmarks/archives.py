"""Check what metaopt reads from other people's data against the tables that they published.

    python benchmarks/archives.py FOLDER

FOLDER holds files that are not in this repository:

- COCO archives, from github.com/numbbo/data-archive, and each year's pptables.html from
  github.com/numbbo/ppdata-archive, under any names that end in .html.
- sample_data.zip from github.com/IOHprofiler/IOHdata, and R.md, the page of
  github.com/IOHprofiler/IOHprofiler.github.io that prints its running times.
- MadDE, a copy of github.com/subhodipbiswas/MadDE, for the ranking of CEC2021.
"""

import argparse
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import metaopt
from metaopt.engine.ledger import TARGETS
from metaopt.results.aligned import AlignedResults
from metaopt.results.competitions import cec2021_scores
from metaopt.results.results import Results
from metaopt.results.runs_csv import runs_table
from metaopt.results.runtimes import runtimes

# Biswas et al., "Improving differential evolution through Bayesian hyperparameter optimization".
MADDE_SCORES = {
    "AGSK": 76.62, "LSHADE": 52.30, "LSHADE_cnEpSin": 47.17, "IMODE": 69.98, "j2020": 61.84,
    "MadDE": 100.00,
}  # fmt: skip


def published_rows(folder: Path, method: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """A function, the best ERTs of 2009 as printed, and the method's cells."""
    for page in sorted(folder.glob("*.html")):
        for table in page.read_text(encoding="utf-8").split("<table")[1:]:
            head, *rows = table.split("<tr>")[1:]
            title = re.search(r"f(\d+), (\d+)-D", head)
            for row in rows:
                if title and re.match(rf"\s*<th>{re.escape(method)}[ -]", row):
                    best = re.findall(r"<td>1e-?\d<br>(.*?)</td>", head)
                    yield f"bbob:f{title[1]}:d{title[2]}", best, re.findall("<td(.*?)</td>", row)


def agrees(ours: float, best: str, cell: str) -> bool:
    """A cell's sorting key is the ERT over the best one, which is printed to 2 digits if large."""
    if "&infin;" in cell:
        return ours == np.inf
    key = float(re.findall(r'customkey="(.*?)"', cell)[0])
    return bool(np.isclose(ours / float(best), key, rtol=0.05 * ("e" in best), atol=1e-6))


def check_coco(archive: Path) -> None:
    aligned = AlignedResults.of(metaopt.load_results(archive))
    ((method, ours),) = ((name, runtimes(aligned, name)) for name in aligned.groups)
    agreeing, total, odd = 0, 0, []
    for function, best, cells in published_rows(archive.parent, method):
        if each := ours.get(function):
            figures = zip(each.expected()[:7], best, cells, strict=False)
            same = [agrees(*figure) for figure in figures if "customkey" in figure[2]]  # not blank
            same.append(cells[-1].endswith(f">{each.successes}/{len(each.spent)}"))
            agreeing, total = agreeing + sum(same), total + len(same)
            odd += [function] * (not all(same))
    print(f"{archive.name}: {agreeing:,} of {total:,} figures agree", *odd)


def check_iohprofiler(folder: Path) -> None:
    results = metaopt.load_results(folder / "sample_data.zip")
    runs = results.runs
    hits = results.hits[(runs["method"] == "RLS") & (runs["function"] == 1) & (runs["dim"] == 16)]
    page = (folder / "R.md").read_text(encoding="utf-8")
    rows = re.findall(r"\d+: +RLS +(\d+)(?: +[\d.]+){12} +([\d.]+) +25 +1$", page, re.MULTILINE)
    for value, theirs in dict(rows).items():
        # OneMax has whole values, up to 16. Some of its errors fall between two targets.
        if len(same := np.flatnonzero(np.floor(TARGETS) == 16 - int(value))):
            print(f"RLS reaches {value}: ERT {hits[:, same[0]].mean():.2f}, published {theirs}")


def check_cec2021(folder: Path) -> None:
    rows = []
    for file in sorted(folder.glob("*/Results/*.txt")):
        if found := re.fullmatch(r"(.+)_\((\d+)\)_(\d+)_(\d+)", file.stem):
            problem = f"cec2021-{found[2]}", int(found[3]), 0, int(found[4])
            finals = enumerate(np.loadtxt(file)[15])
            rows += [(found[1], *problem, seed, 1, 1, np.nan, error) for seed, error in finals]
    scores = cec2021_scores(AlignedResults.of(Results.bare(runs_table(rows))), [*MADDE_SCORES])
    for (name, theirs), ours in zip(MADDE_SCORES.items(), scores[:, -1], strict=True):
        print(f"{name} scores {ours:.2f}, published {theirs:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")  # of runs that their authors never finished
    for archive in sorted(folder.glob("*.tgz")):
        check_coco(archive)
    check_iohprofiler(folder)
    check_cec2021(folder / "MadDE")


if __name__ == "__main__":
    main()
