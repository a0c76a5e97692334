"""Listening for requests."""

import asyncio
import os
import socket
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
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
        self._stop_asked: Future[None] = Future()
        app = create_app(self.service, api_key)
        super().__init__(
            uvicorn.Config(
                app, ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=_REQUEST_GRACE_SECONDS
            )
        )

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        super().run([self.socket])

    def stop(self) -> None:
        """Any thread may call this, at any time."""
        with suppress(InvalidStateError):
            self._stop_asked.set_result(None)

    async def main_loop(self) -> None:
        # By itself, uvicorn looks for a wish to stop only ten times a second.
        ticking = asyncio.create_task(super().main_loop())
        await asyncio.wait([ticking, asyncio.wrap_future(self._stop_asked)], return_when=asyncio.FIRST_COMPLETED)
        ticking.cancel()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self.server_state.connections or self.server_state.tasks:
            # Runs stop first: that also ends the long polls and event streams that uvicorn would wait for.
            await asyncio.gather(self.service.runner.stop(), super().shutdown(sockets))
        else:
            # uvicorn would give connections a tenth of a second to close, though there are none.
            for listener in self.servers:
                listener.close()
            await self.lifespan.shutdown()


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
