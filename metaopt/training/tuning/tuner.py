"""A tuning's rounds: train every member, rank them, replace the worst."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from metaopt.agents.checkpoint import Checkpoint
from metaopt.files.journal import Journal
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats
from metaopt.results.elo import duel_points
from metaopt.results.ranks import spans_of
from metaopt.solvers.trained import policy_of
from metaopt.training.final_state import keep_final_state
from metaopt.training.logs import LogRow
from metaopt.training.preflight import first_learner, keep_config, require_room_to_tune
from metaopt.training.tasks import Task
from metaopt.training.tuning import TuningConfig
from metaopt.training.tuning.member import MemberTrainer, RoundJob, RoundResult
from metaopt.training.tuning.population import AgentPopulation
from metaopt.training.tuning.record import MemberHistory, TuningRecord, is_checkpoint_round
from metaopt.workers.local import ProgressBar, one_thread
from metaopt.workers.pool import Failure, Workers
from metaopt.workers.worker import one_line

_KEPT_FITNESS = 0.2  # the share that a round of duels leaves of the fitness before

_MOST_SETBACKS = 3  # rounds in a row in which every member fails


def run_tuning(config: TuningConfig, journal: Journal, progress: bool) -> None:
    """From the journal's last round, or from the start if it has none."""
    run = config.base.run
    with Workers(run.workers, run.ray, config.tuning.members * config.uses_rays_gpus) as pool:
        # What no member could train on is refused here, before anything is written.
        with first_learner(
            config.alone(), journal, partial(require_room_to_tune, config, pool)
        ) as learner:
            baselines = learner.task.baseline_figures()
            tuner = _Tuner(config, journal, MemberTrainer(learner, run.device), pool)
            tuner.rescore(learner.task)
        keep_config(config, journal)
        tuner.run(baselines, progress)


class _Tuner:
    """Every random number comes from the seed and the round, so a round can be played again."""

    def __init__(
        self, config: TuningConfig, journal: Journal, trainer: MemberTrainer, pool: Workers
    ) -> None:
        self._config, self._journal, self._trainer, self._pool = config, journal, trainer, pool
        self._folder = journal.folder
        self._population = AgentPopulation(config.strategy, config.tuning, config.space)
        self._record = TuningRecord(self._population, [MemberHistory()] * config.tuning.members)
        self._warned: set[str] = set()
        if journal.state_file.exists():
            self._record.restore(journal)
            # If `steps` has grown, the round that was the last may be owed more of them.
            done = max(member.steps for member in self._population.members)
            if self._record.next_round > config.rounds and done < config.base.run.steps:
                self._record.next_round = config.rounds
        else:
            self._population.start(np.random.default_rng([config.base.run.seed, 2]))

    def rescore(self, task: Task) -> None:
        """Put the best checkpoints in a journal of release 0.1.0 on the scale of later scores."""
        record = self._record
        for k, history in enumerate(record.histories):
            if history.best and not record.has_ranks:
                checkpoint = Checkpoint.from_table(history.best, self._folder)
                figures = task.validate(policy_of(checkpoint, self._folder, "best"))
                record.histories[k] = replace(history, lowest_badness=task.badness(figures))
        record.has_ranks = True

    def run(self, baselines: LogRow, progress: bool) -> None:
        record, rounds, setbacks = self._record, self._config.rounds, 0
        done = max(record.next_round - 1, 0)
        with ProgressBar(total=rounds, initial=done, unit="round", disable=not progress) as bar:
            while record.next_round <= rounds:
                failures = self._play_round()
                record.save(self._journal)
                setbacks = setbacks + 1 if len(failures) == len(record.histories) else 0
                if setbacks == _MOST_SETBACKS:
                    raise InputError(
                        f"every member failed {setbacks} times in a row, so the search in "
                        f"{self._folder} stops: {failures[0]}"
                    )
                fitness = self._population.members[record.best].fitness
                bar.set_postfix_str(f"best fitness {fitness:.2f}", refresh=False)
                bar.update(max(record.next_round - 1, 0) - bar.n)
        record.save_tables(self._folder)
        for folder, history in record.training_folders(self._folder).items():
            history.save(folder, baselines)
        from metaopt.training.tuning.plots import save_plots  # matplotlib is slow to import

        save_plots(self._folder, self._population, record.validations, record.best)
        keep_final_state(self._journal, record.state())

    def _play_round(self) -> dict[int, str]:
        """Returns the failures. A round in which all fail is played again, with other values."""
        config, record, population = self._config, self._record, self._population
        number = record.next_round
        rng = np.random.default_rng([config.base.run.seed, 3, number, record.setbacks])
        results, failures = self._train(number)
        self._note_fitness(number, results, failures, rng)
        is_played = len(failures) < len(record.histories)
        is_last = is_played and number == config.rounds
        if is_played:
            record.best, record.next_round = population.ranking(failures)[0], number + 1
            if is_last or is_checkpoint_round(number):
                for folder, history in record.training_folders(self._folder).items():
                    history.save_checkpoint(folder)
        record.setbacks += not is_played
        with one_thread():  # or PB2's choices would depend on the number of cores
            donors = population.review(number, failures, rng, is_last)
        for member, donor in donors.items():
            record.histories[member] = record.histories[donor]
        for member, cause in failures.items():
            sequel = f"a copy of member {donors[member]}" if member in donors else "new values"
            sequel = "" if is_last else f" and goes on with {sequel}"
            self._warn(f"member {member} failed in round {number}{sequel}: {cause}")
        return failures

    def _train(self, number: int) -> tuple[dict[int, RoundResult], dict[int, str]]:
        record, goal = self._record, self._config.goal(number)
        # One whose last batch took it past the goal sits this round out.
        jobs = {
            k: RoundJob(
                member.values, record.histories[k].state, goal, (4, number, record.setbacks, k)
            )
            for k, member in enumerate(self._population.members)
            if member.steps < goal or record.histories[k].state is None
        }
        results, failures = {}, {}
        for k, result in zip(jobs, self._pool.attempt(self._trainer, jobs.values()), strict=True):
            if isinstance(result, Failure):
                error = result.error
                failures[k] = str(error) if isinstance(error, InputError) else one_line(error)
                continue
            results[k] = result
            config = self._config.of_member(jobs[k].values)
            record.histories[k] = record.histories[k].after(result, config)
            for message in result.warnings:
                self._warn(message)
        return results, failures

    def _note_fitness(
        self,
        number: int,
        results: Mapping[int, RoundResult],
        failures: Mapping[int, str],
        rng: np.random.Generator,
    ) -> None:
        record, members = self._record, self._population.members
        fitness = {k: -result.badness[0] for k, result in results.items()}
        if self._config.tuning.fitness == "duels" and results:
            healthy = [k for k in range(len(members)) if k not in failures]
            smoothed = np.nan_to_num([members[k].fitness for k in healthy])  # it starts at 0
            if number > 0:
                outcomes = torch.stack([record.histories[k].outcomes for k in healthy]).numpy()  # type: ignore[misc]
                smoothed = duel_fitness(smoothed, outcomes, rng)
            fitness = dict(zip(healthy, smoothed.tolist(), strict=True))
        for k, value in fitness.items():
            steps = int(results[k].validation["steps"]) if k in results else members[k].steps
            self._population.report(k, steps, value)
        for k, result in results.items():
            label = {"member": k, "round": number}
            tuned = {f"tuned/{name}": value for name, value in members[k].values.items()}
            record.metrics += [label | row | tuned for row in result.metrics]
            record.validations.append(label | result.validation | {"fitness": fitness[k]} | tuned)

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            with ProgressBar.external_write_mode():  # on a line of its own
                warnings.warn(message, stacklevel=2)


def duel_fitness(before: Floats, outcomes: Floats, rng: np.random.Generator) -> Floats:
    """Each member meets a random one, possibly itself, in every episode. A draw is half a win.

    `outcomes` are `Task.outcomes`, by member.
    """
    costs, evaluations, flags = outcomes.T
    are_errors = flags > 0
    spans = spans_of(costs, are_errors)
    total = np.zeros(len(before))
    for episode, opponents in enumerate(rng.integers(len(before), size=costs.shape)):
        one = slice(episode, episode + 1)
        points = duel_points(spans[one], evaluations[one], are_errors[one])[0]
        total += points[np.arange(len(before)), opponents]
    return _KEPT_FITNESS * before + (1 - _KEPT_FITNESS) * total
