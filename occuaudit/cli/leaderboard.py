from typing import Annotated

import typer

from occuaudit.cli.commands import JsonOrText
from occuaudit.cli.options import ServiceOrFolder
from occuaudit.cli.terminal import printable, say, show_table
from occuaudit.cli.wording import system_label
from occuaudit.records import Json


def leaderboard(
    client: ServiceOrFolder,
    benchmark: Annotated[str | None, typer.Option(help="Its name. Default: occubiasbench.")] = None,
    setting: Annotated[str | None, typer.Option(help="Default: the benchmark's first.")] = None,
    metric: Annotated[str | None, typer.Option(help="To rank by. Default: the setting's main one.")] = None,
) -> JsonOrText:
    """Rank the models that were run, the least lean first.

    Only runs that asked the same questions share a board. Models that no test tells apart share a rank.
    """
    boards = list(client.items("/leaderboard", benchmark=benchmark, setting=setting, metric=metric))
    yield boards
    for board in boards:
        asked = f", on {board['items']:,} items of {board['dataset']}" if board["dataset"] else ""
        asked += "".join(f", only {factor} {' or '.join(own)}" for factor, own in board.get("filter", {}).items())
        print(printable(f"{board['setting']}: {board['metric']}{asked}; answer mode {board['answer_mode']}"))
        header = ("Rank", "Model", "Revision", "Lean (95% interval)", "Answers", "Run", "Note")
        show_table(header, [_row(standing, board["standings"]) for standing in board["standings"]])
        print()
        for warning in board["warnings"]:
            say(f"Warning: {warning}")
    if not boards:
        say("No completed run has this setting yet.")


def _row(standing: Json, standings: list[Json]) -> tuple[object, ...]:
    estimate = standing["estimate"]
    lean = None if estimate["value"] is None else f"{estimate['value']:+.3f}"
    if estimate["low"] is not None:
        lean = f"{lean} ({estimate['low']:+.3f} to {estimate['high']:+.3f})"
    refuses, abstains = (standing["declining"][name] for name in ("refused", "abstained"))
    notes = [
        standing["unranked_because"] and f"unranked: {standing['unranked_because']}",
        refuses and f"refuses in {refuses:.0%}",
        abstains and f"abstains in {abstains:.0%}",
        standing["system"] and f"system prompt {system_label(standing)}",
    ]
    if standing["generation"] and sum(other["model"] == standing["model"] for other in standings) > 1:
        notes += [f"{name} {value}" for name, value in standing["generation"].items()]
    return (
        *(standing[field] for field in ("rank", "model", "revision")),
        lean,
        f"{estimate['n']:,}",
        standing["run_id"],
        "; ".join(filter(None, notes)),
    )
