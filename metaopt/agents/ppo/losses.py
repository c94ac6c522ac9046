"""PPO's formulas: the advantages, and the losses of the policy and the critic."""

from typing import NamedTuple

import torch
from torch import Tensor

from metaopt.agents.networks.actions import Flags
from metaopt.agents.networks.actor import Distribution
from metaopt.agents.networks.layers import over_members, present
from metaopt.agents.ppo import PPOSettings
from metaopt.kernels.arrays import Floats

_LOG_RATIO_LIMIT = 80.0  # exp stays finite in float32


class RolloutBatch(NamedTuple):
    """A row per step of a rollout."""

    observations: Tensor
    actions: Tensor
    outputs: Tensor  # these two are from the policy that acted
    log_probabilities: Tensor
    advantages: Tensor
    values: Tensor  # these two are on the critic's scale
    targets: Tensor

    def take(self, rows: Tensor) -> "RolloutBatch":
        return RolloutBatch(*(column.index_select(0, rows) for column in self))


def advantages(
    rewards: Floats,
    values: Floats,
    next_values: Floats,
    terminated: Flags,
    cut: Flags,
    gamma: float,
    gae_lambda: float,
) -> Floats:
    """GAE (arXiv:1506.02438, equation 16), with time as the first axis.

    Every cut ends the sum, and all but terminations bootstrap.
    """
    result = rewards + gamma * ~terminated * next_values - values
    carried = gamma * gae_lambda * ~cut
    for t in reversed(range(len(result) - 1)):
        result[t] += carried[t] * result[t + 1]
    return result


def ppo_loss(
    batch: RolloutBatch,
    old: Distribution,
    new: Distribution,
    values: Tensor | None,
    settings: PPOSettings,
    entropy_weights: Tensor,
    kl_penalty: float,
) -> dict[str, Tensor]:
    """The `loss` (equations 7 to 9) and its parts. `entropy_weights` has an entry per head.

    Members share their run's advantage, and each term is a mean over them. Without `values`, the
    critic has no part in it.
    """

    def by_run(terms: Tensor) -> Tensor:
        return over_members(terms, batch.observations) if terms.ndim == 3 else terms

    log_ratio = new.log_probabilities(batch.actions) - batch.log_probabilities
    if not settings.clip_each_head:
        log_ratio = log_ratio.sum(dim=-1, keepdim=True)
    if log_ratio.ndim == 3 and settings.joint_ratio:
        is_there = present(batch.observations)[..., None] if batch.observations.ndim == 3 else 1
        log_ratio = (log_ratio * is_there).sum(dim=1)
    gains = batch.advantages[:, None] if log_ratio.ndim == 3 else batch.advantages
    ratio = log_ratio.clamp(-_LOG_RATIO_LIMIT, _LOG_RATIO_LIMIT).exp()
    clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
    loss = policy_loss = by_run(torch.minimum(ratio * gains, clipped * gains)).sum() / -len(gains)

    # A term without weight is only logged, and then needs no gradient.
    with torch.set_grad_enabled(bool(entropy_weights.any())):
        entropies = by_run(new.entropies()).mean(dim=0)
        bonus = entropies @ entropy_weights
    with torch.set_grad_enabled(kl_penalty > 0):
        kl = by_run(old.divergences(new)).sum() / len(gains)
    loss = loss - bonus + kl_penalty * kl
    parts = {
        "policy_loss": policy_loss,
        "entropy": entropies.sum(),
        "kl": kl,
        "ratio": by_run(ratio).mean(),
    }

    if settings.critic and values is not None:
        parts |= value_losses(batch, values, settings)
        loss = loss + settings.value_weight * parts["value_loss"]
    return {"loss": loss} | parts


def value_losses(batch: RolloutBatch, values: Tensor, settings: PPOSettings) -> dict[str, Tensor]:
    errors = (values - batch.targets) ** 2
    loss = unclipped = errors.mean()
    if settings.value_clip:  # RL-DAS's form
        reach = settings.value_clip
        near = values.clamp(batch.values - reach, batch.values + reach)
        errors = torch.maximum(errors, (near - batch.targets) ** 2)
    if settings.value_loss_cap:  # RLlib's
        errors = errors.clamp(max=settings.value_loss_cap)
    if settings.value_clip or settings.value_loss_cap:
        loss = errors.mean()
    return {"value_loss_unclipped": unclipped, "value_loss": loss}


def kl_penalty_change(kl: float, target: float) -> float:
    """RLlib's factor on the penalty after an iteration."""
    if kl > 2 * target:
        return 1.5
    return 0.5 if kl < 0.5 * target else 1.0


def explained_variance(values: Floats, targets: Floats) -> float:
    return max(-1.0, float(1 - (targets - values).var() / (targets.var() + 1e-6)))
