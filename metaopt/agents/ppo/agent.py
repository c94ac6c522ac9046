"""PPO: collect a rollout, estimate its advantages, and descend on the clipped loss."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from metaopt.agents.actor_critic import ActorCritic, mean_of_each
from metaopt.agents.agent import Metrics
from metaopt.agents.experience import Experience, Singles, Transition
from metaopt.agents.networks.actions import ActionLayout, Flags
from metaopt.agents.networks.actor import RULED_OUT, HeadedActor, masked, to_floats
from metaopt.agents.networks.layers import Critic, RunningMoments, Trunk, over_members, present
from metaopt.agents.ppo import PPOSettings
from metaopt.agents.ppo.losses import (
    RolloutBatch,
    advantages,
    explained_variance,
    kl_penalty_change,
    ppo_loss,
    value_losses,
)
from metaopt.inputs.settings import scheduled
from metaopt.kernels.arrays import Ints

Reader = Callable[[Trunk], Tensor]  # a trunk's features for some steps

_LARGE_SHARED_VALUE_LOSS = 100


class Rollout(NamedTuple):
    steps: Transition  # with time as the first axis, and environments as the second
    cut: Flags  # where an episode or a fragment ends
    observations: Tensor  # filtered, a row per step; then a row for what followed each cut
    masks: Flags | None = None  # a row per step


class PPO(ActorCritic):
    settings_type = PPOSettings
    settings: PPOSettings
    actor: HeadedActor

    def __init__(
        self,
        experience: Experience,
        settings: PPOSettings,
        steps: int,
        seed: int,
        device: str = "cpu",
    ) -> None:
        super().__init__(experience, settings, steps, seed, device)
        hints, head = experience.hints, (settings.value_hidden, settings.activation)
        self.actor.favour(self.tensor(np.log(experience.action_prior)))
        if settings.shared_layers:
            self._add_critic(Critic(None, self.generator, self.actor.trunk.width + hints, *head))
        else:
            inputs, lstm_width = experience.visible, settings.recurrent_width
            trunk = Trunk(inputs, self.layout, settings, self.generator, hints, lstm_width)
            self._add_critic(Critic(trunk, self.generator, 0, *head))
        if not settings.normalize_values:  # a small head would take long to reach raw returns
            self.critic.head.weight.data /= self.critic.head.weight.norm().item()
        self.hint_filter, self.return_moments = RunningMoments(hints), RunningMoments(1)
        self.kl_factor = 1.0  # adapts `kl_penalty`, which tuning may change meanwhile
        self._memory = self.tensor(np.zeros((experience.count, self.actor.memory_size)))
        self._warned: set[str] = set()

    @classmethod
    def make_actor(
        cls, inputs: int, layout: ActionLayout, settings: PPOSettings, generator: torch.Generator
    ) -> HeadedActor:
        trunk = Trunk(inputs, layout, settings, generator, lstm_width=settings.recurrent_width)
        log_std = settings.first_log_std if settings.free_log_std else None
        return HeadedActor(
            trunk, layout, generator, log_std, settings.truncated_normal,
            settings.conditional_heads, tanh_means=settings.tanh_means,
            deviation_range=settings.deviation_range, hidden=settings.head_hidden,
            activation=settings.activation,
        )  # fmt: skip

    def abandon_episodes(self) -> None:
        self._memory = self._memory.new_zeros(self.experience.count, self.actor.memory_size)

    def learn(self) -> Metrics:
        settings, began = self.settings, time.perf_counter()
        weights: Metrics = {"learning_rate": self._schedule_learning_rate()}
        kl_penalty, entropy_weights = settings.kl_penalty * self.kl_factor, self._entropy_weights()
        weights |= {"kl_penalty": kl_penalty, "entropy_weight": entropy_weights[0].item()}
        rollout = self._collect()
        collected = time.perf_counter()

        batch = self._prepare(rollout)
        count = torch.get_num_threads()  # MKL's limit, which sets its rounding, is by thread
        with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(count,)) as helper:
            records = [
                self._update(*each, rollout.masks is not None, entropy_weights, kl_penalty, helper)
                for each in self._minibatches(rollout, batch)
            ]
        if kl_penalty:
            self.kl_factor *= kl_penalty_change(records[-1]["kl"].item(), settings.kl_target)

        metrics = self._describe(rollout.steps, batch) | mean_of_each(records) | weights
        self._warn(metrics)
        times = {"sampling": collected - began, "update": time.perf_counter() - collected}
        return metrics | {f"seconds/{name}": each for name, each in times.items()}

    def _update(
        self,
        batch: RolloutBatch,
        read: Reader,
        has_masks: bool,
        entropy_weights: Tensor,
        kl_penalty: float,
        helper: Executor,
    ) -> dict[str, Tensor]:
        """One step. A critic of its own gets the same gradient on another core, if one is idle."""
        settings, aside = self.settings, None
        self.descent.clear()
        is_apart = settings.critic and self.critic.trunk is not None and not self.actor.memory_size
        if is_apart and self.experience.has_idle_core and self.device.type == "cpu":
            aside = helper.submit(self._critic_backward, batch, read)
            outputs, values = self.actor.outputs(read(self.actor.trunk), batch.actions), None
        else:
            outputs, values = self._evaluate(read, batch.observations, batch.actions)
        if has_masks:  # the policy that acted shows what was allowed
            outputs = masked(outputs, batch.outputs[:, : self.layout.logits] > RULED_OUT)
        old, new = self.actor.distribution(batch.outputs), self.actor.distribution(outputs)
        parts = ppo_loss(batch, old, new, values, settings, entropy_weights, kl_penalty)
        parts["loss"].backward()
        if aside:
            parts |= aside.result()
            parts["loss"] = parts["loss"] + settings.value_weight * parts["value_loss"]
        return parts | self.descent.apply(settings.max_gradient_norm, settings.joint_gradient_norm)

    def _critic_backward(self, batch: RolloutBatch, read: Reader) -> dict[str, Tensor]:
        values = self._values(read(cast(Trunk, self.critic.trunk)), batch.observations)
        parts = value_losses(batch, values, self.settings)
        (self.settings.value_weight * parts["value_loss"]).backward()
        return parts

    def _entropy_weights(self) -> Tensor:
        settings, layout = self.settings, self.layout
        continuous = settings.continuous_entropy
        both = settings.entropy, settings.entropy if continuous is None else continuous
        now = [scheduled(each, self.experience.steps) for each in both]
        return self.tensor(np.repeat(now, [len(layout.choices), layout.continuous]))

    @torch.no_grad()
    def _collect(self) -> Rollout:
        settings, experience = self.settings, self.experience
        wanted = min(settings.steps_per_batch, max(self.total_steps - experience.steps, 1))
        goal, transitions, masks = experience.steps + wanted, [], []
        while experience.steps < goal or (settings.whole_episodes and experience.is_under_way):
            masks.append(experience.masks)
            transitions.append(self._step())
        steps = Transition(*map(np.stack, zip(*transitions, strict=True)))
        cut = steps.ended.copy()
        cut[-1] = True
        if not settings.whole_episodes:
            cut[settings.steps_per_fragment - 1 :: settings.steps_per_fragment] = True
        rows = [*steps.observations, self._filtered(steps.next_observations[cut])]
        rollout = Rollout(steps, cut, self.tensor(np.concatenate(rows)))
        if masks[-1] is None:
            return rollout
        free = np.ones_like(masks[-1])
        return rollout._replace(masks=np.vstack([free if m is None else m for m in masks]))

    def _step(self) -> Transition:
        """Keeps the observations as they were filtered, so that probabilities stay valid."""
        experience = self.experience
        if self.settings.normalize_observations:
            counted = experience.observations[~experience.waiting]
            counted = counted[present(counted)] if self.layout.shared else counted
            self.actor.filter.include(counted[:, : experience.visible])
            self.hint_filter.include(counted[:, experience.visible :])
        observations = self._filtered(experience.observations)
        uniforms = self.rng.random(self.layout.shape(observations))
        uniforms = self.layout.share(uniforms, self.settings.shared_noise, self.rng)
        actions, self._memory = self.actor.act(
            self.tensor(observations), uniforms, self._memory, True, experience.masks
        )
        transition = experience.step(actions, together=self.settings.whole_episodes)
        if self.actor.memory_size:
            self._memory *= self.tensor(transition.valid & ~transition.ended)[:, None]
        return transition._replace(observations=observations)

    def _filtered(self, observations: Singles) -> Singles:
        if not self.settings.normalize_observations:
            return observations
        seen, hints = np.split(observations, [self.experience.visible], axis=-1)
        parts = self.actor.filter(seen), self.hint_filter(hints)
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    def _evaluate(
        self, read: Reader, observations: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The actor's outputs for the steps that have actions, and the critic's for all."""
        features = read(self.actor.trunk)
        outputs = self.actor.outputs(features[: len(actions)], actions)
        if not self.settings.critic:
            return outputs, features.new_zeros(len(features))
        if self.critic.trunk is None:
            features = torch.cat([features, observations[..., self.experience.visible :]], dim=-1)
        else:
            features = read(self.critic.trunk)
        return outputs, self._values(features, observations)

    def _values(self, features: Tensor, observations: Tensor) -> Tensor:
        values = self.critic.value(features)[..., 0]
        return over_members(values, observations) if self.layout.shared else values

    def _reader(self, rollout: Rollout) -> Reader:
        return lambda trunk: trunk(rollout.observations)

    @torch.no_grad()
    def _prepare(self, rollout: Rollout, earlier: RolloutBatch | None = None) -> RolloutBatch:
        """Values and advantages under the present weights. Old probabilities stay as `earlier`."""
        settings, (steps, cut, observations, masks) = self.settings, rollout
        actions = self.tensor(steps.actions).flatten(0, 1)
        outputs, scaled = self._evaluate(self._reader(rollout), observations, actions)
        moments = self.return_moments
        values, after_cuts = np.split(to_floats(scaled) * moments.scale + moments.mean, [cut.size])
        values = values.reshape(cut.shape)
        next_values = np.roll(values, -1, axis=0)
        next_values[cut] = after_cuts
        gains = advantages(
            steps.rewards, values, next_values, steps.terminated, cut,
            settings.gamma, settings.gae_lambda if settings.gae else 1.0,
        )  # fmt: skip
        targets, counted = values + gains, gains[steps.valid]
        if earlier is None:
            if settings.normalize_values and settings.critic:
                moments.include(targets[steps.valid][:, None])
            outputs = masked(outputs, masks)
            old = outputs, self.actor.distribution(outputs).log_probabilities(actions)
        else:
            old = earlier.outputs, earlier.log_probabilities
        if settings.normalize_advantages:
            gains = (gains - counted.mean()) / max(counted.std(), 1e-4)
        return RolloutBatch(
            observations[: cut.size], actions, *old, self.tensor(gains.reshape(-1, 1)),
            self.tensor(moments.standardise(values.ravel())),
            self.tensor(moments.standardise(targets.ravel())),
        )  # fmt: skip

    def _minibatches(
        self, rollout: Rollout, batch: RolloutBatch
    ) -> Iterator[tuple[RolloutBatch, Reader]]:
        rows = np.flatnonzero(rollout.steps.valid)
        for epoch in range(self.settings.epochs):
            if epoch and self.settings.refresh_targets:  # the value's clip stays where it was
                batch = self._prepare(rollout, batch)._replace(values=batch.values)
            for chosen in self._split_epoch(len(rows)):
                minibatch = batch.take(torch.as_tensor(rows[chosen], device=self.device))
                yield minibatch, lambda trunk, seen=minibatch.observations: trunk(seen)  # type: ignore[misc]

    def _split_epoch(self, count: int, steps_each: int = 1) -> list[Ints]:
        """One epoch's minibatches, of the numbers below `count`. None is left out."""
        settings = self.settings
        order = self.rng.permutation(count) if settings.shuffle else np.arange(count)
        if settings.minibatch_size is None:
            return np.array_split(order, min(settings.minibatches, count))
        size = math.ceil(settings.minibatch_size / steps_each)
        return np.split(order, range(size, count, size))

    def _describe(self, steps: Transition, batch: RolloutBatch) -> Metrics:
        valid = steps.valid.ravel()
        acted = steps.valid
        if self.layout.shared:
            acted = acted[..., None] & present(steps.observations)
        metrics: Metrics = {
            "mean_reward": steps.rewards[steps.valid].mean(),
            "action": self.layout.summary(steps.actions[acted]),
        }
        if self.layout.choices:
            shares = [batch.outputs[..., part].softmax(dim=-1) for part in self.layout.slices]
            chances = to_floats(torch.cat(shares, dim=-1)).reshape(*steps.actions.shape[:-1], -1)
            metrics["probability"] = chances[acted].reshape(-1, self.layout.logits).mean(axis=0)
        if self.settings.critic:
            values, targets = (
                to_floats(each)[valid] * self.return_moments.scale
                for each in (batch.values, batch.targets)
            )
            metrics["explained_variance"] = explained_variance(values, targets)
        return metrics

    def _warn(self, metrics: Metrics) -> None:
        settings = self.settings
        cap = math.inf if settings.normalize_values else settings.value_loss_cap or math.inf
        value_term = settings.value_weight * metrics.get("value_loss", 0.0)
        concerns = {
            "the KL divergence is NaN; lower learning_rate": np.isnan(metrics["kl"]),
            f"the mean reward per step is above value_loss_cap ({cap:g}), so the critic will "
            "barely learn; raise the cap or set normalize_values": metrics["mean_reward"] > cap,
            f"the weighted value loss is above {_LARGE_SHARED_VALUE_LOSS} and drowns the policy's "
            "in their shared layers; lower value_weight or set normalize_values": (
                settings.shared_layers and value_term > _LARGE_SHARED_VALUE_LOSS
            ),
        }
        for message, applies in concerns.items():
            if applies and message not in self._warned:
                self._warned.add(message)
                warnings.warn(message, stacklevel=2)
