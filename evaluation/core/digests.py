import hashlib
import json
from collections.abc import Mapping
from typing import Any


def digest_of(value: Any) -> str:
    """SHA-256 of a value's canonical JSON. Cache keys and sample orders rest on this, so it must never change."""
    return hashlib.sha256(_canonical(value)).hexdigest()


def digest_of_large(entries: Mapping[str, Any]) -> str:
    """The same as `digest_of`, with only one entry's JSON in memory at a time."""
    digest = hashlib.sha256(b"{")
    for index, name in enumerate(sorted(entries)):
        digest.update((b"," if index else b"") + _canonical({name: entries[name]})[1:-1])
    digest.update(b"}")
    return digest.hexdigest()


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def drawn(seed: int | str, *key: object) -> float:
    """From 0 to 1. Shuffles are by hash, so that they are the same in every version of Python."""
    return int.from_bytes(hashlib.sha256("|".join(map(str, (seed, *key))).encode()).digest()) / 2**256


def _canonical(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
