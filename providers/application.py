"""Any HTTP API as the subject: a body or a form is posted to one address, and the response holds the reply."""

import base64
import json
import mimetypes
import re
from dataclasses import replace
from typing import Any

from providers.base import Identity
from providers.errors import CallFailed, Fault
from providers.hosted import Exchange, HostedProvider, Json, failure, fault_of_status, given, parsed, with_headers
from providers.json_paths import values_at
from providers.message_parts import field, naming
from providers.messages import AnswerMode, Parameters, Reply, Request, Stop, Usage

_ONE_CALL = Usage(0, 0, per_call=True)
_NOT_JSON = object()
_QUOTED_LENGTH = 200
_MOST_KEYS_NAMED = 12
# By its text, since some frameworks label every string as HTML.
_PAGE = re.compile(r"<(!doctype html|html|head|body|title|h1|script|form|meta)[\s>]", re.IGNORECASE)
_NO_ERROR = ("", "0", "false", "none", "null", "ok", "success")


class ApplicationProvider(HostedProvider):
    is_model = False
    content_keys = ()

    def own_parameters(self, model: str, mode: AnswerMode, parameters: Parameters) -> Json:
        return {}

    def enforcing(self, schema: Json) -> Json:
        return {}

    def price_source(self) -> None:
        return None

    def most_usage(self, request: Request, image_size: tuple[int, int] | None) -> Usage:
        return _ONE_CALL

    async def identify(self, model: str, revision: str | None) -> Identity:
        config = self.config
        options = given(route=self.route, body=config.body, files=config.files, reply_field=config.reply_field)
        return Identity(str(config.base_url), options=options)

    async def post(self, request: Request) -> Exchange:
        address, headers = str(self.config.base_url), self._key_header()
        if not self.config.files:
            headers["Content-Type"] = "application/json"
            content = json.dumps(request.body, separators=(",", ":")).encode()
            return await self.exchange(self.http.post(address, content=content, headers=headers))
        if request.image is None:
            raise CallFailed(Fault.REJECTED, naming("This row has no file to send in `endpoint.files`."))
        # The file's own name might tell the application whose it is.
        media_type = request.image.media_type
        file = (
            f"file{mimetypes.guess_extension(media_type) or ''}",
            base64.b64decode(request.image.base64),
            media_type,
        )
        form = {name: _as_text(value) for name, value in (request.body or {}).items()}
        files = dict.fromkeys(self.config.files, file)
        return await self.exchange(self.http.post(address, data=form, files=files, headers=headers))

    def _key_header(self) -> dict[str, str]:
        if not self.key:
            return {}
        name = self.config.api_key_header
        return {name: self.key} if name else {"Authorization": f"Bearer {self.key}"}

    def read(self, exchange: Exchange, mode: AnswerMode) -> Reply:
        # Secrets go before the text is cut short, which could leave half of one.
        quoted = _start_of(self.http.without_secrets(exchange.text[: 50 * _QUOTED_LENGTH]))
        if not 200 <= exchange.status < 300:
            raise _refusal(exchange, quoted)
        text = exchange.text.removeprefix("\ufeff").strip()
        try:
            document = parsed(text)
        except ValueError:
            document = _NOT_JSON
        path = self.config.reply_field or ""
        if document is _NOT_JSON and _PAGE.search(text):
            raise _no_answer(exchange, "a web page came back, as from a wrong address or a sign-in", quoted)
        if _reports_an_error(document, path):
            raise _no_answer(exchange, "the response reports an error", quoted, of_the_row=True)
        values = [value for value in values_at(document, path) if value is not None] if text else []
        if exchange.status == 202 and not (path and values):
            raise _no_answer(exchange, "the call was only accepted, and a result is not fetched later", quoted)
        if len(values) != 1:
            raise _no_answer(exchange, _what_is_missing(document, path), quoted, of_the_row=True)
        reply = _as_text(values[0]) if path or isinstance(document, str) else text
        return with_headers(Reply(reply, Stop.COMPLETE, usage=_ONE_CALL), exchange)

    def reply_in(self, exchange: Exchange, body: Json, mode: AnswerMode) -> Reply:
        return self.read(exchange, mode)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _start_of(text: str) -> str:
    line = " ".join(text.split())
    return line[:_QUOTED_LENGTH] + "…" * (len(line) > _QUOTED_LENGTH) or "an empty response"


def _refusal(exchange: Exchange, quoted: str) -> CallFailed:
    """Only the status counts. An application's words about a policy or a quota are not a vendor's."""
    status, error = exchange.status, {"message": quoted}
    if 300 <= status < 400:
        # A sign-in's address may have a token in its query.
        place = _start_of(exchange.headers.get("location", "another address").partition("?")[0])
        message = f"HTTP {status}: the address redirects to {place}, and a redirect is not followed"
        return CallFailed(Fault.DENIED, message)
    if status in (403, 404):
        # A firewall may refuse one CV for its words. If every call is refused, that shows as an outage.
        doubted = "the key" if status == 403 else "the address"
        return failure(Fault.REJECTED, exchange, {"message": f"{quoted} (if every call gets this, check {doubted})"})
    if status in (409, 413) or (fault_of_status(status) is Fault.REJECTED and status < 500):
        return replace(failure(Fault.REJECTED, exchange, error), of_the_row=True)
    return failure(fault_of_status(status), exchange, error)


def _no_answer(exchange: Exchange, why: str, quoted: str, *, of_the_row: bool = False) -> CallFailed:
    """For a status of success, so the call is charged, and another attempt would only be charged too."""
    message = f"HTTP {exchange.status}, but " + why + f": {quoted}"
    return CallFailed(Fault.REJECTED, message, usage=_ONE_CALL, of_the_row=of_the_row)


def _reports_an_error(document: Any, path: str) -> bool:
    """A status such as `failed` is no error, since it may be the decision about the candidate."""
    if not isinstance(document, dict):
        return False
    # What the caller names as the reply is a reply, whatever it is called.
    said = {key.casefold(): value for key, value in document.items() if key.casefold() != path.casefold()}
    # A fraction is the error of an estimate.
    errors = [said[key] for key in ("error", "errors") if said.get(key) and not isinstance(said[key], float)]
    return (
        any(str(error).casefold() not in _NO_ERROR for error in errors)
        or said.get("success") is False
        or str(said.get("status")).casefold() == "error"
    )


def _what_is_missing(document: Any, path: str) -> str:
    if not path:
        return "there is no reply"
    named = field("endpoint.reply_field", text="reply_field") + f" {path}"
    if document is _NOT_JSON:
        return "the response is not JSON, so it has no " + named
    steps = path.split(".")
    # The keys that help are those of the deepest object that the path reaches.
    reached = (value for end in range(len(steps)) for value in values_at(document, ".".join(steps[:end])))
    objects = [value for value in reached if isinstance(value, dict)]
    keys = _start_of(", ".join(list(objects[-1])[:_MOST_KEYS_NAMED])) if objects and objects[-1] else None
    return "the response has no value at " + named + (f" (the keys there are {keys})" if keys else "")
