import gc
import shutil
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from occuaudit.cli.options import DEFAULT_DATA_DIR, ServiceConfig, ServiceFolder, pairs
from occuaudit.cli.terminal import stop
from occuaudit.temporary import ANNOUNCEMENT


def serve(
    config: ServiceConfig = None,
    data_dir: ServiceFolder = DEFAULT_DATA_DIR,
    host: Annotated[str, typer.Option(help="Any address but loopback needs OCCUAUDIT_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 8000,
    dataset: Annotated[list[str] | None, typer.Option(metavar="NAME=PATH", help="Adds a folder or a table.")] = None,
    allow_host: Annotated[list[str] | None, typer.Option(metavar="HOST", help="Adds to allowed_hosts.")] = None,
    log_format: Annotated[
        Literal["json", "text"] | None, typer.Option(help="json or text. Default: text on a terminal.")
    ] = None,
    until_stdin_closes: Annotated[bool, typer.Option(hidden=True)] = False,
    remove_unused_data: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run the service."""
    # What is imported stays, so looking through it for garbage would only slow the start and the exit.
    gc.disable()
    from api.server import Server, api_key_from_environment
    from evaluation.core import logs
    from evaluation.core.config import DatasetConfig, load_config
    from evaluation.core.errors import ServiceError
    from storage.errors import StorageError
    from storage.holdings import holdings_of

    gc.freeze()
    # A plan is tens of thousands of small objects. At the default threshold, building one is mostly garbage collection.
    gc.set_threshold(20_000)
    gc.enable()
    logs.configure(as_json=log_format == "json" if log_format else not sys.stderr.isatty())
    try:
        loaded = load_config(config)
        loaded.datasets.update(
            {name: DatasetConfig(path=Path(path).resolve()) for name, path in pairs(dataset, "--dataset").items()}
        )
        loaded.allowed_hosts.extend(allow_host or ())
        server = Server(loaded, data_dir, host, port, api_key_from_environment(), unattended=not until_stdin_closes)
    except (ServiceError, StorageError) as error:
        stop(error)

    def stop_with_parent() -> None:
        sys.stdin.read()
        server.stop()

    if until_stdin_closes:
        threading.Thread(target=stop_with_parent, daemon=True).start()
    # The event loop gives up the interpreter at every socket call, and would wait 5 ms each time behind a report.
    sys.setswitchinterval(0.0005)
    # The command that started it may have been killed already.
    with suppress(BrokenPipeError):
        print(f"{ANNOUNCEMENT}{server.url}", flush=True)
    server.run()
    gc.freeze()
    if remove_unused_data:
        with holdings_of(data_dir) as held:
            if not held.is_worth_keeping:
                shutil.rmtree(data_dir)
