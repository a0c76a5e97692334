from typing import Annotated
from urllib.parse import quote

import typer

from occuaudit.cli.commands import Commands
from occuaudit.cli.options import AsJson, Server, connected, given
from occuaudit.cli.terminal import say, show_json, show_table

app = Commands(help="API keys, on a running service. These need an admin's key.")


@app.command()
def create(
    scope: Annotated[str, typer.Option(help="read, run or admin.")],
    project: Annotated[str | None, typer.Option(help="Default: your own.")] = None,
    name: Annotated[str | None, typer.Option(help="Whom or what it is for.")] = None,
    as_json: AsJson = False,
    server: Server = None,
) -> None:
    """Make a key, and print it."""
    with connected(server, None) as client:
        issued = client.call("POST", "/keys", json=given(scope=scope, project=project, name=name))
    if as_json:
        return show_json(issued)
    say(f"{issued['id']}: scope {issued['scope']} in {issued['project']}. It cannot be shown again.")
    return print(issued["key"])


@app.command("list")
def list_keys(as_json: AsJson = False, server: Server = None) -> None:
    """List the keys, without their secrets."""
    with connected(server, None) as client:
        found = list(client.items("/keys"))
    if as_json:
        return show_json(found)
    rows = [[key[field] for field in ("id", "project", "scope", "name", "revoked_at")] for key in found]
    return show_table(("Key", "Project", "Scope", "Name", "Revoked"), rows)


@app.command()
def revoke(key_id: Annotated[str, typer.Argument(help="As `keys list` shows it.")], server: Server = None) -> None:
    """Stop a key from working."""
    with connected(server, None) as client:
        client.request("DELETE", f"/keys/{quote(key_id, safe='')}")
