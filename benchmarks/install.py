"""Installs the last commit as users would, and tries the main jobs. Exits with 1 if any fails.

There are two fresh environments outside the clone, without extras. One gets a wheel that is built
from the sdist, and its package folder is then made read-only. The other installs from a git URL,
and must find the kernels that the first left in the user's cache folder. Only torch is pinned.
"""

import argparse
import configparser
import os
import shlex
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SMALL = "--problems bbob:f1,8:d2 --budget 200"
BRIEF = f"{SMALL} --steps 400 --validation-episodes 2"
MINIMIZE = """
import sys, metaopt
assert metaopt.__file__.startswith(sys.prefix), metaopt.__file__
result = metaopt.minimize(lambda x: x @ x, [(-5, 5)] * 5, budget=2_000, method="learned")
assert result.fun < 1e-8 and result.nfev == 2_000, result
"""
# Each job, with a file that it must write.
JOBS = {
    f"metaopt train ppo {BRIEF} --validations 1 --out agent": "agent/best.pt",
    f"metaopt compare agent learned de {SMALL} --workers 2 --out one": "one/report.html",
    "metaopt report one --out again": "again/figures/descent.png",
    f"python -c {shlex.quote(MINIMIZE)}": ".",
}
# Each job that needs an extra, with the word that its one-line refusal must hold.
REFUSED = {
    f"metaopt compare de {SMALL} --ray local --out ray": "ray",
    "metaopt train ppo --env Hopper-v5 --out hopper": "mujoco",
}
# The superuser ignores a folder's permissions, unless it gives that right up.
OBEY_PERMISSIONS = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []


class Environment:
    def __init__(self, folder: Path, cache: Path, inherits: bool) -> None:
        self.work, self._venv = folder / "my résultats", folder / "venv"
        self.work.mkdir(parents=True)
        flags = ["--system-site-packages"] if inherits else []
        subprocess.run([sys.executable, "-m", "venv", *flags, self._venv], check=True)
        unwanted = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "NUMBA_CACHE_DIR")
        self._variables = {key: os.environ[key] for key in os.environ if key not in unwanted}
        self._variables["XDG_CACHE_HOME"] = str(cache)

    @property
    def package(self) -> Path:
        return next(self._venv.glob("lib/*/site-packages/metaopt"))

    def run(self, command: str, status: int = 0, prefix: list[str] = OBEY_PERMISSIONS) -> str:
        """Returns what it wrote to standard error."""
        print(f"  {command.splitlines()[0]}", flush=True)
        program, *words = shlex.split(command)
        done = subprocess.run(
            [*prefix, self._venv / "bin" / program, *words],
            cwd=self.work, env=self._variables, capture_output=True, text=True,
        )  # fmt: skip
        require(done.returncode == status, f"status {done.returncode}\n{done.stdout}{done.stderr}")
        return done.stderr

    def install(self, *words: str) -> None:
        self.run(f"python -m pip install --no-compile {shlex.join(words)}", prefix=[])

    def try_the_jobs(self) -> bool:
        """Returns whether any of them compiled kernels."""
        notices = ""
        for command, file in JOBS.items():
            notices += self.run(command)
            require((self.work / file).exists(), f"there is no {file}")
        for command, word in REFUSED.items():
            refusal = self.run(command, status=2)
            require(refusal.count("\n") == 1 and word in refusal.lower(), refusal)
        require("warning" not in notices.lower(), notices)
        return "compiling kernels" in notices


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {otherwise}")


def oldest_versions() -> list[str]:
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    wanted = setup["options"]["install_requires"].split()
    return [each.replace(">=", "==") for each in wanted if not each.startswith("torch")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--oldest", action="store_true", help="take the oldest dependencies that setup.cfg allows"
    )
    parser.add_argument(
        "--own-torch", action="store_true", help="keep this interpreter's torch, not the pinned one"
    )
    arguments = parser.parse_args()
    versions = oldest_versions() if arguments.oldest else []
    pins = (ROOT / "constraints.txt").read_text().split()
    torch = next(pin for pin in pins if pin.startswith("torch=="))
    if arguments.own_torch:
        torch = f"torch=={metadata.version('torch')}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        clone, cache = folder / "clone", folder / "cache"
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run([sys.executable, "-m", "build", clone], check=True, capture_output=True)

        print("From the wheel, read-only:")
        wheel = Environment(folder / "wheel", cache, arguments.own_torch)
        wheel.install(torch, *versions)
        wheel.install(str(next(clone.glob("dist/*.whl"))))
        subprocess.run(["chmod", "-R", "a-w", wheel.package], check=True)
        require(wheel.try_the_jobs(), "a first run did not say that it compiles")
        require(not [*wheel.package.rglob("__pycache__")], "the package's folder was written")

        print("From a git URL:")
        git = Environment(folder / "git", cache, arguments.own_torch)
        git.install(torch, *versions)
        git.install(f"git+{clone.as_uri()}")
        require(not git.try_the_jobs(), "the cached kernels were not used")
        runs = [(each.work / "one/runs.csv").read_bytes() for each in (wheel, git)]
        require(runs[0] == runs[1], "the two installs gave different results")
    print("Both installs work, and give the same results.")


if __name__ == "__main__":
    main()
