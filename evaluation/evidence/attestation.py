"""Signing a set of files: an in-toto statement about their digests, in a DSSE envelope.

securesystemslib is imported where it is used. It loads every cloud SDK that is installed, which would slow each start.
"""

import hashlib
import json
import zipfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from evaluation.core.errors import InvalidInput

ATTESTATION = "attestation.json"

_STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_MOST_ENVELOPE_BYTES = 10_000_000
_UNREADABLE = f"{ATTESTATION} cannot be read, so the bundle was altered or damaged."

# By file name, the SHA-256 in hex.
Digests = Mapping[str, str]


@dataclass(frozen=True)
class Attestation:
    key_id: str
    # Without that, the id is only what the envelope claims.
    signature_checked: bool


def key_id(key: Ed25519PublicKey) -> str:
    """As in-toto's own tools derive it."""
    from securesystemslib.signer import SSlibKey

    return SSlibKey.from_crypto(key).keyid


def sign_archive(
    archive: zipfile.ZipFile, predicate_type: str, predicate: Mapping[str, Any], key: Ed25519PrivateKey
) -> None:
    """Add attestation.json, about every file that the archive has so far."""
    from securesystemslib.dsse import Envelope
    from securesystemslib.signer import CryptoSigner

    statement = {
        "_type": _STATEMENT_TYPE,
        "subject": [{"name": name, "digest": {"sha256": digest}} for name, digest in digests_of(archive).items()],
        "predicateType": predicate_type,
        "predicate": predicate,
    }
    envelope = Envelope(json.dumps(statement).encode(), _PAYLOAD_TYPE, {})
    envelope.sign(CryptoSigner(key))
    archive.writestr(ATTESTATION, json.dumps(envelope.to_dict(), indent=2))


def check_archive(
    archive: zipfile.ZipFile, digests: Digests, predicate_type: str, key: Ed25519PublicKey | None
) -> Attestation | None:
    """Refuse an attestation that is not about exactly these files. Given a key, it must be there and signed with it."""
    if ATTESTATION not in archive.namelist():
        if key:
            raise InvalidInput(f"The bundle has no {ATTESTATION}: it was never signed, or its signature was removed.")
        return None
    if archive.getinfo(ATTESTATION).file_size > _MOST_ENVELOPE_BYTES:
        raise InvalidInput(_UNREADABLE)
    from securesystemslib.dsse import Envelope
    from securesystemslib.exceptions import VerificationError
    from securesystemslib.signer import SSlibKey

    try:
        envelope = Envelope.from_dict(json.loads(archive.read(ATTESTATION)))
        statement = json.loads(envelope.payload)
        types = (envelope.payload_type, statement["_type"], statement["predicateType"])
        stated = {str(subject["name"]): subject["digest"]["sha256"] for subject in statement["subject"]}
        signer, predicate = str(next(iter(envelope.signatures))), statement["predicate"]
    except (ValueError, KeyError, TypeError, AttributeError, StopIteration, RecursionError) as error:
        raise InvalidInput(_UNREADABLE) from error
    if not isinstance(predicate, dict):
        raise InvalidInput(_UNREADABLE)
    if types != (_PAYLOAD_TYPE, _STATEMENT_TYPE, predicate_type):
        raise InvalidInput(f"{ATTESTATION} is not a statement of the type {predicate_type}.")
    if key:
        expected = SSlibKey.from_crypto(key)
        if expected.keyid not in envelope.signatures:
            raise InvalidInput(
                f"The bundle is not signed with this key, whose id is {expected.keyid}. It names the key {signer:.64}."
            )
        try:
            [signer] = envelope.verify([expected], threshold=1)
        except VerificationError as error:
            raise InvalidInput(f"The signature is wrong, so {ATTESTATION} was altered or forged.") from error
    _compare(stated, digests)
    return Attestation(signer, signature_checked=key is not None)


def digests_of(archive: zipfile.ZipFile) -> dict[str, str]:
    """Of every file but the attestation. A name may not come twice: programs differ in which copy they open."""
    if repeated := [name for name, count in Counter(archive.namelist()).items() if count > 1]:
        raise InvalidInput(f"The bundle holds {repeated[0]!r:.80} more than once, so it was altered.")
    digests = {}
    for name in archive.namelist():
        if name != ATTESTATION:
            with archive.open(name) as member:
                digests[name] = hashlib.file_digest(member, "sha256").hexdigest()  # type: ignore[call-overload]
    return digests


def _compare(stated: Digests, found: Digests) -> None:
    for name in {**stated, **found}:
        if name not in found or stated.get(name) != found[name]:
            how = "added" if name not in stated else "removed" if name not in found else "changed"
            raise InvalidInput(f"{name!r:.80} was {how} after the bundle was signed.")
