"""The training loop: learn, log, validate, keep checkpoints."""

import contextlib
import math
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from metaopt.agents.agent import pack, unpack
from metaopt.agents.checkpoint import (
    BEST,
    LAST,
    Checkpoint,
    load_checkpoint,
    periodic_file,
    read_tensor_file,
    write_tensor_file,
)
from metaopt.agents.config import Config
from metaopt.files.formats import Unfit
from metaopt.files.journal import FORMAT, Journal, digest
from metaopt.inputs.errors import InputError
from metaopt.solvers.trained import load_policy
from metaopt.training.final_state import STATE_KINDS, keep_final_state
from metaopt.training.learner import Diverged, Learner
from metaopt.training.logs import METRICS_FILE, VALIDATION_FILE, Log
from metaopt.training.preflight import (
    first_learner,
    keep_config,
    must_repeat,
    require_room_to_learn,
)
from metaopt.workers.local import ProgressBar

_KIND = STATE_KINDS["train"]
# The state is saved this often, or more seldom if saving would take more than this share of time.
SECONDS_BETWEEN_SAVES, _SHARE_SPENT_SAVING = 2.0, 0.02


def run_training(config: Config, journal: Journal, progress: bool) -> None:
    """From the journal's state, or from the start if it has none."""
    with first_learner(config, journal, require_room_to_learn) as learner:
        try:
            _Trainer(config, learner, journal).run(progress)
        except Diverged as error:
            last = journal.folder / LAST
            hint = f". The last good checkpoint is {last}" if last.exists() else ""
            raise InputError(f"{error}; check the rewards or lower learning_rate{hint}") from None


class _Trainer:
    """Whatever it writes after saving its state, it writes again when it goes on from there."""

    def __init__(self, config: Config, learner: Learner, journal: Journal) -> None:
        self._config, self._learner, self._journal = config, learner, journal
        self._lowest_badness: tuple[float, ...] = (math.inf,)
        self._saved_at, self._saving_seconds = time.monotonic(), 0.0
        self._repeats_on = must_repeat(journal)

    def run(self, progress: bool) -> None:
        learner, run = self._learner, self._config.run
        weights = list(learner.agent.actor.parameters())
        untrained = [each.detach().clone() for each in weights]
        tables = self._restore() if self._journal.state_file.exists() else None
        keep_config(self._config, self._journal)
        bar = ProgressBar(
            total=run.steps, initial=learner.steps, unit="step", unit_scale=True,
            disable=not progress, mininterval=1,
        )  # fmt: skip
        self._log = Log(self._journal.folder)
        with bar, contextlib.closing(self._log):
            for file, rows in (tables or {}).items():
                self._log.write(file, *rows)
            if tables is None:
                self._baselines = learner.task.baseline_figures()
                bar.set_postfix_str(self._validate())
            else:
                self._relabel_best()
            while (before := learner.steps) < run.steps:
                self._save_if_due()
                if row := learner.learn():
                    self._log.write(METRICS_FILE, row)
                for file, rows in learner.agent.new_rows.items():
                    self._log.write(file, *rows)
                bar.update(min(learner.steps, run.steps) - before)
                if learner.crossed_a_mark(run.validations):
                    bar.set_postfix_str(self._validate())
        keep_final_state(self._journal, self._state())
        if weights and all(map(torch.equal, weights, untrained)):
            warnings.warn(f"{run.steps:,} steps were too few for a single update", stacklevel=6)

    def _validate(self) -> str:
        """Log a validation and keep its checkpoint. Returns the text for the progress bar."""
        learner, task = self._learner, self._learner.task
        figures = learner.validate() | self._baselines
        self._log.write(VALIDATION_FILE, figures)
        files = [periodic_file(learner.steps), LAST]
        if learner.steps == 0 or task.badness(figures) <= self._lowest_badness:
            self._lowest_badness = task.badness(figures)
            files.append(BEST)
        checkpoint = replace(learner.checkpoint(), config=self._config)
        for file in files:
            checkpoint.save(self._journal.folder / file)
        shown = {
            key.removeprefix(f"{task.headline}/"): value
            for key, value in figures.items()
            if key.partition("/")[0] == task.headline
        }
        return ", ".join(f"{name} {value:.2f}" for name, value in shown.items())

    def _relabel_best(self) -> None:
        """It may date from a shorter plan, and would then not count as a seed of the longer one."""
        if (file := self._journal.folder / BEST).is_file():
            with contextlib.suppress(InputError):  # a later validation may replace a damaged one
                if (best := load_checkpoint(file)).config.run.steps != self._config.run.steps:
                    replace(best, config=self._config).save(file)

    def _state(self) -> dict[str, Any]:
        so_far = pack((self._lowest_badness, self._baselines, self._log.tables))
        return {
            "learner": self._learner.snapshot(),
            "trainer": so_far,
            "repeats_on": self._repeats_on,
        }

    def _save_if_due(self) -> None:
        began = time.monotonic()
        pause = SECONDS_BETWEEN_SAVES and max(
            SECONDS_BETWEEN_SAVES, self._saving_seconds / _SHARE_SPENT_SAVING
        )
        if began - self._saved_at < pause:
            return
        self._learner.check_weights()
        if not self._saving_seconds:
            self._journal.forget_state(self._journal.job.fingerprints)
        write_tensor_file(self._journal.state_file, _KIND, FORMAT, self._state())
        self._saved_at = time.monotonic()
        self._saving_seconds = self._saved_at - began

    def _restore(self) -> dict[str, Any]:
        """Returns the log's tables."""
        with read_tensor_file(self._journal.state_file, _KIND, FORMAT) as state:
            self._lowest_badness, self._baselines, tables = unpack(state["trainer"])
            if "checkpoint" in state:
                self._start_from(state["checkpoint"], state["episodes"])
                return tables
            snapshot, repeats_on = state["learner"], state.get("repeats_on")
            has_older_scores = "repeats_on" not in state
            for file in (file for file in tables if file != f"{Path(file).stem}.csv"):
                raise Unfit(f"{file!r} is no log of its folder")
        must_be_same = repeats_on and repeats_on == self._repeats_on
        refusal = self._journal.changed("an objective", "its values") if must_be_same else None
        self._learner.resume(snapshot, refusal)
        # Release 0.1.0 scored otherwise without an optimum, and later scores must compare with it.
        if has_older_scores and self._learner.task.baseline_figures() != self._baselines:
            self._rescore()
        return tables

    def _start_from(self, table: dict[str, Any], episodes: int) -> None:
        last = Checkpoint.from_table(table, self._journal.state_file)
        if digest(last.trained_on) != digest(self._learner.problems_seen.get("trained_on", [])):
            raise self._journal.changed("the problem set")
        self._learner.start_from(last, episodes)
        self._rescore()

    def _rescore(self) -> None:
        task, best = self._learner.task, self._journal.folder / BEST
        self._baselines, self._lowest_badness = task.baseline_figures(), (math.inf,)
        if best.is_file():
            self._lowest_badness = task.badness(task.validate(load_policy(best)))
