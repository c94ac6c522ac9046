"""What several commands share, so that each option is spelt and explained alike."""

from metaopt.cli.parser import Parser


def command_parser(command: str, summary: str) -> Parser:
    """`summary` is its line in `metaopt --help`."""
    return Parser(f"metaopt {command}", f"{summary[0].upper()}{summary[1:]}.")


def add_out(parser: Parser) -> None:
    parser.add_argument("--out", metavar="DIR", required=True, help="a new or empty folder")


def add_config(parser: Parser) -> None:
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings; flags win")


def add_workers(parser: Parser, default: str = "the usable cores") -> None:
    parser.add_number("--workers", f"processes; results do not depend on it [{default}]")
    parser.add_argument(
        "--ray", metavar="ADDRESS", help="spread the work with Ray: local, or a cluster's address"
    )


def add_progress(parser: Parser) -> None:
    parser.add_argument(
        "--no-progress", dest="progress", action="store_false", help="show no progress bar"
    )
