"""A cloud's door and its token server, on loopback. Both check what they are sent, from the clouds' references."""

import asyncio
import base64
import hashlib
import hmac
import ipaddress
import json
import re
import ssl
from datetime import UTC, datetime, timedelta
from functools import cache
from urllib.parse import quote

from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.loopback import LoopbackServer
from tests.support.vendor import Vendor

CLIENT_SECRET = "dummy~client.secret-0123456789"


class GuardedVendor(Vendor):
    """Answers only a call with one of `tokens`, or signed for eu-west-1 with one of `aws_keys`."""

    def __init__(self):
        super().__init__()
        self.tokens = []
        self.aws_keys = {}

    async def handle(self, request):
        authorization = request.headers.get("Authorization", "")
        if authorization.startswith("AWS4"):
            if not self._is_signed(request, authorization, await request.read()):
                # AWS quotes the request that it expected to be signed, session token and all.
                quoted = request.headers.get("X-Amz-Security-Token")
                return web.json_response({"Message": f"The signature does not match {quoted}"}, status=403)
        elif authorization.removeprefix("Bearer ") not in self.tokens:
            return web.json_response({"error": {"code": 401, "message": f"Invalid: {authorization}"}}, status=401)
        return await super().handle(request)

    def _is_signed(self, request, authorization, body):
        """Signature Version 4."""
        form = r"AWS4-HMAC-SHA256 Credential=(\w+)/\S+, SignedHeaders=(\S+), Signature=(\w+)"
        key_id, names, signature = re.fullmatch(form, authorization).groups()
        secret, session_token = self.aws_keys.get(key_id, ("", ""))
        time = request.headers["X-Amz-Date"]
        scope = [time[:8], "eu-west-1", "bedrock", "aws4_request"]
        headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
        canonical = "\n".join(["POST", quote(request.raw_path), "", headers, names, hashlib.sha256(body).hexdigest()])
        text = "\n".join(["AWS4-HMAC-SHA256", time, "/".join(scope), hashlib.sha256(canonical.encode()).hexdigest()])
        key = f"AWS4{secret}".encode()
        for part in (*scope, text):
            key = hmac.digest(key, part.encode(), "sha256")
        is_whole = "host" in names.split(";") and request.headers.get("X-Amz-Security-Token") == session_token
        return is_whole and key.hex() == signature


class TokenServer(LoopbackServer):
    """Google's for a service account, and Entra's for a service principal. Entra's library insists on TLS."""

    def __init__(self, folder, vendor):
        super().__init__()
        self.vendor = vendor
        self.issued = []
        self.lifetime = 3600
        self.refusals = 0
        self.delay = 0
        self.key_file, self.certificate = folder / "service-account.json", folder / "token-server.pem"
        self.certificate.write_bytes(_certificate() + _private_key().encode())
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.certificate)

    def environment(self):
        key = {"client_email": "audit@audits.example", "private_key": _private_key(), "token_uri": f"{self.url}/token"}
        self.key_file.write_text(json.dumps({"type": "service_account", **key}))
        return {
            "REQUESTS_CA_BUNDLE": str(self.certificate),
            "GOOGLE_APPLICATION_CREDENTIALS": str(self.key_file),
            "AZURE_AUTHORITY_HOST": self.url,
            "AZURE_TENANT_ID": "tenant",
            "AZURE_CLIENT_ID": "client",
            "AZURE_CLIENT_SECRET": CLIENT_SECRET,
        }

    async def handle(self, request):
        if request.path == "/tenant/v2.0/.well-known/openid-configuration":
            base = f"{self.url}/tenant/oauth2/v2.0"
            return web.json_response({"authorization_endpoint": f"{base}/authorize", "token_endpoint": f"{base}/token"})
        form = await request.post()
        await asyncio.sleep(self.delay)
        if self.refusals or not _is_entitled(form):
            self.refusals = max(self.refusals - 1, 0)
            quoted = form.get("assertion") or form["client_secret"]
            return web.json_response({"error": "invalid_grant", "error_description": f"Not {quoted}"}, status=400)
        token = f"dummy-access-token-{len(self.issued):04}"
        self.issued.append(token)
        self.vendor.tokens.append(token)
        return web.json_response({"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime})


def _is_entitled(form):
    if "assertion" not in form:
        expected = ("client", CLIENT_SECRET, "https://cognitiveservices.azure.com/.default")
        return (form["client_id"], form["client_secret"], form["scope"]) == expected
    signed, _, signature = form["assertion"].rpartition(".")
    _key().public_key().verify(_decoded(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256())
    return json.loads(_decoded(signed.partition(".")[2]))["scope"] == "https://www.googleapis.com/auth/cloud-platform"


def _decoded(text):
    return base64.urlsafe_b64decode(text + "==")


@cache
def _key():
    return rsa.generate_private_key(65537, 2048)


def _private_key():
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return _key().private_bytes(pem, pkcs8, serialization.NoEncryption()).decode()


def _certificate():
    name, now, day = x509.Name.from_rfc4514_string("CN=loopback"), datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, _key().public_key(), 1, now - day, now + day)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    signed = builder.add_extension(address, critical=False).sign(_key(), hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)
