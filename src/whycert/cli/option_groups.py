"""Lets a command take a whole group of options as one parameter, which Typer cannot do."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, signature
from typing import Any

from whycert.cli.options import PANELS

Command = Callable[..., None]


def grouped(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Show Typer the fields of each dataclass parameter, as options of the command's own.

    A dataclass with a method `of` is made by that, from its parameters. The fields named in
    `without` keep their defaults. One that the command also declares is shared with it.
    """

    def decorate(command: Command) -> Command:
        declared = signature(command).parameters
        makers: dict[str, Any] = {
            name: getattr(parameter.annotation, "of", parameter.annotation)
            for name, parameter in declared.items()
            if is_dataclass(parameter.annotation)
        }
        parts = {name: signature(make).parameters for name, make in makers.items()}
        flat: dict[str, Parameter] = {}
        for name, parameter in declared.items():
            flat |= parts.get(name, {name: parameter})

        @wraps(command)
        def run(**given: Any) -> None:
            for name, make in makers.items():
                given[name] = make(**{key: given[key] for key in parts[name] if key in given})
            command(**{name: given[name] for name in declared})

        shown = [
            flat[name].replace(kind=Parameter.KEYWORD_ONLY) for name in flat if name not in without
        ]
        run.__signature__ = signature(command).replace(parameters=sorted(shown, key=_panel))  # type: ignore[attr-defined]
        return run

    return decorate


def _panel(parameter: Parameter) -> int:
    """Help shows its panels in the order of their first options."""
    return PANELS.index(parameter.annotation.__metadata__[0].rich_help_panel)
