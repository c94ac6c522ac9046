"""Ray, always in a network namespace that has loopback alone, so that it can reach nothing else."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

import metaopt

_CONFINED = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "confined"]


@pytest.fixture
def run_confined(tmp_path):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("the ray extra is not installed")
    try:
        subprocess.run([*_CONFINED, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("confining Ray to loopback needs Linux, root, unshare and ip")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # Ray then asks no cloud
    environment = {name: value for name, value in os.environ.items() if name[:4] != "RAY_"}
    environment |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    environment["HOME"] = str(tmp_path)

    def run(*words):
        command = [*_CONFINED, sys.executable, *map(str, words)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)

    return run


def test_ray_changes_no_result_even_when_it_loses_workers(run_confined, tmp_path):
    done = run_confined(Path(__file__).parents[1] / "support/scaling_checks.py", tmp_path)
    assert "the same on Ray" in done.stdout, done.stderr


def test_a_closed_port_is_one_line_and_leaves_no_folder(run_confined, tmp_path):
    words = ["-m", "metaopt", "compare", "de", "--problems", "bbob:f1", "--budget", "100"]
    done = run_confined(*words, "--out", tmp_path / "out", "--ray", "127.0.0.1:6379")
    assert done.stderr.startswith("metaopt: error: no Ray cluster answers at 127.0.0.1:6379")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("address", ["", "locl", "127.0.0.1", "127.0.0.1:port", ":6379", 1])
def test_what_is_no_address_is_refused(address):
    pytest.importorskip("ray")
    with pytest.raises(metaopt.InputError, match="ray must be local"):
        metaopt.compare(["de"], "bbob:f1", 100, ray=address)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(metaopt.InputError, match=r"not installed.*\[ray\]"):
        metaopt.compare(["de"], "bbob:f1", 100, ray="local")
