import hashlib
import json
from typing import Any


def digest_of(value: Any) -> str:
    """SHA-256 of a value's canonical JSON. Cache keys and sample orders rest on this, so it must never change."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
