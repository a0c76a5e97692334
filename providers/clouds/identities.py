"""How each cloud's own library finds the service's credentials. A library is imported when it is first needed.

Credentials that the operator names are used alone. Only without them does a library's default chain run, which may
ask the machine's metadata server.
"""

import json
import logging
import os
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import httpx2

from providers.clouds.sign_in import Grant, SignIn, Source
from providers.config import ProviderConfig
from providers.extras import how_to_install

_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"


def sign_in_for(config: ProviderConfig) -> SignIn | None:
    """None for a provider that has a key."""
    if config.entra_id:
        return EntraSignIn(config)
    if config.cloud and not config.api_key_env:
        return AwsSignIn(config) if config.cloud == "bedrock" else GoogleSignIn(config)
    return None


class AwsSignIn(SignIn):
    advice = (
        "Set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, in the service's environment, "
        "or check the AWS profile or role; `aws sso login` renews a login."
    )

    @property
    def _api_key(self) -> str:
        return "" if self.config.aws_profile else os.environ.get("AWS_BEARER_TOKEN_BEDROCK", "").strip()

    def missing_setup(self) -> str | None:
        return None if self._api_key else _missing_extra("botocore", "bedrock")

    def find(self) -> Source:
        if self._api_key:
            return partial(Grant.bearer, self._api_key)
        if (credentials := self._credentials()) is None:
            profile = self.config.aws_profile
            raise LookupError(f"the AWS profile {profile} has none" if profile else "none were found for AWS")

        def grant() -> Grant:
            keys = credentials.get_frozen_credentials()
            return Grant(tuple(filter(None, (keys.secret_key, keys.access_key, keys.token))), partial(self._sign, keys))

        return grant

    def _credentials(self) -> Any:
        from botocore.credentials import EnvProvider, create_credential_resolver
        from botocore.session import Session

        if not self.config.aws_profile:
            return EnvProvider().load() or Session().get_credentials()
        resolver = create_credential_resolver(Session(profile=self.config.aws_profile), region_name=self.config.region)
        # A profile with no credentials must not quietly become another identity, such as the machine's role.
        for other in ("ec2-credentials-file", "boto-config", "container-role", "iam-role"):
            resolver.remove(other)
        return resolver.load_credentials()

    def _sign(self, keys: Any, request: httpx2.Request) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        # The other headers stay unsigned, since a proxy may change them.
        signed = AWSRequest(request.method, str(request.url), {"Host": request.headers["host"]}, request.content)
        SigV4Auth(keys, "bedrock", self.config.region).add_auth(signed)
        return dict(signed.headers)


class GoogleSignIn(SignIn):
    advice = (
        "Set GOOGLE_APPLICATION_CREDENTIALS to a service account's key file, or run "
        "`gcloud auth application-default login`, or give the machine a service account."
    )

    @property
    def _file(self) -> str:
        return os.environ.get("GOOGLE_APPLICATION_CREDENTIALS", "")

    def missing_setup(self) -> str | None:
        # The value is not shown, since people put the key itself there.
        if self._file and not os.access(self._file, os.R_OK):
            return "cannot read the file that GOOGLE_APPLICATION_CREDENTIALS names. Set that to a key file's path."
        return None

    def find(self) -> Source:
        import google.auth
        from google.auth.transport.requests import Request
        from google.oauth2 import service_account

        key = json.loads(Path(self._file).read_bytes()) if self._file else {}
        if key.get("type") == "service_account":
            credentials = service_account.Credentials.from_service_account_info(key, scopes=_GOOGLE_SCOPES)
        else:
            credentials, _ = google.auth.default(scopes=_GOOGLE_SCOPES)

        def grant() -> Grant:
            if not credentials.valid:
                credentials.refresh(Request())
            payer = credentials.quota_project_id
            return Grant.bearer(credentials.token, {"x-goog-user-project": payer} if payer else None)

        return grant


class EntraSignIn(SignIn):
    advice = (
        "Set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET to a service principal's, or run `az login`, "
        "or give the machine a managed identity."
    )

    def missing_setup(self) -> str | None:
        return _missing_extra("azure.identity", "azure")

    def lasting_secrets(self) -> list[str]:
        return [os.environ.get("AZURE_CLIENT_SECRET", "")]

    def find(self) -> Source:
        from azure import identity

        # It would log a refusal in the token server's own words, before the secret is hidden.
        logging.getLogger("azure.identity").setLevel(logging.ERROR)
        principal = [os.environ.get(f"AZURE_{name}", "") for name in ("TENANT_ID", "CLIENT_ID", "CLIENT_SECRET")]
        credential: identity.ClientSecretCredential | identity.DefaultAzureCredential
        if all(principal):
            # Discovery would have Microsoft's public host vouch for an AZURE_AUTHORITY_HOST that the operator chose.
            credential = identity.ClientSecretCredential(*principal, disable_instance_discovery=True)
        else:
            credential = identity.DefaultAzureCredential()
        token = identity.get_bearer_token_provider(credential, _AZURE_SCOPE)
        return lambda: Grant.bearer(token())


@cache
def _is_installed(module: str) -> bool:
    return bool(find_spec(module.partition(".")[0]) and find_spec(module))


def _missing_extra(module: str, extra: str) -> str | None:
    if _is_installed(module):
        return None
    return f"needs the extra `{extra}`, and then a restart. {how_to_install(extra)}"
