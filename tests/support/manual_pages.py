"""Reads the manual's pages, and follows their examples as a reader in a fresh clone would.

| Block | What is done with it |
|---|---|
| `python` | run; a page's blocks share their names |
| `sh`, `bash` | expanded by bash, and each command is then run or checked: see `Reader.command` |
| `toml` | read as a problem set, an experiment, or a tuning's or training's config |
| `csv`, `json` | read as results; parsed |
| `text` | nothing: it is output, or a pattern |

A block whose first line is a comment such as `# name.py` is also saved under that name. So is one
whose fence names a file after the language. A command that ends in `# refused` must be refused.
"""

import argparse
import configparser
import json
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from unittest import mock

from markdown_it import MarkdownIt

import metaopt
from metaopt.agents.config import make_config
from metaopt.cli.main import main
from metaopt.experiments.grid_file import read_grid
from metaopt.training.tuning import make_tuning_config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

# Bash finds no program, and writes each command's words down instead.
_RECORDER = """
set -eu
PATH=/nowhere SLURM_ARRAY_TASK_ID=1 SLURM_CPUS_PER_TASK=1 SLURMD_NODENAME=node
command_not_found_handle() { printf '%s\\n' "$(IFS=$'\\t'; echo "$*")" >> "$0"; }
for name in . source cd kill; do eval "$name() { :; }"; done
"""
_OTHER_PROGRAMS = {
    "git", "hostname", "lint-imports", "mypy", "ray", "ruff", "sbatch", "srun", "tensorboard",
    "touch",
}  # fmt: skip


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def inline_tokens(page):
    return [child for token in tokens(page) for child in token.children or ()]


def anchors(page):
    """As GitHub makes them."""
    every = tokens(page)
    titles = [every[k + 1].content for k, each in enumerate(every) if each.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def commands_in(script):
    script = re.sub(r"#\s*refused\b.*", "--refused", script)
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as log:
        subprocess.run(["bash", "-c", _RECORDER + script, log.name], check=True)
        return [line.split("\t") for line in log.read().splitlines()]


def read_any_toml(file):
    table = tomllib.loads(Path(file).read_text(encoding="utf-8"))
    if "suites" in table or isinstance(table.get("problems"), list):
        return metaopt.problem_set(file)
    if "tests" in table:
        return read_grid(Path(file)).variants[0].config
    if table.keys() & {"space", "members"}:
        return make_tuning_config("pbt", {}, file)
    return make_config(table.get("agent", "ppo"), {}, file)


def run_script(file, words):
    folder = str(Path(file).absolute().parent)
    with mock.patch("sys.argv", [str(file), *words]), mock.patch("sys.path", [folder, *sys.path]):
        runpy.run_path(str(file), run_name="__main__")


class _Parsed(Exception):
    pass


def check_benchmark(name, words):
    """Benchmarks take minutes or hours, so each is stopped once it has accepted its arguments."""
    if "parse_args(" not in (ROOT / name).read_text(encoding="utf-8"):
        assert not words, f"{name} takes no arguments"
        return
    parse = argparse.ArgumentParser.parse_args

    def stop(parser):
        parser.allow_abbrev = False
        raise _Parsed(parse(parser))

    with mock.patch("argparse.ArgumentParser.parse_args", stop), mock.patch.dict("os.environ"):
        try:
            run_script(ROOT / name, words)
        except _Parsed:
            return
    raise AssertionError(f"{name} never read its arguments")


def check_install(words):
    """An unrelated package has our name, so only a path or a URL may stand for ours."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    for word in words:
        assert not re.fullmatch(r"metaopt[\w-]*(\[.*\])?([<=>~].*)?", word), "an install by name"
        if found := re.fullmatch(r"\.\[(.*)\]", word):
            assert set(found[1].split(",")) <= set(setup["options.extras_require"])
        if "==" in word:
            assert word in (ROOT / "constraints.txt").read_text().split()


class Reader:
    """Works in the current folder."""

    def __init__(self):
        self._names = {"__name__": "__main__"}

    def block(self, info, text):
        language, _, name = info.partition(" ")
        if found := re.match(r"# ([\w./-]+\.(?:py|toml|sh))\n", text):
            name = found[1]
        file = Path(name or f"example.{language}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
        match language:
            case "python" if name:
                runpy.run_path(name)
            case "python":
                exec(compile(text, "<example>", "exec"), self._names)
            case "sh" | "bash":
                for words in commands_in(text):
                    self.command(words)
            case "toml":
                read_any_toml(file)
            case "csv":
                metaopt.load_results(file)
            case "json":
                json.loads(text)
            case _:
                assert language == "text", f"a block in an unknown language, {language!r}"

    def command(self, words):
        match words:
            case ["metaopt", *arguments, "--refused"]:
                assert _exit_status(arguments) == 2, words
            case ["metaopt", *arguments]:
                assert _exit_status(arguments) == 0, words
            case ["python" | "python3", "-m", "venv", _]:
                pass
            case ["python", "-m", *module]:
                self.command(module)
            case ["python", name, *arguments] if name.startswith(("benchmarks/", "baselines/")):
                check_benchmark(name, arguments)
            case ["python", name, *arguments]:
                run_script(name, arguments)
            case ["make", *arguments]:
                recipe = subprocess.check_output(["make", "-nBsC", ROOT, *arguments], text=True)
                self.block("sh", recipe.replace(".venv/bin/", ""))
            case ["pip", "install", *arguments]:
                check_install(arguments)
            case ["pytest", *arguments]:
                assert all((ROOT / each).exists() for each in arguments if "/" in each), words
            case ["cp", source, target]:
                shutil.copy(source, target)
            case _:
                assert words[0] in _OTHER_PROGRAMS, f"the tests do not know the command {words}"


def _exit_status(arguments):
    try:
        return main(arguments)
    except SystemExit as ending:  # after --help
        return ending.code
