from typing import Annotated
from urllib.parse import quote

import typer

from occuaudit.cli.commands import Commands, JsonOrText
from occuaudit.cli.options import RunningService, given
from occuaudit.cli.terminal import say, show_table

app = Commands(help="API keys, on a running service. These need an admin's key.")


@app.command()
def create(
    client: RunningService,
    scope: Annotated[str, typer.Option(help="read, run or admin.")],
    project: Annotated[str | None, typer.Option(help="Default: your own.")] = None,
    name: Annotated[str | None, typer.Option(help="Whom or what it is for.")] = None,
) -> JsonOrText:
    """Make a key, and print it."""
    issued = client.call("POST", "/keys", json=given(scope=scope, project=project, name=name))
    yield issued
    say(f"{issued['id']}: scope {issued['scope']} in {issued['project']}. It cannot be shown again.")
    print(issued["key"])


@app.command("list")
def list_keys(client: RunningService) -> JsonOrText:
    """List the keys, without their secrets."""
    found = list(client.items("/keys"))
    yield found
    rows = [[key[field] for field in ("id", "project", "scope", "name", "revoked_at")] for key in found]
    show_table(("Key", "Project", "Scope", "Name", "Revoked"), rows)


@app.command()
def revoke(client: RunningService, key_id: Annotated[str, typer.Argument(help="As `keys list` shows it.")]) -> None:
    """Stop a key from working."""
    client.request("DELETE", f"/keys/{quote(key_id, safe='')}")
