"""The digests of files, and telling that bytes are still those which a digest was taken of.

SHA-256 costs more than the rest of an image's call. So a checksum that is twenty times as fast is taken of the same
bytes, and stands in for it from then on. Unlike a file's size and times, that misses no change on any file system.
"""

import hashlib
import secrets
from typing import IO

import xxhash

_BLOCK_BYTES = 1 << 18
_MOST_KEPT = 100_000
# It is secret, so that nobody can prepare two files with one checksum.
_SEED = secrets.randbits(64)
_checksums: dict[str, int] = {}


def digest_of_file(file: IO[bytes]) -> str:
    sha, checksum = hashlib.sha256(), xxhash.xxh3_128(seed=_SEED)
    while block := file.read(_BLOCK_BYTES):
        sha.update(block)
        checksum.update(block)
    _keep(digest := f"sha256:{sha.hexdigest()}", checksum.intdigest())
    return digest


def matches(data: bytes, digest: str) -> bool:
    checksum = xxhash.xxh3_128_intdigest(data, _SEED)
    if _checksums.get(digest) == checksum:
        return True
    if is_match := _digest_like(digest, data) == digest:
        _keep(digest, checksum)
    return is_match


def _keep(digest: str, checksum: int) -> None:
    if len(_checksums) >= _MOST_KEPT:
        _checksums.clear()
    _checksums[digest] = checksum


def _digest_like(digest: str, data: bytes) -> str:
    if digest.startswith("git:"):
        blob = b"blob %d\x00" % len(data) + data
        return f"git:{hashlib.sha1(blob, usedforsecurity=False).hexdigest()}"
    return f"sha256:{hashlib.sha256(data).hexdigest()}"
