"""HEAD, for every route that has GET. Monitors and link checkers send it."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send


class HeadAsGet:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "HEAD":
            return await self._app(scope, receive, send)

        async def headers_only(message: Message) -> None:
            # The answer ends here, or a stream of events would keep the connection busy.
            if message["type"] == "http.response.start":
                await send(message)
                await send({"type": "http.response.body"})

        return await self._app({**scope, "method": "GET"}, receive, headers_only)
