"""What every command shares: its options and help, how it ends, and finding the service's code if it needs that.

A command is a Typer function, with two additions. This one has --server, --data-dir and --json:

    def list_runs(client: ServiceOrFolder) -> JsonOrText:  # `MadeBy` makes the client from the first two.
        found = list(client.items("/runs"))
        yield found  # With --json, this is printed and the command ends here.
        show_table(...)
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import wraps
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperArgument, TyperCommand, TyperOption

from occuaudit import installation
from occuaudit.cli.terminal import explained, show_json

# The groups of options in --help.
MODEL, QUESTIONS, ANSWERS, COST, GATES, OUTPUT = "The model", "What to ask", "How it answers", "Cost", "Gates", "Output"
JUDGING, WHERE, _UNGROUPED = "A judge and a reader", "Service", "Options"

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.", rich_help_panel=OUTPUT)]
# A command of this type has --json. It yields what that prints, and goes on to print its text only without it.
JsonOrText = Iterator[object]


class MadeBy:
    """In a parameter's annotation, this gives the command the options that `make` has, or only the named ones.

    The parameter gets what `make` returns. A context manager is entered before the command's first line, so a command
    that checks its own options does so and then calls `connected` itself: no service starts for a usage error.
    """

    def __init__(self, make: Callable[..., object], *names: str) -> None:
        self.make = make
        self.options = [each for each in inspect.signature(make).parameters.values() if each.name in names or not names]


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [parameter for parameter in self.params if isinstance(parameter, TyperArgument)]
        return ["[OPTIONS]", *(_name(each) if each.required else f"[{_name(each)}]" for each in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """In groups. A value goes by its option's name, where Typer would give its Python type."""
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument):
                groups.setdefault("Arguments", []).append((_name(parameter), parameter.help or ""))
            elif isinstance(parameter, TyperOption) and (record := parameter.get_help_record(ctx)):
                value = "" if parameter.is_flag else parameter.metavar or parameter.opts[0].split("-")[-1].upper()
                names = f"{', '.join(parameter.opts)} {value}".rstrip()
                groups.setdefault(parameter.rich_help_panel or _UNGROUPED, []).append((names, record[1]))
        for heading, lines in sorted(groups.items(), key=lambda group: group[0] == WHERE):
            with formatter.section(heading):
                formatter.write_dl(lines)


class ServiceCommand(Command):
    """One that imports the service, which occuaudit-client lacks."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.hidden = not installation.has_service()

    def invoke(self, ctx: Any) -> Any:
        with explained():
            installation.require_service()
        installation.prefer_own_packages()
        return super().invoke(ctx)


class Commands(typer.Typer):
    def __init__(self, **options: Any) -> None:
        super().__init__(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False, **options)

    def command(self, name: str | None = None, **options: Any) -> Callable[[Any], Any]:
        register = super().command(name, **{"cls": Command, **options})
        return lambda command: register(_with_all_options(command))


def _with_all_options(command: Callable[..., Any]) -> Callable[..., None]:
    """Wrap the command in a function that has a parameter for each option, as Typer needs."""
    options: list[inspect.Parameter] = []
    makers: dict[str, MadeBy] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        match get_args(parameter.annotation):
            case (_, MadeBy() as maker):
                makers[name] = maker
                options += maker.options
            case _:
                options.append(parameter)
    if has_json := inspect.isgeneratorfunction(command):
        options.append(inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=AsJson))

    @wraps(command)
    def run(**arguments: Any) -> None:
        as_json = has_json and arguments.pop("as_json")
        with explained(), ExitStack() as entered:
            for name, maker in makers.items():
                made = maker.make(**{option.name: arguments.pop(option.name) for option in maker.options})
                arguments[name] = entered.enter_context(made) if isinstance(made, AbstractContextManager) else made
            steps = command(**arguments)
            if as_json:
                show_json(next(steps))
            elif has_json:
                list(steps)  # This takes it past its `yield`, to the end.

    vars(run)["__signature__"] = inspect.Signature([option.replace(kind=option.KEYWORD_ONLY) for option in options])
    run.__annotations__ = {option.name: option.annotation for option in options}
    return run


def _name(argument: TyperArgument) -> str:
    return argument.metavar or str(argument.name).upper()
