"""The commands. Each declares its flags, calls one public function, and prints what came of it.

Modules that load Numba or torch are imported only after the flags are read, so that `--help` and
a mistyped flag are answered at once.
"""

import dataclasses
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import metaopt
from metaopt.agents.catalogue import AGENTS, find_agent
from metaopt.agents.config import RunSettings, make_config
from metaopt.agents.recipes import RECIPES
from metaopt.cli.parser import Parser, pick, value_of
from metaopt.envs.registry import ACTION_OPTIONS, ENVIRONMENTS
from metaopt.files.folders import REPORT_FILE, SUMMARY_FILE
from metaopt.files.journal import is_unfinished
from metaopt.inputs.errors import choose
from metaopt.inputs.references import is_reference
from metaopt.inputs.text_files import given_path, read_text
from metaopt.training.tuning import STRATEGIES, TuningSettings, agent_of

Words = Sequence[str]


def train(overview: Parser, words: Words) -> None:
    names = [*AGENTS, *RECIPES]
    overview.usage = (
        f"%(prog)s {{{','.join(names)},module:attribute}} --out DIR [--env NAME] [--problems SET] "
        "[--steps N] [--seed N] [--workers N] [--device NAME] [--config FILE] ..."
    )
    overview.epilog = "`metaopt train ppo --help` lists an agent's options."
    agent = words[0] if words and is_reference(words[0]) else pick(overview, "agent", names, words)
    parser = _training_parser(f"train {agent}", "Train an agent.")
    _add_training_settings(parser, agent, words)
    arguments = parser.read(words[1:])
    print(f"The checkpoints and logs are in {metaopt.train(agent, **arguments)}")


def tune(overview: Parser, words: Words) -> None:
    overview.usage = (
        f"%(prog)s {{{','.join(STRATEGIES)}}} --out DIR [--agent NAME] [--env NAME] [--members N] "
        "[--steps N] [--seed N] [--space RANGES] [--config FILE] ..."
    )
    overview.epilog = "`metaopt tune pbt --help` lists the options."
    strategy = pick(overview, "tuning strategy", STRATEGIES, words)
    parser = _training_parser(f"tune {strategy}", "Steps are counted per member.")
    parser.add_argument(
        "--agent", metavar="NAME", help=f"{', '.join(AGENTS)} or module:attribute [ppo]"
    )
    parser.add_argument(
        "--space",
        metavar="RANGES",
        help='what to tune, as "learning_rate=log:1e-4:1e-2 clip=linear:0.1:0.5 '
        'epochs=integer:2:10 shuffle=list:true,false"',
    )
    parser.add_settings("the tuning", TuningSettings, vars(TuningSettings()))
    agent = value_of("--agent", words) or agent_of(None, value_of("--config", words)).name
    _add_training_settings(parser, agent, words)
    arguments = parser.read(words[1:])
    folder = metaopt.tune(strategy, **arguments)
    print(f"The logs and plots are in {folder}, and the best member is in {folder / 'best'}")


def compare(parser: Parser, words: Words) -> None:
    _add_comparison(parser)
    parser.add_argument(
        "--no-controls",
        dest="controls",
        action="store_false",
        help="leave out each agent's random actions, constant actions and blind schedule",
    )
    arguments = parser.read(words)
    _print_report(metaopt.summary(metaopt.compare(**arguments)), arguments["out"])


def configure(parser: Parser, words: Words) -> None:
    parser.add_argument(
        "method", metavar="METHOD", help="a baseline; parameters given as in de:cr=0.9 stay fixed"
    )
    _add_problems(parser, required=True)
    parser.add_number("--trials", "parameter settings to try [300]")
    parser.add_argument(
        "--space", metavar="RANGES", help='what to tune, as "f=linear:0.1:1 population=log:10:200"'
    )
    parser.add_number("--seed", "of the search [0]")
    _add_machine(parser)
    print(metaopt.configure(**parser.read(words)))


def experiment(parser: Parser, words: Words) -> None:
    parser.add_argument("file", metavar="FILE", help="the experiment, as TOML")
    parser.add_argument(
        "--out", metavar="DIR", required=True, help="a new or empty folder, or an experiment's"
    )
    _add_workers(parser, "the usable cores")
    _add_progress(parser)
    _print_folder(metaopt.experiment(**parser.read(words)))


def headroom(parser: Parser, words: Words) -> None:
    parser.add_argument("env", metavar="ENV", help=", ".join(ENVIRONMENTS))
    _add_runs(parser, required=False)
    for field in dataclasses.fields(RunSettings):
        if field.name in (*ACTION_OPTIONS, "actions"):
            parser.add_argument(
                f"--{field.name.replace('_', '-')}", metavar="X", help=field.metadata["help"]
            )
    print(metaopt.headroom(**parser.read(words)))


def resume(parser: Parser, words: Words) -> None:
    parser.add_argument("folder", metavar="DIR", help="the folder that was its --out")
    parser.add_number("--steps", "a new total for a train or a tune, even a finished one")
    _add_workers(parser, "as before")
    _add_progress(parser)
    arguments = parser.read(words)
    had_work = is_unfinished(given_path("folder", arguments["folder"])) or "steps" in arguments
    folder = metaopt.resume(**arguments)
    if had_work and (folder / REPORT_FILE).is_file():
        _print_folder(folder)
    else:
        print(f"The run in {folder} {'is finished' if had_work else 'had finished already'}")


def report(parser: Parser, words: Words) -> None:
    _add_results(parser)
    _add_out(parser)
    arguments = parser.read(words)
    _print_report(metaopt.summary(metaopt.report(**arguments)), arguments["out"])


def export(parser: Parser, words: Words) -> None:
    parser.add_argument("tool", metavar="{coco,iohprofiler}", help="whose format to write")
    _add_results(parser)
    _add_out(parser)
    print(f"The data folders are in {metaopt.export(**parser.read(words))}")


def league(parser: Parser, words: Words) -> None:
    _add_comparison(parser)
    arguments = parser.read(words)
    from metaopt.reports.table_formats import as_text
    from metaopt.reports.tables import rating_table
    from metaopt.results.elo import league_notes

    print(as_text(rating_table(metaopt.league(**arguments))))
    for note in league_notes(given_path("out", arguments["out"])):
        print(f"\nNote: {note}")
    print(f"\nThe ratings and their plots are in {arguments['out']}")


def compare_operators(parser: Parser, words: Words) -> None:
    parser.add_argument("path", metavar="PATH", help="a training folder or a checkpoint file")
    _add_out(parser)
    parser.add_number("--episodes", "of each parent and child [10]")
    parser.add_number("--seed", "of the episodes and the operators [0]")
    _add_progress(parser)
    arguments = parser.read(words)
    print(f"The returns and the visited states are in {metaopt.compare_operators(**arguments)}")


def check(parser: Parser, words: Words) -> None:
    parser.add_argument("part", metavar="PART", help="MODULE:ATTRIBUTE, or a built-in name")
    parser.add_argument("--env", metavar="NAME", help="for features or an agent [portfolio]")
    parser.add_argument("--actions", metavar="MODULE:ATTRIBUTE", help="your own, to go with them")
    parser.add_argument("--features", metavar="MODULE:ATTRIBUTE", help="for an agent or actions")
    parser.add_argument("--reward", metavar="NAME", help="for an agent; or MODULE:ATTRIBUTE")
    arguments = parser.read(words)
    from metaopt.checking.check import find_part, role_of

    metaopt.check(**arguments)
    print(f"{arguments['part']} passes as {role_of(find_part(arguments['part']))}")


def list_built_ins(parser: Parser, words: Words) -> None:
    parser.add_argument("method", nargs="?", metavar="METHOD", help="explain its parameters")
    method = parser.read(words).get("method")
    # In one piece, so that a reader such as `head` cannot close the pipe halfway.
    sys.stdout.write("".join(f"{line}\n" for line in (_explain(method) if method else _listing())))


def _listing() -> Iterator[str]:
    from metaopt.envs.portfolio.environment import MEMBERS
    from metaopt.envs.rewards import PUBLISHED, REWARDS
    from metaopt.objectives.suites import SUITES
    from metaopt.optimizers.catalogue import OPTIMIZERS, describe_params, optimizer_class
    from metaopt.solvers.shipped import PUBLISHED_AGENTS

    names: dict[str, Iterable[str]] = {
        "methods": metaopt.methods(),
        "published agents, trained": PUBLISHED_AGENTS,
        "agents": AGENTS,
        "recipes": RECIPES,
        "environments": ENVIRONMENTS,
        "rewards": [*REWARDS, PUBLISHED],
        "suites": SUITES,
        "further portfolio members": MEMBERS,
    }
    yield from (f"{kind}: {' '.join(listed)}" for kind, listed in names.items())
    yield "\nThe methods' parameters, with their defaults. Set them as in de:f=0.7,cr=0.3."
    yield "auto stands for a published rule. `metaopt list METHOD` explains each parameter."
    width = max(map(len, OPTIMIZERS)) + 4
    for name in OPTIMIZERS:
        defaults = describe_params(optimizer_class(name).Params) or "none"
        lines = textwrap.wrap(defaults, 100 - width, break_on_hyphens=False)
        yield f"  {name}".ljust(width) + f"\n{' ' * width}".join(lines)


def _explain(method: str) -> Iterator[str]:
    from metaopt.optimizers.catalogue import OPTIMIZERS, optimizer_class, spell_value

    name = choose("method", method, metaopt.methods())
    parameters = dataclasses.fields(optimizer_class(name).Params) if name in OPTIMIZERS else ()
    yield f"{name}'s parameters and defaults:" if parameters else f"{name} has no parameters"
    for field in parameters:
        rules = field.metadata
        allowed = ", ".join(rules["choices"]) or f"{rules['low']:g} to {rules['high']:g}"
        yield f"  {field.name}={spell_value(field.default)}\n      {rules['help']} ({allowed})"


# Each with its line in `metaopt --help`.
COMMANDS: dict[str, tuple[Callable[[Parser, Words], None], str]] = {
    "train": (train, "train an agent"),
    "tune": (tune, "train a population of agents, and tune their settings as they learn"),
    "headroom": (headroom, "measure whether an environment has anything to learn"),
    "compare": (compare, "run agents and baselines on the same problems, and write a report"),
    "configure": (configure, "tune a baseline's parameters on training instances"),
    "experiment": (experiment, "train a grid of variants, test them, and write one report"),
    "resume": (resume, "finish an interrupted job, or train for longer"),
    "report": (report, "merge stored results and write their report, without running anything"),
    "export": (export, "write stored results in COCO's or IOHprofiler's format"),
    "league": (league, "give checkpoints and baselines Elo ratings from duels"),
    "compare-operators": (
        compare_operators,
        "try each crossover and mutation on the population of an erl-re2 training",
    ),
    "check": (check, "try out your own optimizer, member, action set, features, reward or agent"),
    "list": (list_built_ins, "list what is built in, and each method's parameters"),
}


def _training_parser(command: str, description: str) -> Parser:
    parser = Parser(f"metaopt {command}", description, usage="%(prog)s --out DIR [options]")
    _add_out(parser)
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings; flags win")
    _add_progress(parser)
    return parser


def _add_training_settings(parser: Parser, name: str, words: Words) -> None:
    env = value_of("--env", words)
    chosen = {"env": env, "env_version": env and value_of("--env-version", words)}
    agent, defaults = find_agent(name), make_config(name, chosen).table()
    parser.description = (
        f"{parser.description} Defaults in brackets are those of the {defaults['env']} "
        "environment; add --env to see another's."
    )
    parser.add_settings("the run", RunSettings, defaults)
    parser.add_settings(f"the agent, {agent.name}", agent.settings, defaults)


def _add_comparison(parser: Parser) -> None:
    parser.add_argument(
        "methods",
        nargs="+",
        metavar="METHOD",
        help="a name, with any parameters as in de:f=0.7,cr=0.3; a training folder, a checkpoint "
        "or module:attribute",
    )
    _add_out(parser)
    _add_runs(parser, required=True)


def _add_runs(parser: Parser, required: bool) -> None:
    _add_problems(parser, required)
    parser.add_number("--runs", "runs per problem [3]")
    parser.add_number("--seed", "the first run's seed [0]")
    _add_machine(parser)


def _add_problems(parser: Parser, required: bool) -> None:
    parser.add_argument(
        "--problems",
        metavar="SET",
        required=required,
        help="SUITE[:fLIST][:iLIST][:dLIST], a TOML file or module:attribute; join with ' + '",
    )
    parser.add_number("--budget", "evaluations per run", required=required)


def _add_machine(parser: Parser) -> None:
    _add_workers(parser, "the usable cores")
    parser.add_argument("--cec-data", metavar="FOLDER", help="official CEC files, for instance 0")
    _add_progress(parser)


def _add_results(parser: Parser) -> None:
    parser.add_argument(
        "results",
        nargs="+",
        metavar="RESULTS",
        help="a folder written by compare, a runs.csv, or COCO's or IOHprofiler's data",
    )


def _add_out(parser: Parser) -> None:
    parser.add_argument("--out", metavar="DIR", required=True, help="a new or empty folder")


def _add_workers(parser: Parser, default: str) -> None:
    parser.add_number("--workers", f"processes; results do not depend on it [{default}]")
    parser.add_argument(
        "--ray", metavar="ADDRESS", help="spread the work with Ray: local, or a cluster's address"
    )


def _add_progress(parser: Parser) -> None:
    parser.add_argument(
        "--no-progress", dest="progress", action="store_false", help="show no progress bar"
    )


def _print_folder(folder: Path) -> None:
    """Of a comparison, or of an experiment, which keeps its summary."""
    is_kept = (folder / SUMMARY_FILE).is_file()
    summary = read_text(folder / SUMMARY_FILE).rstrip() if is_kept else metaopt.summary(folder)
    _print_report(summary, folder)


def _print_report(summary: str, folder: str | Path) -> None:
    print(f"{summary}\n\nThe report is {Path(folder, REPORT_FILE)}")
