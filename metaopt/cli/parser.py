"""An argument parser whose every complaint is one line, with the nearest valid name."""

import argparse
import dataclasses
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from metaopt.inputs.errors import InputError, choose, fold, whole_number
from metaopt.inputs.settings import Settings

_NEGATIVE_NUMBER = re.compile(r"-\.?[0-9]")


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, **keywords: Any) -> None:
        self._takes_value: dict[str, bool] = {}  # by flag; first, since argparse adds --help
        super().__init__(
            prog,
            description=description,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,  # defaults belong to the functions being called
            **keywords,
        )

    def add_argument(self, *names: Any, **keywords: Any) -> argparse.Action:
        return self._noted(super().add_argument(*names, **keywords))

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        return super().parse_known_args(self._as_declared(args), namespace)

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
            flag = f"--{fold(field.name)}"
            self._noted(group.add_argument(flag, metavar=metavar, help=text, **keywords))

    def read(self, words: Sequence[str]) -> dict[str, Any]:
        """The arguments given, by their Python names."""
        seen = set()
        for word in words:
            if word.startswith("--"):
                flag = choose("option", word.partition("=")[0], self._takes_value)
                if flag in seen:
                    raise InputError(f"{flag} is given twice")
                seen.add(flag)
        return vars(self.parse_intermixed_args(self._as_declared(words)))

    def _noted(self, action: argparse.Action) -> argparse.Action:
        self._takes_value |= dict.fromkeys(action.option_strings, action.nargs != 0)
        return action

    def _as_declared(self, words: Sequence[str]) -> list[str]:
        """The words, with each flag spelt as it was declared."""
        flags = {fold(flag): flag for flag in self._takes_value}
        found: list[str] = []
        for word in words:
            flag, equals, value = word.partition("=")
            if found and self._takes_value.get(found[-1]) and _NEGATIVE_NUMBER.match(word):
                found[-1] += f"={word}"  # argparse would take -1e-3 for a flag
            elif flag.startswith("-"):
                found.append(flags.get(fold(flag), flag) + equals + value)
            else:
                found.append(word)
        return found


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


def value_of(flag: str, words: Sequence[str]) -> str | None:
    """One flag's value, ahead of parsing, where the other flags or their defaults depend on it."""
    parts = (part for word in words for part in word.split("=", int(word.startswith("--"))))
    pairs = itertools.pairwise(parts)
    return next((value for key, value in pairs if fold(key) == flag and value[:2] != "--"), None)
