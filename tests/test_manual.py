"""The manual: its examples run, and what it points to exists. `manual_pages` has the rules."""

import pkgutil
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from manual_pages import PAGES, ROOT, Reader, anchors, commands_in, inline_tokens, tokens
from matplotlib import pyplot
from small_jobs import shrink_jobs

import metaopt

AGENT = "runs/out/ppo"
FOLDERS = ("baselines", "benchmarks", "docs", "metaopt", "notebooks", "problems", "runs", "tests")

pytestmark = pytest.mark.filterwarnings("ignore:.*too few for a single update")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        shrink_jobs(monkeypatch)
        return metaopt.train("ppo", tmp_path_factory.mktemp("trained"), progress=False)


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("theirs")
    with pytest.MonkeyPatch.context() as monkeypatch:
        shrink_jobs(monkeypatch)
        metaopt.compare("pso", "bbob:d10", 20_000, out=folder)
    metaopt.export("coco", folder, folder / "exported")
    return folder / "runs.csv"


@pytest.fixture
def reader(theirs, tmp_path, monkeypatch):
    """In a clone that also has `cec-data`, with cec2021:f2:d10, `theirs.csv` and `exdata`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), str(tmp_path / "problems"), *sys.path])
    for folder in "runs", "problems":
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("out"))
    Path("metaopt/solvers").mkdir(parents=True)
    shutil.copy(ROOT / "metaopt/solvers/learned.pt", "metaopt/solvers")
    shutil.copy(theirs, "theirs.csv")
    shutil.copytree(theirs.with_name("exported"), "exdata/my-algorithm")
    Path("cec-data").mkdir()
    np.savetxt("cec-data/shift_data_2.txt", np.ones((1, 100)))
    np.savetxt("cec-data/M_2_D10.txt", np.eye(10))
    shrink_jobs(monkeypatch)
    yield Reader()
    pyplot.close("all")
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@each_page
def test_the_examples_run(page, reader, request):
    blocks = [token for token in tokens(page) if token.type in ("fence", "code_block")]
    code = "".join(block.content for block in blocks)
    mention = re.search(rf".*{AGENT}\b(?!-)", code)
    if mention and "train" not in mention[0]:  # the page goes on from an earlier one
        shutil.copytree(request.getfixturevalue("trained"), AGENT)
    for block in blocks:
        print(f"{page.name}, line {block.map[0] + 1}")  # for the report of a failure
        reader.block(block.info, block.content)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for token in inline_tokens(page):
        link = token.attrs.get("href") or token.attrs.get("src")
        if link and not link.startswith("https://"):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


@each_page
def test_the_files_names_and_commands_in_the_prose_exist(page):
    for code in {token.content for token in inline_tokens(page) if token.type == "code_inline"}:
        if code.startswith(("python benchmarks/", "python baselines/", "pytest ", "pip ")):
            Reader().command(*commands_in(code))
        elif found := re.match(r"metaopt(\.\w+)+", code):
            pkgutil.resolve_name(found[0])
        elif re.fullmatch(rf"({'|'.join(FOLDERS)})/[a-z\d_./*-]*", code):
            assert code.startswith("runs/out") or any(ROOT.glob(code)), code
        elif re.fullmatch(r"\w+/\w+\.py", code):  # a module of the package
            assert (ROOT / "metaopt" / code).exists(), code


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    linked = {index.parent / token.attrs.get("href", "") for token in inline_tokens(index)}
    assert set(PAGES) - linked == {ROOT / "README.md", index}


def test_the_architecture_names_every_layer():
    page = ROOT / "docs/reference/architecture.md"
    named = {token.content.rstrip("/") for token in inline_tokens(page)}
    layers = {each.name for each in (ROOT / "metaopt").glob("[a-z]*")} - {"py.typed"}
    assert layers <= named


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("sh", "metaopt train ppo --out out --stepz 10"),
        ("sh", "metaopt train ppo --out out --steps 1e6 --minibatch-size 1e5"),
        ("sh", "metaopt compare de --problems bbob:f1-25 --budget 20000 --out out"),
        ("sh", "metaopt list  # refused"),
        ("sh", "metaop list"),
        ("sh", "python benchmarks/every_agent.py --outt out"),
        ("sh", "pip install metaopt-rl"),
        ("sh", 'pip install ".[rays]"'),
        ("toml", "learning_rat = 1"),
        ("", "metaopt list"),
    ],
)
def test_a_wrong_example_is_caught(language, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shrink_jobs(monkeypatch)
    with pytest.raises((AssertionError, metaopt.InputError, SystemExit)):
        Reader().block(language, text)
