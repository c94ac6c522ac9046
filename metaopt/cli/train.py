"""`metaopt train`."""

from collections.abc import Sequence

import metaopt
from metaopt.agents.catalogue import AGENTS, find_agent
from metaopt.agents.config import RunSettings, make_config
from metaopt.cli import options
from metaopt.cli.parser import Parser, pick
from metaopt.inputs.references import is_reference

SUMMARY = "train an agent"


def run(words: Sequence[str]) -> None:
    agents = f"{{{','.join(AGENTS)},module:attribute}}"
    overview = Parser(
        "metaopt train",
        "Train an agent. `metaopt train ppo --help` lists an agent's options.",
        usage=f"%(prog)s {agents} --out DIR [--env NAME] [--problems SET] [--steps N] [--seed N] "
        "[--workers N] [--device NAME] [--config FILE] ...",
    )
    agent = words[0] if words and is_reference(words[0]) else pick(overview, "agent", AGENTS, words)
    defaults = make_config(agent, {}).table()
    parser = Parser(
        f"metaopt train {agent}",
        f"Train an agent. Defaults in brackets are those of the {defaults['env']} environment.",
        usage="%(prog)s --out DIR [options]",
    )
    options.add_out(parser)
    options.add_config(parser)
    options.add_progress(parser)
    parser.add_settings("the run", RunSettings, defaults)
    parser.add_settings("the agent", find_agent(agent).settings, defaults)
    arguments = parser.read(words[1:])
    folder = metaopt.train(agent, **arguments)
    print(f"The checkpoints and logs are in {folder}")
