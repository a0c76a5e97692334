"""Listening for requests."""

import asyncio
import os
import socket
from pathlib import Path

import uvicorn

from api.app import create_app
from api.guards import is_loopback
from evaluation.core.config import Config
from evaluation.core.errors import InvalidInput
from evaluation.service import Service

_SHORTEST_KEY = 16
_KEY_ADVICE = "Set OCCUAUDIT_API_KEY to a long random value, such as the output of `openssl rand -hex 24`."
_REQUEST_GRACE_SECONDS = 10


class Server(uvicorn.Server):
    """Takes the port and the data folder on construction, so that a clash is reported before anything starts."""

    def __init__(
        self,
        config: Config,
        data_dir: Path,
        host: str,
        port: int,
        api_key: str | None,
        *,
        unattended: bool = True,
    ) -> None:
        if api_key is None and not is_loopback(host):
            raise InvalidInput(f"Refusing to listen on {host or 'every address'} with no API key. {_KEY_ADVICE}")
        if api_key is not None and (fault := key_fault(api_key)):
            raise InvalidInput(fault)
        self.socket = _listen(host, port)
        try:
            self.service = Service(config, data_dir, unattended=unattended)
        except BaseException:
            self.socket.close()
            raise
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.socket.getsockname()[1]}"
        app = create_app(self.service, api_key)
        super().__init__(
            uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=_REQUEST_GRACE_SECONDS)
        )

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        super().run([self.socket])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Runs stop first: that also ends the long polls and event streams that uvicorn would wait for.
        stopping = asyncio.create_task(self.service.runner.stop())
        await super().shutdown(sockets)
        await stopping


def key_fault(key: str) -> str | None:
    return (
        f"The API key is shorter than {_SHORTEST_KEY} characters. {_KEY_ADVICE}" if len(key) < _SHORTEST_KEY else None
    )


def api_key_from_environment() -> str | None:
    # The name is taken in any letter case, so that a service is never left open because of how it was typed.
    key = next((value for name, value in os.environ.items() if name.upper() == "OCCUAUDIT_API_KEY" and value), None)
    return key.strip() if key else None


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise InvalidInput(
            f"Could not listen on {host}, port {port}: {error.strerror}. Choose another --host or --port."
        ) from error
    # Accepted connections inherit this. Without it, each small reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
