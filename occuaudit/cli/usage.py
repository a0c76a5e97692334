from typing import Annotated

import typer

from occuaudit.cli.commands import JsonOrText
from occuaudit.cli.options import ConfiguredService
from occuaudit.cli.terminal import say, show_table


def usage(
    client: ConfiguredService,
    month: Annotated[str | None, typer.Option(metavar="YYYY-MM", help="In UTC. Default: this one.")] = None,
) -> JsonOrText:
    """Show what the project has spent in a month, by model. --json has it by day and by run too."""
    found = client.usage(month)
    yield found
    cap = found["monthly_budget_usd"]
    print(f"{found['month']}: ${found['cost_usd']:,.4f} spent{'' if cap is None else f' of a cap of ${cap:,.2f}'}.")
    if found["reserved_usd"]:
        print(f"Batches at the vendor reserve ${found['reserved_usd']:,.4f} more.")
    if found["exempt_usd"]:
        print(f"${found['exempt_usd']:,.4f} more went to own endpoints and local models, which no cap counts.")
    if found["by_model"]:
        rows = [
            (
                entry["model"],
                *(f"{entry[count]:,}" for count in ("calls", "input_tokens", "output_tokens")),
                "no price"
                if entry["unpriced_calls"] == entry["calls"] > 0
                else f"${entry['cost_usd'] + entry['exempt_usd']:,.4f}",
            )
            for entry in found["by_model"]
        ]
        show_table(("Model", "Calls", "Tokens in", "Tokens out", "Cost"), rows)
    if found["estimated_usd"]:
        say(f"${found['estimated_usd']:,.4f} is our estimate, for calls whose usage the vendor did not report.")
    for warning in found["warnings"]:
        say(f"Warning: {warning}")
    if paused := found.get("paused_runs"):
        say(f"Paused by the cap: {', '.join(paused)}")
