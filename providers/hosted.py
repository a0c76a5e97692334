"""What the providers behind an HTTP API share: the key, the body, and the reading of failures."""

import asyncio
import json
import os
import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import httpx2

from providers import headers, wordings
from providers.answer_forms import AnswerForm
from providers.base import Identity, Provider, Send
from providers.clouds.addresses import cloud_address
from providers.clouds.identities import sign_in_for
from providers.clouds.sign_in import SignInFailed
from providers.config import ProviderConfig
from providers.credentials import Credentials
from providers.errors import CallFailed, Fault, Unsupported
from providers.http import GuardedClient, Parts, ReplyTooLarge
from providers.inline_thinking import answer_of
from providers.message_parts import field, naming
from providers.messages import AnswerMode, Image, Parameters, Reply, Request, Stop, Usage
from providers.usage import tier_named

Json = dict[str, Any]

CONNECT_SECONDS = 10
TOP_LOGPROBS = 20
_GRACE_SECONDS = 0.5
_MESSAGE_LENGTH = 600
_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "x-amzn-requestid")
# Some servers and gateways stream unless they are told not to. No answer depends on it, so it is in no cache key.
NOT_STREAMED: Json = {"stream": False}


@dataclass(frozen=True)
class Exchange:
    """A vendor's HTTP response, whatever its status. Header names are in lower case."""

    status: int
    headers: Mapping[str, str]
    text: str

    @classmethod
    def of(cls, response: httpx2.Response) -> "Exchange":
        return cls(response.status_code, dict(response.headers.items()), response.text)


class HostedProvider(Provider):
    key_variables: ClassVar[tuple[str, ...]] = ()
    url_variable: ClassVar[str] = ""
    default_url: ClassVar[str] = ""
    # The keys of a request's body that hold the model and the question.
    content_keys: ClassVar[tuple[str, ...]]
    # The spellings of the key that holds a system prompt, where that is not one of the messages.
    system_keys: ClassVar[tuple[str, ...]] = ()
    # The id by which genai-prices knows the vendor.
    price_list: ClassVar[str]
    # The SDK's errors for a request that the vendor refused, and for one that had no answer.
    status_errors: ClassVar[tuple[type[Any], ...]] = ()
    network_errors: ClassVar[tuple[type[Exception], ...]] = (httpx2.HTTPError,)

    def __init__(self, name: str, config: ProviderConfig, credentials: Credentials | None = None) -> None:
        super().__init__(name, config, credentials)
        self._is_callers = credentials is not None
        self._key_variables: tuple[str, ...] = ()
        # A caller's endpoint never has the service's identity in a cloud.
        self._sign_in = None if self._is_callers else sign_in_for(config)
        if self._sign_in:
            credentials = Credentials()
        elif credentials is None:
            self._key_variables = (config.api_key_env,) if config.api_key_env else self.key_variables
            keys = (os.environ.get(variable, "").strip() for variable in self._key_variables)
            credentials = Credentials(next(filter(None, keys), ""))
        self.key = credentials.key
        # Given no key, an SDK would go looking for one in the environment or in a cloud. A sign-in replaces this.
        self.sent_key = self.key or "none"
        self.base_url = (config.base_url or self._usual_url()).rstrip("/")
        # Redirects are not followed, so that a key reaches only the address that it was configured for.
        self.http = GuardedClient(
            self.base_url,
            credentials,
            self._sign_in,
            follow_redirects=False,
            timeout=httpx2.Timeout(config.timeout_seconds, connect=min(CONNECT_SECONDS, config.timeout_seconds)),
        )
        self.set_up(http_client=self.http, timeout=self.http.timeout, max_retries=0)

    def set_up(self, **options: Any) -> None:
        """Builds the SDK's client, if live calls use one, with the options that every SDK takes."""

    def _usual_url(self) -> str:
        if self.config.cloud and self.config.region:
            return cloud_address(self.config.cloud, self.config.region)
        return os.environ.get(self.url_variable) or self.default_url

    @abstractmethod
    async def post(self, request: Request) -> Exchange:
        """Sends a call, by way of `exchange`."""

    @abstractmethod
    def reply_in(self, exchange: Exchange, body: Json, mode: AnswerMode) -> Reply:
        """Reads the body of a response, in the vendor's format. Raises CallFailed."""

    @abstractmethod
    def own_parameters(self, model: str, mode: AnswerMode, parameters: Parameters) -> Json:
        """The vendor's spelling of the parameters."""

    @abstractmethod
    def enforcing(self, schema: Json) -> Json:
        """The vendor's way to hold a reply to a JSON schema."""

    def parameters_for(self, request: Request) -> Json:
        sent = self.wire_parameters(request.model, request.mode, request.parameters)
        return _merged(sent, self.enforcing(request.form.schema())) if request.form else sent

    async def send(self, request: Request) -> Reply:
        async with self.talking(self.config.timeout_seconds * self.http_requests(request)):
            return await self.ask(request)

    async def ask(self, request: Request) -> Reply:
        return self.read(await self.post(request), request.mode)

    def read(self, exchange: Exchange, mode: AnswerMode) -> Reply:
        return with_headers(self.reply_in(exchange, json_body(exchange), mode), exchange)

    async def exchange(self, sending: Awaitable[httpx2.Response]) -> Exchange:
        try:
            return Exchange.of(await sending)
        except self.network_errors as error:
            raise self.network_failure(error) from error
        except self.status_errors as error:
            return Exchange.of(error.response)

    @asynccontextmanager
    async def talking(self, seconds: float) -> AsyncIterator[None]:
        """Around any request to the vendor. Whatever goes wrong in it is raised as CallFailed."""
        if problem := self.missing_setup():
            raise CallFailed(Fault.DENIED, problem)
        with self.reading():
            try:
                # The HTTP client's own timeout is for each read, and a server can keep a connection alive for ever.
                async with asyncio.timeout(seconds + _GRACE_SECONDS):
                    yield
            except TimeoutError as error:
                raise self.network_failure(error) from error

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around the reading of anything that the vendor sent."""
        try:
            yield
        except CallFailed as failed:
            # Some servers quote the key that they refuse, and this message is stored and returned.
            if (safe := self.http.without_secrets(failed.message)[:_MESSAGE_LENGTH]) != failed.message:
                failed.message, failed.args = safe, (safe,)
            raise failed from None
        except RecursionError as error:
            raise _beyond_reading() from error
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            raise broken(f"its shape is not the API's ({type(error).__name__})") from error

    async def has_mode(self, request: Request, send: Send) -> bool:
        if request.mode not in self.modes:
            return False
        # Some servers answer a parameter that they lack with a 500, so one that comes twice counts as a refusal.
        for _ in range(2):
            try:
                return request.mode is AnswerMode.GENERATE or _is_in_mode(await send(request), request)
            except CallFailed as failed:
                if failed.fault in (Fault.REJECTED, Fault.DENIED):
                    break
                if failed.fault is not Fault.TRANSIENT:
                    raise
        # A wrong key or model is refused too. Only if a plain call works was it the mode that was refused.
        plain = replace(request.parameters, max_tokens=16)
        await send(replace(request, mode=AnswerMode.GENERATE, parameters=plain, options=(), chat=True, form=None))
        return False

    async def identify(self, model: str, revision: str | None) -> Identity:
        config = self.config
        place = given(cloud=config.cloud, region=config.region, project=config.project)
        options = given(api_version=config.api_version or None, route=self.route) | place
        return Identity(str(httpx2.URL(self.base_url).copy_with(userinfo=b"", query=None)), options=options)

    def wire_parameters(self, model: str, mode: AnswerMode, parameters: Parameters) -> Json:
        return _merged(self.config.extra_body, self.own_parameters(model, mode, parameters))

    def overriding(self, mode: AnswerMode) -> Json:
        """What a mode puts into the body beside the parameters and the content."""
        return NOT_STREAMED

    def price_source(self) -> dict[str, str] | None:
        return {"provider_id": self.price_list}

    def most_usage(self, request: Request, image_size: tuple[int, int] | None) -> Usage:
        asked = (tier_named(self.config.extra_body.get(name)) for name in ("service_tier", "serviceTier", "speed"))
        return replace(super().most_usage(request, image_size), tier=next(filter(None, asked), None))

    def check_additions(self, model: str, mode: AnswerMode, parameters: Parameters) -> None:
        extra = self.config.extra_body
        lost = [key for key in self.content_keys if key in extra]
        own = self.own_parameters(model, mode, parameters) | self.overriding(mode)
        if mode is AnswerMode.STRUCTURED:
            own = _merged(own, self.enforcing(AnswerForm(()).schema()))
        if lost := lost or _overwritten(extra, own):
            raise Unsupported(
                f"The provider {self.name} has {' and '.join(lost)} in its extra_body, which OccuAudit sets itself and "
                "would overwrite. Remove that from the configuration. A run's generation sets its parameters."
            )

    async def check_system(self, model: str, weights: str | None, *, with_images: bool) -> None:
        if lost := [key for key in self.system_keys if key in self.config.extra_body]:
            raise Unsupported(
                f"The provider {self.name} has {lost[0]} in its extra_body, which the run's system would overwrite. "
                "Remove one of the two."
            )

    def missing_setup(self) -> str | None:
        names = " or ".join(self._key_variables)
        if self._key_variables and not self.key:
            return f"The provider {self.name} has no key. Set {names} in the service's environment and restart it."
        if not (self.key.isascii() and self.key.isprintable()):
            return f"The key for {self.name} holds characters that cannot go into a header. Copy it again."
        if self._sign_in and (problem := self._sign_in.missing_setup()):
            return f"The provider {self.name} {problem}"
        return self.http.proxy_problem

    async def close(self) -> None:
        await self.http.aclose()

    def network_failure(self, error: BaseException) -> CallFailed:
        cause = error if isinstance(error, httpx2.HTTPError | TimeoutError) else error.__cause__ or error
        host = httpx2.URL(self.base_url).netloc.decode()
        if self.http.proxy:
            host += f" through {self.http.proxy}"
        if isinstance(cause, httpx2.ProxyError):
            return CallFailed(Fault.PROXY, str(cause))
        if isinstance(cause, SignInFailed):
            return CallFailed(Fault.SIGN_IN, str(cause))
        if isinstance(cause, ReplyTooLarge):
            return CallFailed(Fault.REJECTED, str(cause), maybe_billed=True)
        if isinstance(cause, httpx2.ConnectError):
            return CallFailed(Fault.UNREACHABLE, f"Could not connect to {host}: {cause}")
        if isinstance(cause, httpx2.TimeoutException | TimeoutError):
            limit = f"providers.{self.name}.timeout_seconds in the configuration"
            if self._is_callers:
                limit = field("endpoint.timeout_seconds")
            message = f"No reply from {host} within {self.config.timeout_seconds:g} seconds (set by " + limit + ")"
        else:
            message = f"The connection to {host} broke: {str(cause) or type(cause).__name__}"
        # A gateway that writes bad HTTP will do so again, and each try may be paid for.
        is_malformed = isinstance(cause, httpx2.RemoteProtocolError)
        return CallFailed(Fault.TRANSIENT, message, maybe_billed=True, may_recur=is_malformed)


def _is_in_mode(reply: Reply, probe: Request) -> bool:
    if not probe.form:
        return reply.probabilities is not None
    # A model that was still thinking at the cap has shown nothing against the server.
    return probe.form.is_chosen_from(reply.text) or (reply.stop is Stop.TRUNCATED and not answer_of(reply.text))


def given(**parameters: Any) -> Json:
    return {name: value for name, value in parameters.items() if value is not None}


def check_model_id(model: str, pattern: re.Pattern[str], family: str, example: str) -> None:
    """For an id that becomes part of the address that the key is sent to."""
    if not pattern.fullmatch(model):
        raise Unsupported(f"{model!r} is not a {family} model id. Write one such as {example}.")


def encode(body: Json, image: Image | None) -> bytes:
    return b"".join(_spliced(body, image))


def in_parts(body: Json, image: Image | None) -> Parts | bytes:
    """Gives the same bytes as `encode`, for a request that need not be signed."""
    parts = _spliced(body, image)
    return Parts(parts) if image else parts[0]


def _spliced(body: Json, image: Image | None) -> list[bytes]:
    """Serialises a body that holds `image.identity` where the image's base64 belongs.

    Base64 needs no escaping, so it is spliced in: scanning 1.7 MB as JSON would be most of a call's CPU time.
    """
    text = json.dumps(body, separators=(",", ":")).encode()
    if image is None:
        return [text]
    before, _, after = text.partition(image.identity.encode())
    return [before, image.base64, after]


def data_url(image: Image) -> str:
    """For a body that goes through `encode`."""
    return f"data:{image.media_type};base64,{image.identity}"


def parsed(text: str) -> Any:
    """Raises ValueError if it is not JSON, and CallFailed if it is JSON that Python cannot hold."""
    try:
        # Some servers leave a model's control characters unescaped.
        return json.loads(text, strict=False)
    except json.JSONDecodeError:
        raise
    except (ValueError, RecursionError) as error:
        raise _beyond_reading() from error


def _beyond_reading() -> CallFailed:
    message = "The server's reply could not be read: it is nested too deeply, or has a number that is too long"
    return CallFailed(Fault.REJECTED, message, maybe_billed=True)


def json_body(exchange: Exchange) -> Json:
    """The body as an object. An error page that is not JSON becomes an error object."""
    try:
        body = parsed(exchange.text)
    except ValueError:
        body = None
    except CallFailed:
        if exchange.status == 200:
            raise
        body = None
    if isinstance(body, list) and body and isinstance(body[0], dict) and "error" in body[0]:
        body = body[0]  # Google's compatible route, and Vertex
    if isinstance(body, dict):
        return body
    if exchange.status == 200:
        # A page in its place is a gateway's, and passes with the gateway's trouble.
        is_reply = exchange.text.lstrip().startswith("{")
        raise broken(f"it is not a JSON object: {exchange.text[:80]!r}", may_recur=is_reply)
    return {"error": {"message": exchange.text[:_MESSAGE_LENGTH]}}


def error_object(body: Json) -> Json:
    error = body.get("error")
    if isinstance(error, dict):
        return error
    return {**body, "message": error or body.get("message") or body.get("Message") or body.get("detail") or ""}


def blocked_or_failed(
    exchange: Exchange, error: Json, status: int, own_fault: Fault | None = None, usage: Usage | None = None
) -> Reply:
    """Read an error. A safety filter's is that item's reply; the others are raised.

    `status` is what the error stands for, even under a 200. `own_fault` is what only this vendor's format tells.
    """
    if reason := wordings.filter_reason(status, error):
        return with_headers(Reply("", Stop.BLOCKED, reason, usage=usage), exchange)
    if wordings.is_lasting_quota(status, error):
        fault = Fault.QUOTA
    elif any(detail.get("reason") == "API_KEY_INVALID" for detail in wordings.google_details(error)):
        fault = Fault.DENIED
    else:
        fault = own_fault or fault_of_status(status)
    too_long = fault in (Fault.REJECTED, Fault.BAD_ITEM) and not usage and wordings.is_too_long(error)
    raise replace(failure(fault, exchange, error), usage=usage, too_long=too_long)


def fault_of_status(status: int) -> Fault:
    if status == 429:
        return Fault.THROTTLED
    if status == 402:
        return Fault.QUOTA
    if status == 413:
        return Fault.BAD_ITEM
    if status in (401, 403, 404, 405) or 300 <= status < 400:
        return Fault.DENIED
    if status in (200, 408, 409, 499) or (status >= 500 and status != 501):
        return Fault.TRANSIENT
    return Fault.REJECTED


def failure(fault: Fault, exchange: Exchange, error: Json) -> CallFailed:
    retry_advice = exchange.headers.get("x-should-retry")
    if retry_advice == "false" and fault is Fault.TRANSIENT:
        fault = Fault.REJECTED
    elif retry_advice == "true" and fault is Fault.REJECTED:
        fault = Fault.TRANSIENT
    message = error.get("message") or "no message"
    if 300 <= exchange.status < 400:
        message = "the address redirects, which is not followed; set base_url to the final address"
    delays = (str(detail.get("retryDelay")).removesuffix("s") for detail in wordings.google_details(error))
    wait = next(filter(None, map(headers.positive, delays)), None) or headers.wait_hint(exchange.headers)
    limits = headers.stated_limits(exchange.headers)
    return CallFailed(fault, f"HTTP {exchange.status}: {message}", wait=wait, limits=limits)


def broken(why: str, *, may_recur: bool = True) -> CallFailed:
    message = f"The server's reply could not be read: {why}"
    return CallFailed(Fault.TRANSIENT, message, maybe_billed=True, may_recur=may_recur)


def unfinished(reason: Any, usage: Usage | None) -> CallFailed:
    """The vendor broke off its reply. It may charge for that, and zeros mean that it did not count."""
    counted = usage if usage and usage.input_tokens else None
    message, may_recur = f"The vendor ended its reply with {reason}", wordings.is_about_the_output(reason)
    return CallFailed(Fault.TRANSIENT, message, maybe_billed=True, may_recur=may_recur, usage=counted, accepted=True)


def no_probabilities() -> CallFailed:
    message = naming("The server answered without the probabilities that were asked for. Use `answer_mode=generate`.")
    return CallFailed(Fault.REJECTED, message, maybe_billed=True)


def with_headers(reply: Reply, exchange: Exchange) -> Reply:
    request_id = next(filter(None, map(exchange.headers.get, _REQUEST_ID_HEADERS)), reply.request_id)
    limits, replayed = headers.stated_limits(exchange.headers), headers.is_cache_hit(exchange.headers)
    return replace(reply, request_id=request_id, limits=limits, replayed=replayed)


def ambient_header_names(variable: str) -> list[str]:
    """The headers that an SDK would take from the environment and send to any address."""
    return [line.partition(":")[0].strip() for line in os.environ.get(variable, "").split("\n") if ":" in line]


def thinking_text(value: Any) -> str | None:
    """The readable text of a vendor's thinking, be that a string, a part or a list of parts. Never fails."""
    if isinstance(value, dict):
        texts = (thinking_text(value.get(name)) for name in ("thinking", "reasoning", "text", "content", "summary"))
        return next(filter(None, texts), None)
    if isinstance(value, list):
        return "\n\n".join(filter(None, map(thinking_text, value))) or None
    return value if isinstance(value, str) and value.strip() else None


def _overwritten(base: Json, over: Json) -> list[str]:
    """The dotted keys of `base` whose values `_merged` would lose."""
    lost = []
    for name, value in base.items():
        if isinstance(value, dict) and isinstance(over.get(name), dict):
            lost += [f"{name}.{inner}" for inner in _overwritten(value, over[name])]
        elif over.get(name) not in (None, value):
            lost.append(name)
    return lost


def _merged(base: Json, over: Json) -> Json:
    both = {
        name: _merged(base[name], value)
        for name, value in over.items()
        if isinstance(value, dict) and isinstance(base.get(name), dict)
    }
    return base | over | both
