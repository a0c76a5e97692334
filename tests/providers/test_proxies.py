"""Proxies from the environment. The test proxies take every call to one loopback server, whatever its address."""

import asyncio
import os
import socket
import socketserver
import threading
from contextlib import suppress

import httpx
import pytest

from evaluation.core.connections import Route
from occuaudit import Client, ServiceUnreachable
from occuaudit.proxies import proxy_variable
from providers.config import ProviderConfig
from providers.errors import CallFailed, Fault
from providers.messages import Parameters, Request
from providers.proxies import proxy_for
from providers.registry import build_provider
from tests.support.lab import eventually
from tests.support.wire import KINDS

# A name that no resolver knows, so only a proxy can get a call through.
FAR = "vendor.invalid"


class Proxy(socketserver.ThreadingTCPServer):
    """SOCKS5 or plain HTTP. With a `refusal`, that is its whole answer."""

    daemon_threads = True
    block_on_close = False

    def __init__(self, port_behind):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.port_behind, self.refusal, self.connections = port_behind, None, 0

    def finish_request(self, caller, _):
        self.connections += 1
        first = caller.recv(65536)
        if self.refusal:
            caller.sendall(f"HTTP/1.1 {self.refusal} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())
            caller.shutdown(socket.SHUT_WR)
            while caller.recv(65536):
                pass
            return
        if first[0] == 5:
            caller.sendall(b"\x05\x00")
            caller.recv(512)
            caller.sendall(b"\x05\x00\x00\x01" + bytes(6))
            first = b""
        with socket.create_connection(("127.0.0.1", self.port_behind)) as server:
            server.sendall(first)
            threading.Thread(target=copy, args=(server, caller), daemon=True).start()
            copy(caller, server)


def copy(source, target):
    with suppress(OSError):
        while block := source.recv(65536):
            target.sendall(block)


@pytest.fixture(autouse=True)
def no_proxy_of_the_machine(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def lab(module_lab):
    module_lab.vendor.answer = lambda ask: "Answer: left"
    return module_lab.start(pairs=1, config={"allowed_hosts": ["127.0.0.1", FAR]})


@pytest.fixture
def proxy(lab):
    with Proxy(lab.vendor.port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield proxy
        proxy.shutdown()


def ask(kind, url):
    async def send():
        provider = build_provider("far", ProviderConfig(kind=kind, base_url=url, api_key_env="SIMULATED_KEY"))
        try:
            return await provider.send(Request("vlm", "Who?", Parameters(max_tokens=16)))
        finally:
            await provider.close()

    return asyncio.run(send())


@pytest.mark.parametrize(
    ("host", "variable"),
    [
        *((host, None) for host in ("127.0.0.1", "127.0.1.1", "[::1]", "0.0.0.0", "LocalHost", "vllm.localhost")),
        *((host, None) for host in ("listed.invalid", "a.listed.invalid")),
        *((host, "HTTP_PROXY") for host in (FAR, "localhost.invalid", "127.0.0.1.invalid", "notlocalhost")),
    ],
)
def test_the_service_and_the_client_agree_on_what_goes_to_a_proxy(monkeypatch, host, variable):
    monkeypatch.setenv("HTTP_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("ALL_PROXY", "socks5://other.invalid:1080")
    monkeypatch.setenv("NO_PROXY", "listed.invalid")
    proxy = proxy_for(f"http://{host}:8000/v1")
    assert (proxy and proxy.variable) == proxy_variable(httpx.URL(f"http://{host}:8000")) == variable


def test_no_proxy_takes_a_range_of_addresses(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", "192.0.2.0/25")
    assert (Route("https://192.0.2.1").proxy, Route("https://192.0.2.200").proxy.address) == (
        None,
        "proxy.invalid:3128",
    )


@pytest.mark.parametrize(
    ("entry", "direct", "proxied"),
    [
        ("a.invalid", "a.invalid b.a.invalid A.invalid:81", "ba.invalid"),
        (".a.invalid", "b.a.invalid", "a.invalid"),
        ("*.a.invalid", "b.a.invalid", "a.invalid"),
        ("a.invalid:81", "a.invalid:81 b.a.invalid:81", "a.invalid a.invalid:82"),
        ("http://a.invalid", "a.invalid", "b.a.invalid"),
        ("https://a.invalid", "", "a.invalid"),
        ("192.0.2.1", "192.0.2.1:81", "192.0.2.10 a.invalid"),
        ("192.0.2.1:81", "192.0.2.1:81", "192.0.2.1"),
        ("2001:db8::/64", "[2001:db8::1]", "[2001:db9::1] 192.0.2.1 a.invalid"),
        ("[2001:db8::1]:81", "[2001:db8::1]:81", "[2001:db8::1]"),
        ("b.invalid, *", "a.invalid", ""),
        ("a.invalid/path,,a.invalid:port", "", "a.invalid"),
    ],
)
def test_no_proxy_takes_each_form_that_httpx_does(monkeypatch, entry, direct, proxied):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", entry)
    assert [host for host in f"{direct} {proxied}".split() if proxy_for(f"http://{host}")] == proxied.split()


def test_a_run_its_webhook_and_the_client_reach_this_machine_directly(lab, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://{proxy.address}")
    monkeypatch.setenv("ALL_PROXY", f"socks4://{proxy.address}")
    webhook = lab.post("/webhooks", {"url": f"{lab.url}/health"})
    with Client(lab.url) as client:
        run = client.submit(lab.request(model="vlm", endpoint={"base_url": f"{lab.vendor.url}/v1"}))
        assert client.wait(run.id).status == "completed"
    [attempt] = eventually(lambda: lab.get(f"/webhooks/{webhook['id']}/deliveries")["items"][0]["attempts"])
    lab.http.delete(f"/webhooks/{webhook['id']}")
    assert (attempt["status"], proxy.connections) == (405, 0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("variable", "scheme"), [("HTTP_PROXY", "http"), ("ALL_PROXY", "socks5")])
def test_another_machine_is_reached_through_the_proxy(proxy, monkeypatch, kind, variable, scheme):
    monkeypatch.setenv(variable, f"{scheme}://{proxy.address}")
    monkeypatch.setenv("HTTPS_PROXY", "socks4://unused.invalid:1")
    assert ask(kind, f"http://{FAR}").text == "Answer: left"
    assert proxy.connections == 1


@pytest.mark.parametrize("kind", ["openai-compatible", "anthropic", "gemini"])
@pytest.mark.parametrize(
    ("scheme", "target", "refusal"),
    [("http", "http", 407), ("http", "http", 502), ("http", "https", 403), ("socks5", "http", 400)],
)
def test_a_proxy_that_refuses_is_named_without_its_password(proxy, monkeypatch, kind, scheme, target, refusal):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://ann:secret@{proxy.address}")
    proxy.refusal = refusal
    with pytest.raises(CallFailed) as caught:
        ask(kind, f"{target}://{FAR}")
    assert caught.value.fault is Fault.PROXY
    assert f"the proxy {proxy.address} (ALL_PROXY)" in caught.value.message
    assert "secret" not in caught.value.message
    with Client(f"{target}://{FAR}", patience=0) as client, pytest.raises(ServiceUnreachable, match="ALL_PROXY"):
        client.get("run_1")


def test_a_proxy_that_is_down_is_blamed_by_a_run_and_by_its_webhook(lab, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setattr("providers.retries._TRIAL_ATTEMPTS", 1)
        webhook = lab.post("/webhooks", {"url": f"http://{FAR}/hook"})
        run = lab.run(model="vlm", endpoint={"base_url": f"http://{FAR}/v1"})
        [attempt] = eventually(lambda: lab.get(f"/webhooks/{webhook['id']}/deliveries")["items"][0]["attempts"])
        lab.http.delete(f"/webhooks/{webhook['id']}")
    assert (run["status"], run["reason_code"], "endpoint" in run["reason"]) == ("failed", "endpoint", False)
    for message, cause in ((run["reason"], "Connection refused"), (attempt["error"], "All connection attempts failed")):
        assert f"(HTTP_PROXY): {cause}. Check that proxy, or add {FAR} to NO_PROXY" in message


@pytest.mark.parametrize("address", ["socks4://127.0.0.1:1", "socks://127.0.0.1:1/", "http://127.0.0.1:port"])
def test_a_proxy_that_cannot_be_used_is_refused_at_once(lab, monkeypatch, address):
    monkeypatch.setenv("ALL_PROXY", address)
    detail = lab.refusal(model="vlm", endpoint={"base_url": f"http://{FAR}/v1"})["detail"]
    assert "ALL_PROXY" in detail and "socks5://" in detail
    with pytest.raises(ServiceUnreachable, match="socks5://"):
        Client(f"http://{FAR}")
