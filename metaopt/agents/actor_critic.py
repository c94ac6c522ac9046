"""Gradient descent on an actor and its critics."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor, nn

from metaopt.agents.agent import Agent
from metaopt.agents.networks.layers import Critic
from metaopt.agents.settings import GradientSettings
from metaopt.inputs.settings import scheduled

EPOCH = 1024  # episodes; the unit of RL-DAS's decays


class ActorCritic(Agent):
    """What PPO and DQN have in common: a second network, and gradient descent on both."""

    settings: GradientSettings

    def _add_critic(self, critic: Critic) -> None:
        self.critic = critic.to(self.device)
        networks = {"actor": self.actor, "critic": self.critic}
        self.descent = GradientDescent(networks, self.settings.update_rule, adam_epsilon=1e-5)

    def _schedule_learning_rate(self) -> float:
        settings = self.settings
        rate = scheduled(settings.learning_rate, self.experience.steps)
        if isinstance(settings.learning_rate, float):
            rate *= 1 - self.progress * (1 - settings.final_learning_rate_share)
            rate *= settings.learning_rate_decay ** (self.experience.episodes // EPOCH)
        self.descent.set_learning_rate(rate)
        return rate

    def _descend(self, loss: Tensor) -> dict[str, Tensor]:
        settings = self.settings
        return self.descent.step(loss, settings.max_gradient_norm, settings.joint_gradient_norm)


class GradientDescent:
    """Steps the networks by `rule`, adam or rmsprop. Its state is the rule's running averages."""

    def __init__(
        self, networks: Mapping[str, nn.Module], rule: str = "adam", adam_epsilon: float = 1e-8
    ) -> None:
        self.weights = {name: flat_weights(network) for name, network in networks.items()}
        self._apart = [pair for each in networks.values() for pair in _set_lstms_apart(each)]
        self.optimizer: torch.optim.Optimizer
        if rule == "rmsprop":
            self.optimizer = torch.optim.RMSprop(self.weights.values())
        else:
            self.optimizer = torch.optim.Adam(self.weights.values(), eps=adam_epsilon, fused=True)

    def set_learning_rate(self, rate: float) -> None:
        self.optimizer.param_groups[0]["lr"] = rate

    def step(self, loss: Tensor, most_norm: float, joint: bool = False) -> dict[str, Tensor]:
        self.clear()
        loss.backward()
        return self.apply(most_norm, joint)

    def clear(self) -> None:
        for weights in self.weights.values():
            cast(Tensor, weights.grad).zero_()

    def apply(self, most_norm: float, joint: bool) -> dict[str, Tensor]:
        """Unless `joint`, each network is clipped alone, so that none drowns another."""
        gradients = [cast(Tensor, weights.grad) for weights in self.weights.values()]
        norms = [torch.linalg.vector_norm(gradient) for gradient in gradients]
        if most_norm:
            counted = [torch.hypot(*norms)] * 2 if joint else norms
            for gradient, norm in zip(gradients, counted, strict=True):
                gradient *= (most_norm / (norm + 1e-6)).clamp(max=1.0)
        for weight, place in self._apart:  # a state may have been loaded since the last step
            place.copy_(weight.data)
        self.optimizer.step()
        for weight, place in self._apart:
            weight.data.copy_(place)
        return {f"gradient_norm/{name}": n for name, n in zip(self.weights, norms, strict=True)}

    def state_dict(self) -> dict[str, Any]:
        return {"averages": self.optimizer.state_dict()["state"]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["averages"]})


def flat_weights(network: nn.Module) -> nn.Parameter:
    """One vector, of which the network's weights and their gradients become views.

    In networks this small, clipping and stepping cost by the tensor and not by the number.
    """
    parts = list(network.parameters())
    whole = nn.Parameter(nn.utils.parameters_to_vector(parts).detach())
    whole.grad, sizes = torch.zeros_like(whole), [part.numel() for part in parts]
    for part, data, grad in zip(
        parts, whole.data.split(sizes), whole.grad.split(sizes), strict=True
    ):
        part.data, part.grad = data.view_as(part), grad.view_as(part)
    return whole


def _set_lstms_apart(network: nn.Module) -> list[tuple[Tensor, Tensor]]:
    """cuDNN wants an LSTM in a block of its own. Gives each weight that left, and its old place."""
    places = [(weight, weight.data) for weight in network.parameters()]
    for lstm in (each for each in network.modules() if isinstance(each, nn.RNNBase)):
        lstm.flatten_parameters()
    return [(weight, place) for weight, place in places if not weight.is_set_to(place)]


@torch.no_grad()
def mean_of_each(records: list[dict[str, Tensor]]) -> dict[str, Any]:
    """Each key's mean, over the records that have it."""
    listed = defaultdict(list)
    for record in records:
        for key, value in record.items():
            listed[key].append(value)
    return {key: torch.stack(values).mean().item() for key, values in listed.items()}
