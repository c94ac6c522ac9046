"""The training loop: learn, log, validate, keep checkpoints."""

import contextlib
import math
import warnings
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from metaopt.agents.catalogue import AgentLike
from metaopt.errors import InputError
from metaopt.storage.checkpoint import BEST, LAST, periodic_file
from metaopt.storage.config import make_config
from metaopt.storage.files import PathLike, check_output_folder, make_output_folder
from metaopt.storage.history import METRICS_FILE, VALIDATION_FILE
from metaopt.training.learner import Diverged, Learner, open_learner
from metaopt.training.log import Log


class _Trainer:
    def __init__(self, learner: Learner, folder: Path) -> None:
        self._learner, self._folder, self._log = learner, folder, Log(folder)
        self._lowest_badness: tuple[float, ...] = (math.inf,)

    def run(self, progress: bool) -> None:
        learner, run = self._learner, self._learner.config.run
        weights = list(learner.agent.actor.parameters())
        untrained = [each.detach().clone() for each in weights]
        bar = tqdm(
            total=run.steps, unit="step", unit_scale=True, disable=not progress, mininterval=1
        )
        with bar, contextlib.closing(self._log):
            bar.set_postfix_str(self._validate())
            while (before := learner.steps) < run.steps:
                if row := learner.learn():
                    self._log.write(METRICS_FILE, row)
                for file, rows in learner.agent.new_rows.items():
                    self._log.write(file, *rows)
                bar.update(min(learner.steps, run.steps) - before)
                if learner.crossed_a_mark(run.validations):
                    bar.set_postfix_str(self._validate())
        if weights and all(map(torch.equal, weights, untrained)):
            warnings.warn(f"{run.steps:,} steps were too few for a single update", stacklevel=3)

    def _validate(self) -> str:
        learner, task = self._learner, self._learner.task
        figures = learner.validate() | task.baseline_figures()
        self._log.write(VALIDATION_FILE, figures)
        files = [periodic_file(learner.steps), LAST]
        if learner.steps == 0 or task.badness(figures) <= self._lowest_badness:
            self._lowest_badness = task.badness(figures)
            files.append(BEST)
        checkpoint = learner.checkpoint()
        for file in files:
            checkpoint.save(self._folder / file)
        shown = [key for key in figures if key.partition("/")[0] == task.headline]
        return ", ".join(f"{key.rpartition('/')[2]} {figures[key]:.2f}" for key in shown)


def train(
    agent: AgentLike,
    out: PathLike,
    *,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Path:
    """Train an agent into the new or empty folder `out`, and return that folder.

    `agent` is "ppo", "recurrent-ppo", "dqn", "erl-re2", or a subclass of `Agent`, itself or as
    `module:attribute`. `settings` are the keys of a config file, such as `env`, `problems`,
    `steps`, `seed` and `learning_rate`. They override the file `config`.
    """
    resolved = make_config(agent, settings, config)
    check_output_folder(out)
    with open_learner(resolved) as learner:
        folder = make_output_folder(out)
        resolved.save(folder)
        try:
            _Trainer(learner, folder).run(progress)
        except Diverged as error:
            raise InputError(
                f"{error}; check the rewards or lower learning_rate. {folder} keeps the checkpoints"
            ) from None
    return folder
