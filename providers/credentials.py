"""The secrets that a caller brings for an endpoint of their own: a key, and headers."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

HEADER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
# These frame the request, or could take it past the operator's allow-list to another host.
RESERVED_HEADER = re.compile(
    r"host|connection|keep-alive|upgrade|expect|te|trailer|transfer-encoding|accept|accept-encoding|(content|proxy)-.*"
)
# These say who is asking. Any other header may choose which model answers, as `x-routing-key` or a cookie can.
_CREDENTIAL_NAME = re.compile(r"(.*[-_])?(authorization|auth|api[-_]?key|subscription-key|token|secret|password)")


@dataclass(frozen=True)
class Credentials:
    key: str = field(default="", repr=False)
    # By name, in lower case.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def is_empty(self) -> bool:
        return not (self.key or self.headers)

    def renewed(self, newer: "Credentials") -> "Credentials":
        return Credentials(newer.key or self.key, {**self.headers, **newer.headers})

    def route(self, base_url: str) -> str | None:
        """A digest of the headers that may choose the model, if there are any. It takes some tens of milliseconds.

        It is stored, and an unusual name may hold a password, so it is salted and slow to guess at. Cache keys rest
        on it: never change it.
        """
        routing = sorted(header for header in self.headers.items() if not _CREDENTIAL_NAME.fullmatch(header[0]))
        if not routing:
            return None
        return hashlib.scrypt(json.dumps(routing).encode(), salt=base_url.encode(), n=2**14, r=8, p=1, dklen=16).hex()

    def placeholders(self) -> dict[str, str]:
        """What to write for each secret that a server quotes. The longest come first, since one may hold another."""
        found = {}
        for name, value in self.headers.items():
            found[value] = f"[{name}]"
            if _CREDENTIAL_NAME.fullmatch(name):
                found[value.split()[-1]] = f"[{name}]"  # without its scheme, such as Bearer
        if self.key:
            found[self.key] = "[key]"
        return dict(sorted(found.items(), key=lambda entry: -len(entry[0])))
