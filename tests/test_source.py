"""Rules for the package's source that the linter cannot check."""

import ast
import functools
import graphlib
from collections import Counter
from pathlib import Path

import grimp

import metaopt

PACKAGE = Path(metaopt.__file__).parent


@functools.cache
def nodes():
    return [
        (path.relative_to(PACKAGE).as_posix(), node)
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call | ast.ImportFrom | ast.ClassDef)
    ]


def file_calls():
    """The file, the mode and the keywords of each call that opens a file by its path."""
    modes = {"read_text": "r", "write_text": "w", "read_bytes": "rb", "write_bytes": "wb"}
    for file, node in nodes():
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            mode = modes.get(node.func.attr)
            if node.func.attr == "open" and ast.unparse(node.func.value) != "os":
                mode = ast.literal_eval(node.args[0]) if node.args else "r"
            if mode:
                yield file, mode, {keyword.arg for keyword in node.keywords}


def test_text_files_name_their_encoding():
    named = {(file, "encoding" in keys) for file, mode, keys in file_calls() if "b" not in mode}
    assert {is_named for _, is_named in named} == {True}, named


def test_lasting_files_are_written_whole():
    assert {file for file, mode, _ in file_calls() if not mode.startswith("r")} == {
        "files/folders.py",
        "kernels/cache.py",  # renames a finished draft too
        "search/checkpoint.py",  # appends notes, of which a torn last one is ignored
        "search/stored_method.py",  # these three write into temporary folders
        "search/parallel.py",
        "workers/cluster.py",
    }


def test_no_import_is_relative():
    """The digest of a kernel's sources would not follow it."""
    assert [file for file, node in nodes() if isinstance(node, ast.ImportFrom) and node.level] == []


def test_no_two_classes_share_a_name():
    counts = Counter(node.name for _, node in nodes() if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_imports_form_a_cycle():
    """Imports inside functions count. The root module only names the public parts."""
    graph = grimp.build_graph("metaopt", cache_dir=None)
    modules = graph.modules - {"metaopt"}
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    assert len([*graphlib.TopologicalSorter(imports).static_order()]) == len(modules)
