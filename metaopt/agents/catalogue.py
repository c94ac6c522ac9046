"""The agents by name. Listing them and their settings does not load torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from metaopt.agents.dqn import DQNSettings
from metaopt.agents.erl import ERLSettings
from metaopt.agents.ppo import PPOSettings, RecurrentPPOSettings
from metaopt.agents.q_learning import QLearningSettings
from metaopt.agents.recipes import RECIPES
from metaopt.agents.settings import AgentSettings
from metaopt.inputs.errors import InputError, choose
from metaopt.inputs.references import is_reference, reference_to, resolve

if TYPE_CHECKING:
    from metaopt.agents.agent import Agent


@dataclass(frozen=True)
class AgentKind:
    name: str  # a user's agent is called `module:attribute`
    settings: type[AgentSettings]
    reference: str  # to its class

    def load(self) -> "type[Agent]":
        return resolve(self.reference)


AgentLike = str | type

AGENTS = {
    kind.name: kind
    for kind in (
        AgentKind("ppo", PPOSettings, "metaopt.agents.ppo.agent:PPO"),
        AgentKind("dqn", DQNSettings, "metaopt.agents.dqn.agent:DQN"),
        AgentKind(
            "recurrent-ppo", RecurrentPPOSettings, "metaopt.agents.ppo.recurrent:RecurrentPPO"
        ),
        AgentKind("erl-re2", ERLSettings, "metaopt.agents.erl.agent:ERL"),
        AgentKind("q-learning", QLearningSettings, "metaopt.agents.q_learning.agent:QLearning"),
    )
}


def find_agent(given: AgentLike) -> AgentKind:
    """By its name or a recipe's, or a subclass of `Agent`, itself or as `module:attribute`."""
    if isinstance(given, str) and not is_reference(given):
        name = choose("agent", given, [*AGENTS, *RECIPES])
        return AGENTS[RECIPES[name].agent if name in RECIPES else name]
    from metaopt.agents.agent import Agent

    agent = resolve(given)
    if not (isinstance(agent, type) and issubclass(agent, Agent)):
        raise InputError(f"an agent must be a name or a subclass of metaopt's Agent, not {given!r}")
    name, settings = reference_to(given), agent.settings_type
    if agent.__abstractmethods__:
        raise InputError(f"the agent {name} lacks {', '.join(sorted(agent.__abstractmethods__))}")
    if not (isinstance(settings, type) and issubclass(settings, AgentSettings)):
        raise InputError(f"the settings_type of {name} must be a subclass of AgentSettings")
    built_in = (kind for kind in AGENTS.values() if kind.reference == name)
    return next(built_in, AgentKind(name, settings, name))
