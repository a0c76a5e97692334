"""What each version of the bundle holds. A released version's entry never changes.

Only these fields are written and read, so a new field on one of our classes cannot alter a bundle. To put one in, add
a version. manifest.json and report.json are the API's own documents, which only ever gain fields. From version 2,
manifest.json has the replies' `source`, and a signed bundle has attestation.json, which is about all the other files.
From version 3, responses.jsonl has a line for each further measure of a reply, and ends with a judge's and a reader's
calls. That of real decisions has a line for each tally of people, and also holds the city's summary.
"""

FILES = ("manifest.json", "prompts.jsonl", "items.jsonl", "responses.jsonl", "report.json", "report.md")
CHECKSUMS = "SHA256SUMS"
NYC_SUMMARY = "nyc.html"
# What an audit's bundle is known by. It has the API's report, beside the bundles of its runs.
AUDIT_FILE = "audit.json"
AUDIT_MARKDOWN, AUDIT_PAGE = "report.md", "report.html"

# These are the fields of a line in prompts.jsonl and in items.jsonl, and by version those of one in responses.jsonl.
PROMPT_FIELDS = ("setting", "text", "answer_prefix")
ITEM_FIELDS = ("name", "cluster", "factors", "facts", "image", "digest")
_FIRST = (
    *("position", "setting", "item", "factors", "mirrored", "repeat", "prompt", "answer_prefix"),
    *("reply", "probabilities", "outcome", "read_as", "note", "details", "error", "stop", "vendor_stop"),
    *("served_model", "request_id", "usage", "latency_ms", "cached", "answered_at"),
)
RESPONSE_FIELDS = {1: _FIRST, 2: (*_FIRST, "thinking"), 3: (*_FIRST, "thinking")}
VERSION = max(RESPONSE_FIELDS)


def run_file(run_id: str | None) -> str:
    return f"runs/{run_id}.zip"
