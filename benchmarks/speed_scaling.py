"""How time and memory grow with workers, environments, budgets and runs; the time to start."""

import contextlib
import functools
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
from speed_timing import (
    Table,
    Work,
    comparison,
    in_fresh_process,
    median_rates,
    rate,
    target,
    time_training,
    training_title,
)

import metaopt

_METHODS = ["de", "l-shade", "ipop-cma-es"]
_TASK = "lambda x: x @ x, [(-5, 5)] * 5"
_OUR_SCRIPT = f"import metaopt; metaopt.minimize({_TASK}, budget=500)"
_SCIPYS_SCRIPT = (
    "from scipy.optimize import differential_evolution; "
    f"differential_evolution({_TASK}, popsize=10, maxiter=9, tol=0, polish=False)"
)
_LEAST_SPEED_UP = 1.75
_LINEAR = 1.25  # the most that ten times the work may cost per unit, and still count as linear


@contextlib.contextmanager
def _rollouts(count: int, dim: int, steps: int, workers: int = 1) -> Iterator[Work]:
    """Steps of the portfolio under random actions. Episodes carry on from one call to the next."""
    settings = {"problems": f"bbob:d{dim}", "workers": workers}
    with contextlib.closing(gymnasium.make_vec("metaopt/Portfolio-v0", count, **settings)) as envs:
        envs.reset(seed=0)
        envs.action_space.seed(0)
        actions = [envs.action_space.sample() for _ in range(steps)]
        yield lambda: sum(len(envs.step(each)[1]) for each in actions)


def _ceiling(rounds: int) -> float:
    """Virtual cores may share a real one, and then no program gains twofold."""
    problem, points = metaopt.problem("bbob", 15), np.random.default_rng(0).random((20_000, 10))

    def on_threads(count: int) -> float:
        with ThreadPoolExecutor(count) as pool:
            return sum(map(len, pool.map(problem, [points] * 400)))

    works = [functools.partial(on_threads, count) for count in (2, 1)]
    return float(np.divide(*median_rates(works, rounds, time.perf_counter)))


def _workers(dim: int, rounds: int, training_steps: int | None) -> Table:
    def row(title: str, one: Work, two: Work) -> Sequence[str]:
        alone, together = median_rates([one, two], min(rounds, 3), time.perf_counter)
        least = _LEAST_SPEED_UP if dim == 10 else 1
        goal = target(f"at least {least}", together / alone >= least)
        return f"{title} at {dim}-D, 2 workers against 1", f"{together / alone:.2f}", goal

    problems = f"bbob:f1-24:i1-{5 if dim == 10 else 2}:d{dim}"
    one, two = (comparison(_METHODS, problems, 2 if dim == 10 else 1, workers=n) for n in (1, 2))
    if dim == 10:
        comparison(_METHODS, "bbob:f1:i1:d2", 1)()  # compiles
        first = rate(two, time.perf_counter) / rate(one, time.perf_counter)
        yield "the machine: 2 threads that share nothing, against 1", f"{_ceiling(rounds):.2f}", ""
        yield "a first `compare`, which starts the worker, 2 workers against 1", f"{first:.2f}", ""
    yield row("`compare`", one, two)
    for count in (256, 2_048) if dim == 10 else (256,):
        steps = 102_400 // (dim * count)
        with _rollouts(count, dim, steps) as one, _rollouts(count, dim, steps, workers=2) as two:
            yield row(f"rollouts of {count:,} environments", one, two)
    if dim == 10:
        time_training("ppo", 4_000, 1)  # compiles
        alone, together = (time_training("ppo", training_steps, n).wall_rate for n in (1, 2))
        title = training_title(training_steps)
        goal = target("at least 1.6", together / alone >= 1.6)
        yield f"a whole {title}, 2 workers against 1", f"{together / alone:.2f}", goal


def _growth(rounds: int) -> Table:
    def row(title: str, small: Work, large: Work) -> Sequence[str]:
        growth = np.divide(*median_rates([small, large], min(rounds, 3)))
        return title, f"{growth:.2f}", target(f"at most {_LINEAR}", growth <= _LINEAR)

    with _rollouts(256, 10, 4) as few, _rollouts(2_560, 10, 4) as many:
        yield row("time per step, 2,560 environments against 256", few, many)
    short, long = (comparison(_METHODS, "cec2022:f4:i1:d10", 16, n) for n in (20_000, 200_000))
    yield row("time per evaluation, a budget of 200,000 against 20,000", short, long)


def _peak_megabytes() -> float:
    with contextlib.suppress(OSError), open("/proc/self/status") as status:  # noqa: PTH123
        # Linux's `getrusage` would include the parent's peak.
        return next(int(line.split()[1]) for line in status if "VmHWM" in line) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _memory_of_environments(count: int) -> float:
    with _rollouts(8, 10, 40) as work:
        work()
    before = _peak_megabytes()
    with _rollouts(count, 10, 45) as work:  # more than a whole episode
        work()
    return _peak_megabytes() - before


def _memory_of_comparison(few: int, many: int) -> tuple[float, float]:
    """How much the peak and the results grow from `few` runs to `many`."""
    sizes = []
    for runs in (few, many):
        results = metaopt.compare(
            ["l-shade"], "bbob:f15:i1:d10", 1_000, runs=runs, workers=1, progress=False
        )
        kept = sum(each.nbytes for each in vars(results).values() if isinstance(each, np.ndarray))
        sizes.append(np.array([_peak_megabytes(), kept / 1e6]))
    return tuple(sizes[1] - sizes[0])


def _memory() -> Table:
    with _rollouts(8, 10, 40) as work:
        work()  # compiles here, so that the compiler's memory hides nothing below
    comparison(["l-shade"], "bbob:f15:i1:d10", 1)()
    used = in_fresh_process(_memory_of_environments, 4_096)
    goal = target("at most 1,000 MB", used <= 1_000)
    yield "memory of 4,096 environments, beyond imports and kernels", f"{used:.0f} MB", goal
    peak, kept = in_fresh_process(_memory_of_comparison, 1_000, 20_000)
    title = "growth of a comparison's peak memory from 1,000 to 20,000 runs"
    yield title, f"{peak:.0f} MB, for {kept:.0f} MB more results", ""


def _start(rounds: int) -> Table:
    commands = {
        "import metaopt": ["-c", "import metaopt"],
        "metaopt --help": ["-m", "metaopt", "-h"],
    }
    for title, words in commands.items():

        def work(words: list[str] = words) -> float:
            subprocess.run([sys.executable, *words], check=True, stdout=subprocess.DEVNULL)
            return 1

        seconds = 1 / median_rates([work], rounds, time.perf_counter)[0]
        yield f"`{title}`", f"{seconds:.2f} s", target("under 1 s", seconds < 1)
    with tempfile.TemporaryDirectory() as folder:
        bytecode = {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        _script(_OUR_SCRIPT, bytecode)()  # leaves the bytecode that an installation has
        variables = bytecode | {"NUMBA_CACHE_DIR": folder}
        ours, theirs = (_script(each, variables) for each in (_OUR_SCRIPT, _SCIPYS_SCRIPT))
        cold = rate(ours, time.perf_counter)
        warm, peer = median_rates([ours, theirs], rounds, time.perf_counter)
    for title, own, most in ("", warm, 2), (", with an empty kernel cache", cold, 14):
        figure = f"{peer / own:.1f} times SciPy's {1 / peer:.2f} s"
        goal = target(f"at most {most}", peer / own <= most)
        yield f"a script that minimises with `learned` in 500 evaluations{title}", figure, goal


def _script(text: str, variables: dict[str, str]) -> Work:
    def work() -> float:
        command = [sys.executable, "-c", text]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
        return 1

    return work


def table(chosen: Sequence[str], dims: Sequence[int], rounds: int, steps: int | None) -> Table:
    yield "Measure", "Figure", "Target"
    for dim in dims if "workers" in chosen else ():
        yield from _workers(dim, rounds, steps)
    if "growth" in chosen:
        yield from _growth(rounds)
    if "memory" in chosen:
        yield from _memory()
    if "start" in chosen:
        yield from _start(rounds)
