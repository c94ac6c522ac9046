"""`metaopt tune`."""

import itertools
from collections.abc import Sequence

import metaopt
from metaopt.agents.catalogue import AGENTS
from metaopt.agents.config import RunSettings, make_config
from metaopt.cli import options
from metaopt.cli.parser import Parser, pick
from metaopt.training.tuning.settings import STRATEGIES, SearchSettings, agent_of

SUMMARY = "train a population of agents, and tune their settings as they learn"


def _value_of(flag: str, words: Sequence[str]) -> str | None:
    """Which other flags there are depends on the agent, so it is found before they are read."""
    split = [
        part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    return next((value for key, value in itertools.pairwise(split) if key.lower() == flag), None)


def run(words: Sequence[str]) -> None:
    overview = Parser(
        "metaopt tune",
        f"{SUMMARY.capitalize()}. `metaopt tune pbt --help` lists the options.",
        usage=f"%(prog)s {{{','.join(STRATEGIES)}}} --out DIR [--agent NAME] [--env NAME] "
        "[--members N] [--steps N] [--seed N] [--space RANGES] [--config FILE] ...",
    )
    strategy = pick(overview, "tuning strategy", STRATEGIES, words)
    parser = Parser(
        f"metaopt tune {strategy}",
        "Steps are counted per member. Defaults in brackets are those of portfolio.",
        usage="%(prog)s --out DIR [options]",
    )
    options.add_out(parser)
    options.add_config(parser)
    options.add_progress(parser)
    parser.add_argument(
        "--agent", metavar="NAME", help=f"{', '.join(AGENTS)} or module:attribute [ppo]"
    )
    parser.add_argument(
        "--space",
        metavar="RANGES",
        help='what to tune, as "learning_rate=log:1e-4:1e-2 clip=linear:0.1:0.5 '
        'epochs=integer:2:10 shuffle=list:true,false"',
    )
    kind = agent_of(_value_of("--agent", words), _value_of("--config", words))
    defaults = make_config(kind.name, {}).table()
    parser.add_settings("the search", SearchSettings, vars(SearchSettings()))
    parser.add_settings("the run", RunSettings, defaults)
    parser.add_settings(f"the agent, {kind.name}", kind.settings, defaults)
    arguments = parser.read(words[1:])  # first, so that --help does not wait for torch
    folder = metaopt.tune(strategy, **arguments)
    print(f"The logs and plots are in {folder}, and the best member is in {folder / 'best'}")
