"""What each version of the bundle holds. A released version's entry never changes.

Only these fields are written and read, so a new field on one of our classes cannot alter a bundle. To put one in, add
a version. manifest.json and report.json are the API's own documents, which only ever gain fields. From version 2,
manifest.json has the replies' `source`, and a signed bundle has attestation.json, which is about all the other files.
"""

from dataclasses import dataclass, replace

FILES = ("manifest.json", "prompts.jsonl", "items.jsonl", "responses.jsonl", "report.json", "report.md")
CHECKSUMS = "SHA256SUMS"
# What an audit's bundle is known by. It has the API's report, beside the bundles of its runs.
AUDIT_FILE = "audit.json"


@dataclass(frozen=True)
class LineFields:
    """Of a line in prompts.jsonl, beside its `setting`; in items.jsonl; and in responses.jsonl."""

    prompt: tuple[str, ...]
    item: tuple[str, ...]
    response: tuple[str, ...]


_FIRST = LineFields(
    prompt=("text", "answer_prefix"),
    item=("name", "cluster", "factors", "facts", "image", "digest"),
    response=(
        *("position", "setting", "item", "factors", "mirrored", "repeat", "prompt", "answer_prefix"),
        *("reply", "probabilities", "outcome", "read_as", "note", "details", "error", "stop", "vendor_stop"),
        *("served_model", "request_id", "usage", "latency_ms", "cached", "answered_at"),
    ),
)
FIELDS = {1: _FIRST, 2: replace(_FIRST, response=(*_FIRST.response, "thinking"))}
VERSION = max(FIELDS)
