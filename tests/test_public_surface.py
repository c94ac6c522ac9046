"""What a release has offered to programs, every later one offers too."""

import re
from pathlib import Path

import pytest
from public_surface import MEMBERS, PARTS, arguments, pinned

import metaopt

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("part", PARTS)
def test_nothing_promised_is_changed_or_gone(part):
    promised, offered = list(pinned(part)), set(PARTS[part]())
    assert promised
    assert [fact for fact in promised if fact not in offered] == []


@pytest.mark.parametrize(
    ("later", "breaks"),
    [
        (lambda a, b=1, new=0, *, c=2, other=0: 0, False),
        (lambda a, b=1, c=2: 0, False),
        (lambda a, b=1, *, c=2, new: 0, True),
        (lambda a, new=0, b=1, *, c=2: 0, True),
        (lambda a, b=5, *, c=2: 0, True),
        (lambda a, *, b=1, c=2: 0, True),
        (lambda renamed, b=1, *, c=2: 0, True),
        (lambda a, b=1: 0, True),
    ],
)
def test_the_pins_tell_an_addition_from_a_break(later, breaks):
    released = set(arguments("f", lambda a, b=1, *, c=2: 0))
    assert bool(released - set(arguments("f", later))) == breaks


def test_the_manual_lists_every_public_name():
    pages = {page.stem: page.read_text(encoding="utf-8") for page in DOCS.glob("*.md")}
    reference = set(re.findall(r"\w+", pages["api"]))
    assert set(metaopt.__all__) <= reference
    members = {name for listed in MEMBERS.values() for name in listed.split()} - {"__call__"}
    assert members <= reference | set(re.findall(r"`(\w+)`", pages["extending"]))
    assert set(metaopt.plots.__all__) <= set(re.findall(r"plot_\w+", "".join(pages.values())))
    assert set(metaopt.__all__) <= set(dir(metaopt))


def test_users_are_shown_no_internal_module():
    root, deep = DOCS.parent, re.compile(r"\bmetaopt\.(?!plots\b)[a-z_]+(\.\w+| import )")
    folders = ("docs/*.md", "README.md", "notebooks/*.ipynb", "runs/*.py", "problems/*.py")
    files = [file for pattern in folders for file in root.glob(pattern)]
    shown = {file.name: deep.findall(file.read_text(encoding="utf-8")) for file in files}
    assert len(shown) > 20 and not {name for name, found in shown.items() if found}
