"""HEAD, for every route that has GET. Monitors and link checkers send it."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send


async def head_as_get(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    if scope["method"] != "HEAD":
        return await app(scope, receive, send)

    async def headers_only(message: Message) -> None:
        # The answer ends here, or a stream of events would keep the connection busy.
        if message["type"] == "http.response.start":
            await send(message)
            await send({"type": "http.response.body"})

    return await app({**scope, "method": "GET"}, receive, headers_only)
