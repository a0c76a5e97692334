"""What every command shares: its help, and finding the service's code if it needs that."""

from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperOption

from occuaudit import installation
from occuaudit.cli.terminal import explained

_UNGROUPED = "Options"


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
        for heading, lines in groups.items():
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
        return super().command(name, **{"cls": Command, **options})


def _name(argument: TyperArgument) -> str:
    return argument.metavar or str(argument.name).upper()
