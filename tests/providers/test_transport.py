"""What goes over the wire, and whether an attempt that broke there may have been billed."""

import asyncio
import base64
import datetime
import json
import os
import ssl
from contextlib import suppress
from urllib.parse import quote

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google import genai
from google.genai import types

from providers.config import ProviderConfig
from providers.errors import CallFailed, Fault
from providers.http import GuardedClient
from providers.messages import Image, Parameters, Request
from providers.registry import build_provider
from tests.support.wire import KINDS, Said, reply_body

# A name that no resolver knows, so only a proxy can get a call through.
FAR = "vendor.invalid"
ASKED = Request("vlm", "Who?", Parameters(max_tokens=16))


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SIMULATED_KEY", "simulated")


async def read_request(reader):
    start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
    return start, headers, await reader.readexactly(int(headers.get("content-length", 0)))


def answer(kind, headers=""):
    body = json.dumps(reply_body(kind, Said("Answer: left")))
    return f"HTTP/1.1 200 OK\r\n{headers}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def served(converse, use):
    """Runs `use` with the port of a server, which has this conversation on each connection."""

    async def connected(reader, writer):
        with suppress(OSError, asyncio.CancelledError):
            await converse(reader, writer)
        writer.close()

    async def main():
        async with await asyncio.start_server(connected, "127.0.0.1", 0) as server:
            return await use(server.sockets[0].getsockname()[1])

    return asyncio.run(main())


async def ask(kind, url, request=ASKED, **config):
    provider = build_provider("sim", ProviderConfig(kind=kind, base_url=url, api_key_env="SIMULATED_KEY", **config))
    try:
        return await provider.send(request)
    except CallFailed as failed:
        return failed
    finally:
        await provider.close()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"not HTTP\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\nnot a length\r\n",
    ],
)
def test_a_connection_that_breaks_after_the_request_may_have_been_billed_and_is_not_repeated(kind, reply):
    requests = []

    async def converse(reader, writer):
        requests.append(await read_request(reader))
        writer.write(reply)

    failed = served(converse, lambda port: ask(kind, f"http://127.0.0.1:{port}"))
    assert (failed.fault, failed.maybe_billed, len(requests)) == (Fault.TRANSIENT, True, 1)
    assert "broke" in failed.message
    assert failed.may_recur == ("not valid HTTP" in failed.message) == (b"not " in reply)


@pytest.mark.parametrize("seconds", [0, 5])
@pytest.mark.parametrize("scheme", [None, "http", "socks5"])
def test_a_handshake_that_breaks_or_hangs_is_free(monkeypatch, scheme, seconds):
    def use(port):
        if scheme:
            monkeypatch.setenv("ALL_PROXY", f"{scheme}://ann:secret@127.0.0.1:{port}")
        return ask("openai", f"https://{FAR if scheme else '127.0.0.1'}:{port}", timeout_seconds=0.2)

    failed = served(lambda reader, writer: asyncio.sleep(seconds), use)
    assert (failed.fault, failed.maybe_billed) == (Fault.PROXY if scheme else Fault.UNREACHABLE, False)
    assert "secret" not in failed.message


def test_an_upload_that_the_server_stops_reading_is_given_up():
    async def blocks():
        while True:
            yield bytes(1 << 20)

    async def use(port):
        provider = build_provider("sim", ProviderConfig(kind="openai-compatible", base_url=f"http://127.0.0.1:{port}"))
        async with provider.http, asyncio.timeout(20):
            await provider.http.post(provider.base_url, content=blocks(), timeout=httpx2.Timeout(60, write=0.1))

    with pytest.raises(httpx2.TimeoutException):
        served(lambda reader, writer: asyncio.sleep(60), use)


def test_a_gateways_many_and_long_headers_lose_no_reply():
    async def converse(reader, writer):
        await read_request(reader)
        many = "".join(f"X-{number}: 1\r\n" for number in range(200))
        writer.write(answer("openai", f"{many}X-Trace: {'a' * 90_000}\r\n"))

    assert served(converse, lambda port: ask("openai", f"http://127.0.0.1:{port}")).text == "Answer: left"


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """Gives a server's context for `FAR`, whose certificate the providers trust."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={FAR}")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(FAR)]), False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (file := tmp_path / "server.pem").write_bytes(signed.public_bytes(pem) + private)
    server, client = (ssl.SSLContext(side) for side in (ssl.PROTOCOL_TLS_SERVER, ssl.PROTOCOL_TLS_CLIENT))
    server.load_cert_chain(file)
    client.load_verify_locations(file)
    monkeypatch.setattr(f"{GuardedClient.__module__}.trusted", lambda: client)
    return server


@pytest.mark.parametrize("host", [FAR, "other.invalid"])
@pytest.mark.parametrize("scheme", ["http", "socks5", "socks5h"])
def test_tls_goes_through_a_proxy_that_wants_a_password_and_only_to_the_named_host(monkeypatch, tls, scheme, host):
    told, requests, password = [], [], "p@ss密" if scheme == "http" else "p@ss"

    async def converse(reader, writer):
        if scheme == "http":
            start, headers, _ = await read_request(reader)
            told.extend((base64.b64decode(headers["proxy-authorization"].split()[1]), start.encode()))
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            for reply in (b"\x05\x02", b"\x01\x00", b"\x05\x00\x00\x01" + bytes(6)):
                told.append(await reader.read(512))
                writer.write(reply)
        await writer.start_tls(tls)
        requests.append(await read_request(reader))
        writer.write(answer("openai"))
        await writer.drain()

    def use(port):
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://ann:{quote(password)}@127.0.0.1:{port}")
        image = Image(b"A" * 1_000_000, "image/png", 1, 1, "identity")
        return ask("openai", f"https://{host}", Request("vlm", "Who?", Parameters(max_tokens=16), image=image))

    outcome = served(converse, use)
    assert password.encode() in told[-2] and host.encode() in told[-1]
    if host == FAR:
        [(_, headers, body)] = requests
        assert (outcome.text, "proxy-authorization" in headers) == ("Answer: left", False)
        assert "transfer-encoding" not in headers
        assert json.loads(body)["input"][0]["content"][0]["image_url"].endswith("," + "A" * 1_000_000)
    else:
        assert (outcome.maybe_billed, requests, "CERTIFICATE_VERIFY_FAILED" in outcome.message) == (False, [], True)


@pytest.mark.parametrize("model", ["gemini-2.5-flash", "models/gemini-2.5-flash", "tunedModels/mine"])
def test_a_call_to_gemini_is_the_one_that_googles_sdk_makes(model):
    requests = []

    async def converse(reader, writer):
        start, headers, body = await read_request(reader)
        names = ("content-type", "x-goog-api-key", "x-server-timeout")
        requests.append((start, [headers[name] for name in names], json.loads(body)))
        writer.write(answer("gemini"))

    async def use(port):
        url, image = f"http://127.0.0.1:{port}", Image(base64.b64encode(b"pixels"), "image/png", 1, 1, "identity")
        await ask("gemini", url, Request(model, "Who?", Parameters(max_tokens=16), image=image), timeout_seconds=30)
        options = types.HttpOptions(base_url=url, timeout=30_000)
        async with genai.Client(vertexai=False, api_key="simulated", http_options=options).aio as client:
            contents = [types.Part.from_bytes(data=b"pixels", mime_type="image/png"), "Who?"]
            await client.models.generate_content(model=model, contents=contents, config={"max_output_tokens": 16})

    served(converse, use)
    ours, theirs = requests
    # The API takes a field's name in either case, and the SDK mixes the two.
    assert ours == (*theirs[:2], json.loads(json.dumps(theirs[2]).replace("mime_type", "mimeType")))
