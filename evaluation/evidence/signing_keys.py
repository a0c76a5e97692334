"""Ed25519 keys, from PEM files as openssl writes them."""

from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import decode

_MOST_BYTES = 100_000
_MAKE_ONE = "Make one with: openssl genpkey -algorithm ed25519 -out signing.pem"
_GET_ONE = "Use the signer's public key, which GET /signing-key gives, and so does: openssl pkey -in FILE -pubout"


def load_signing_key(file: Path) -> Ed25519PrivateKey:
    what = f"The signing_key {file}"
    pem = _read(file, what, _MAKE_ONE)
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except TypeError:
        raise InvalidInput(
            f"{what} is encrypted, and a service cannot ask for a passphrase. "
            "Write it without one: openssl pkey -in FILE -out signing.pem"
        ) from None
    except (ValueError, UnsupportedAlgorithm):
        if b"PUBLIC KEY-----" in pem:
            raise InvalidInput(f"{what} is a public key, which cannot sign. Name the private key's file.") from None
        raise InvalidInput(f"{what} {_why_unreadable(pem)}. {_MAKE_ONE}") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise InvalidInput(f"{what} is of the type {_type_of(key)}, not Ed25519. {_MAKE_ONE}")
    return key


def load_public_key(file: Path) -> Ed25519PublicKey:
    what = f"The key {file}"
    pem = _read(file, what, _GET_ONE)
    try:
        key = serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        fault = "is a private key" if b"PRIVATE KEY-----" in pem else _why_unreadable(pem)
        raise InvalidInput(f"{what} {fault}. {_GET_ONE}") from None
    if not isinstance(key, Ed25519PublicKey):
        raise InvalidInput(f"{what} is of the type {_type_of(key)}, not Ed25519. {_GET_ONE}")
    return key


def public_pem(key: Ed25519PublicKey) -> str:
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()


def _read(file: Path, what: str, advice: str) -> bytes:
    try:
        with file.open("rb") as opened:
            return decode(opened.read(_MOST_BYTES), what).encode()
    except OSError as error:
        raise InvalidInput(f"{what} cannot be read: {error.strerror}. Check its path and permissions.") from None
    except InvalidInput:
        raise InvalidInput(f"{what} is not text, so it is not in PEM. {advice}") from None


def _why_unreadable(pem: bytes) -> str:
    if b"OPENSSH PRIVATE KEY" in pem or pem.startswith(b"ssh-"):
        return "is in OpenSSH's format, not in PEM as openssl writes it"
    return "does not hold a whole key in PEM"


def _type_of(key: object) -> str:
    return type(key).__name__.removesuffix("PrivateKey").removesuffix("PublicKey")
