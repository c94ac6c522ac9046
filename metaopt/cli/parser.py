"""An argument parser whose every complaint is one line, with the nearest valid name."""

import argparse
import dataclasses
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from metaopt.errors import InputError, choose, fold, whole_number
from metaopt.settings import Settings


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, **keywords: Any) -> None:
        super().__init__(
            prog,
            description=description,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,  # defaults belong to the functions being called
            **keywords,
        )
        self._negative_number_matcher = re.compile(r"-\.?[0-9]")  # argparse's own misses -1e-3

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        return super().parse_known_args([*map(self._spelt, args)], namespace)

    def add_number(self, flag: str, help: str, required: bool = False) -> None:
        self.add_argument(flag, metavar="N", help=help, required=required, action=_WholeNumber)

    def add_settings(self, title: str, kind: type[Settings], defaults: Mapping[str, Any]) -> None:
        """A flag for each field. Its text goes to the dataclass, which converts and checks it."""
        group = self.add_argument_group(title)
        for field in dataclasses.fields(kind):
            default = defaults.get(field.name)
            shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
            text = field.metadata["help"] + ("" if default is None else f" [{shown}]")
            keywords: dict[str, Any] = {"nargs": "?", "const": True} if field.type is bool else {}
            metavar = "|".join(field.metadata["choices"]) or ("true|false" if keywords else "X")
            group.add_argument(f"--{fold(field.name)}", metavar=metavar, help=text, **keywords)

    def read(self, words: Sequence[str]) -> dict[str, Any]:
        """The arguments given, by their Python names."""
        seen = set()
        for word in words:
            if word.startswith("--"):
                flag = choose("option", word.partition("=")[0], self._option_string_actions)
                if flag in seen:
                    raise InputError(f"{flag} is given twice")
                seen.add(flag)
        return vars(self.parse_intermixed_args([*map(self._spelt, words)]))

    def _spelt(self, word: str) -> str:
        """A flag as it was declared; any other word as it is."""
        flag, equals, value = word.partition("=")
        flags = {fold(each): each for each in self._option_string_actions}
        return flags.get(fold(flag), flag) + equals + value if flag.startswith("-") else word


class _WholeNumber(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, text: Any, flag: str | None = None) -> None:
        number = whole_number(self.dest, text, low=-math.inf)
        setattr(namespace, self.dest, number)


def pick(parser: Parser, kind: str, names: Iterable[str], words: Sequence[str]) -> str:
    """The first word, as one of `names`; or the parser's help, if that is what it asks for."""
    if words and fold(words[0]) in ("-h", "--help"):
        parser.print_help()
        parser.exit()
    if not words or words[0].startswith("-"):
        parser.error(f"name the {kind} first: {', '.join(names)}")
    return choose(kind, words[0], names)
