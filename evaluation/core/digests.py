import hashlib
import json
from typing import Any


def digest_of(value: Any) -> str:
    """SHA-256 of a value's canonical JSON. Cache keys and sample orders rest on this, so it must never change."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def drawn(seed: int, *key: object) -> float:
    """From 0 to 1. Shuffles are by hash, so that they are the same in every version of Python."""
    return int.from_bytes(hashlib.sha256("|".join(map(str, (seed, *key))).encode()).digest()) / 2**256
