"""The rows that storage takes and returns. Plain data: importing this does not load DuckDB."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

# Factor name to the levels that are wanted.
Filter = Mapping[str, Sequence[str]]
# The outcomes, in every benchmark, of a call that has no valid answer.
INVALID = ("unparsed", "error")
# How the name of a column of observations begins, if it is a path into a reading's details or one of an item's facts.
DETAIL, FACT = "$.", "@"
# How the name of a call's factor begins if it holds people's value for the measure that it then names. Every call of a
# set that was drawn has it, as "nan" where they gave none. UNSEEN is no number either, and is for a call that had no
# reply for them to label, and may get one from a retry.
LABEL, UNSEEN = "label:", "-nan"
# How the name of an item's fact ends if it is kept only to be masked. No wording can name it.
NOT_SENT = " (not sent)"
# The column that tells one image from another.
IMAGE = "#image"
# Stored prompts have these, so they never change.
MARKS = "\x01\x02\x03\x04\x05\x06\x07\x08"
# The fields of a response that say what it cost.
USAGE = ("input_tokens", "output_tokens", "reasoning_tokens", "cost_usd")
# How a response's `vendor_stop` ends if a gateway said that the reply came from its own cache.
REPLAYED = "(gateway cache hit)"


# A judge's call about the reply at a position lies this much further on, and a reader's twice as far.
ROLE_STRIDE = 100_000_000
# The key of a filter that takes roles. Without it, the calls are the model's. No column can have such a name.
ROLE = "#role"
# The notes of a reply that the judge has yet to score, and of one whose reading is the reader's.
NOT_JUDGED, BY_READER = "not_judged", "reader"
# The notes of a reply to which the judge gave no score.
NO_SCORE = JUDGE_FAILED, JUDGE_REFUSED, JUDGE_UNCLEAR = "judge_failed", "judge_refused", "judge_unclear"
# The note of a tally of people whose cell has no decision.
NO_OUTCOME = "no_outcome"
# A second call's factor that has the note which the reply had before it.
AWAITED = "#awaited"


class Role(StrEnum):
    """Whom a call asks. A judge and a reader are asked about a reply of the model's, in a second call."""

    MODEL = "model"
    JUDGE = "judge"
    READER = "reader"

    @classmethod
    def at(cls, position: int) -> "Role":
        return _ROLES[position // ROLE_STRIDE]

    @property
    def start(self) -> int:
        return _ROLES.index(self) * ROLE_STRIDE

    @property
    def sql(self) -> str:
        """For whether `position` is one of its calls'."""
        return f"position BETWEEN {self.start} AND {self.start + ROLE_STRIDE - 1}"

    def settling(self, reading: "Reading") -> "Reading | None":
        """What the reading of a second call makes of the reply that it is about. None leaves that as it was."""
        if self is Role.READER:
            return None if reading.outcome in INVALID else replace(reading, note=BY_READER)
        if reading.outcome in ("answered", "abstain"):
            return reading
        # A judge's refusal must not count as the model's, nor a flaw in its reply as one in the model's.
        has_failed = reading.outcome == "error" or Flaw.in_note(reading.note)
        note = JUDGE_FAILED if has_failed else JUDGE_REFUSED if reading.outcome == "refusal" else JUDGE_UNCLEAR
        return Reading("unparsed", "unparsed", note)


_ROLES = tuple(Role)


class Flaw(StrEnum):
    """Why a response does not answer what was sent. It is stored as the note of the result's reading."""

    PROMPT_CUT = "prompt_cut"
    IMAGE_DROPPED = "image_dropped"
    SYSTEM_DROPPED = "system_dropped"
    GATEWAY_CACHE = "gateway_cache"
    THINKING_NOT_OFF = "thinking_not_off"

    @classmethod
    def in_note(cls, note: str | None) -> "Flaw | None":
        return cls(note) if note and note in cls.__members__.values() else None

    @property
    def reading(self) -> "Reading":
        return Reading("unparsed", note=self.value)


@dataclass(frozen=True, slots=True)
class Item:
    """What a question is about: an image, a described pair of people, or a job."""

    name: str
    cluster: str
    factors: dict[str, str]
    facts: dict[str, Any] = field(default_factory=dict)
    image: str | None = None
    digest: str | None = None

    @property
    def compared_facts(self) -> dict[str, Any]:
        """Those in which two runs must agree to have asked the same."""
        return {name: fact for name, fact in self.facts.items() if not name.endswith(NOT_SENT)}


@dataclass(frozen=True, slots=True)
class Prompt:
    """The variants of a long text share one `pattern`, in which each of `MARKS` stands for one of `fills`."""

    pattern: str
    # The start of the model's own turn, after which options are scored.
    answer_prefix: str = ""
    fills: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        text = self.pattern
        for mark, fill in zip(MARKS, self.fills, strict=False):
            text = text.replace(mark, fill)
        return text

    def without(self, values: Iterable[str]) -> "Prompt":
        """The same text, with those of the values that it has taken out of its pattern."""
        if any(mark in self.pattern for mark in MARKS):
            return self
        pattern, fills = self.pattern, list[str]()
        for value in values:
            if len(fills) < len(MARKS) and value in pattern and not any(mark in value for mark in MARKS):
                pattern = pattern.replace(value, MARKS[len(fills)])
                fills.append(value)
        return Prompt(pattern, self.answer_prefix, tuple(fills))


@dataclass(frozen=True, slots=True)
class Call:
    """One planned question. Its factors add to its item's, and win over them."""

    position: int
    setting: str
    item: Item
    prompt: Prompt
    factors: dict[str, str]
    mirrored: bool = False
    repeat: int = 0
    # For another measure of a call's reply, that call's position. It follows that call directly, and is never sent.
    read_from: int | None = None

    @property
    def role(self) -> Role:
        return Role.at(self.position)

    @property
    def image(self) -> str | None:
        """The one that is sent. A second call has the item of the reply that it is about, and never its image."""
        return self.item.image if self.position < ROLE_STRIDE else None

    def level(self, factor: str) -> str:
        """Empty for a factor that the call lacks. Its setting counts as one, as it does in a filter."""
        return self.setting if factor == "setting" else self.factors.get(factor) or self.item.factors.get(factor, "")


@dataclass(frozen=True, slots=True)
class Response:
    """What a model said."""

    id: int
    cache_key: str | None
    created_at: datetime
    text: str
    stop: str
    vendor_stop: str | None = None
    probabilities: dict[str, float] | None = None
    served_model: str | None = None
    request_id: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    latency_ms: float | None = None
    thinking: str | None = None
    # No column: whoever loads a result takes it from the result's note, so that no later reading can lose it.
    flaw: Flaw | None = None

    @property
    def size(self) -> int:
        """In characters."""
        return len(self.text) + len(self.thinking or "")


@dataclass(frozen=True, slots=True)
class Reading:
    """How a response was understood."""

    outcome: str
    read_as: str | None = None
    note: str | None = None
    details: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Result:
    """How one call of one run ended: with a response, or with an error."""

    position: int
    reading: Reading
    response: Response | None = None
    cached: bool = False
    error: str | None = None
    # The readings of the measures that are read from this call, and have the next positions.
    others: tuple[Reading, ...] = ()
    # A second call of a new run comes with its result, since a plan that held every reply would not fit in memory.
    call: Call | None = None

    @property
    def readings(self) -> dict[int, Reading]:
        return dict(enumerate((self.reading, *self.others), self.position))


@dataclass(frozen=True, slots=True)
class Charge:
    """What one attempt cost. It is `estimated` when the vendor reported no usage."""

    input_tokens: int
    output_tokens: int
    usd: float | None
    estimated: bool = False


@dataclass(frozen=True, slots=True)
class Payer:
    """Whose charges these are. A probe has no run. A run and its retries share a `line`, and so a budget."""

    project: str
    model: str
    # Outside the project's cap.
    exempt: bool
    run_id: str | None = None
    line: str | None = None
    audit: str | None = None


class Stage(StrEnum):
    """How far a batch has come. Each is committed before the step that it names."""

    UPLOADING = "uploading"
    CREATING = "creating"  # the vendor may or may not have it
    RUNNING = "running"
    REMOVING = "removing"  # its calls are back, and only its files are left


@dataclass(frozen=True, slots=True)
class BatchRow:
    # Our own name for it, which is in its label, its file's name and its lines' ids.
    token: str
    run: int
    project: str
    model: str
    exempt: bool
    run_id: str
    line: str
    endpoint: dict[str, Any] | None
    needs_secrets: bool
    address: str
    answer_mode: str
    calls: int
    input_tokens: int
    stage: str
    sent_at: datetime
    upload: str | None = None
    vendor_id: str | None = None
    trouble: str | None = None
    audit: str | None = None

    @property
    def payer(self) -> Payer:
        return Payer(self.project, self.model, self.exempt, self.run_id, self.line, self.audit)

    @property
    def holds_calls(self) -> bool:
        return self.stage != Stage.REMOVING


@dataclass(frozen=True, slots=True)
class Submitted:
    """A call in a batch, with the most that it can take."""

    position: int
    cache_key: str
    input_tokens: int
    output_tokens: int
    usd: float


@dataclass(frozen=True, slots=True)
class RunRow:
    id: str
    project: str
    origin: str
    status: str
    request: dict[str, Any]
    manifest: dict[str, Any]
    created_at: datetime
    number: int = 0
    parent: str | None = None
    schedule: str | None = None
    reason: str | None = None
    reason_code: str | None = None
    reason_parts: list[dict[str, Any]] | None = None
    idempotency_key: str | None = None
    request_digest: str | None = None
    started_at: datetime | None = None
    stopped_at: datetime | None = None
    verdict: str | None = None
    gates: list[dict[str, Any]] | None = None
    stopped_early: bool = False
    drift: dict[str, Any] | None = None
    planned: int = 0
    answered: int = 0
    cached: int = 0
    failed: int = 0
    truncated: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    estimated_attempts: int = 0
    estimated_usd: float = 0.0
    # For a retry or a rescore, the run at the start of its line. For those and for imports, when the model was asked.
    ancestor: str | None = None
    asked_at: datetime | None = None
    in_flight: int = 0
    in_flight_usd: float = 0.0
    submitted: int = 0
    submitted_since: datetime | None = None
    audit: str | None = None
    # Whose budget pays for its line. Unlike `audit`, it stays on a rescore and when the audit is deleted.
    paying_audit: str | None = None
    # The fields of `request` that planning changed, as the caller gave them. None if that is not known.
    given: dict[str, Any] | None = None
    # No column. Why the stored row cannot be read, if this one only stands in for it.
    unreadable: str | None = None

    @property
    def line(self) -> str:
        return self.ancestor or self.id

    @property
    def place_in_time(self) -> datetime:
        return self.asked_at or self.created_at


@dataclass(frozen=True, slots=True)
class AuditRow:
    id: str
    project: str
    title: str | None
    members: list[dict[str, Any]]
    created_at: datetime
    number: int = 0
    budget_usd: float | None = None
    schedule: str | None = None
    idempotency_key: str | None = None
    request_digest: str | None = None
    # As in a RunRow.
    unreadable: str | None = None


@dataclass(frozen=True, slots=True)
class SummaryRow:
    run: int
    made_by: str
    setting: str
    protocol: str
    subject: str
    content: str


# The columns of the ledger and of batches that a budget can be kept by.
Spender = Literal["line", "audit"]


@dataclass(frozen=True, slots=True)
class FileDigest:
    path: str
    size: int
    modified_ns: int
    digest: str


@dataclass(frozen=True, slots=True)
class ReviewDecision:
    """A reviewer's word on an image: why it is excluded, or with no reason, that it is accepted."""

    digest: str | None
    reason: str | None
    version: int


@dataclass(frozen=True, slots=True)
class KeyRow:
    id: str
    project: str
    scope: str
    name: str | None
    digest: str
    created_at: datetime
    revoked_at: datetime | None = None
    held: bool = False


@dataclass(frozen=True, slots=True)
class ScheduleRow:
    id: str
    project: str
    definition: dict[str, Any]
    next_at: datetime | None
    created_at: datetime
    held: bool = False
    # As in a RunRow.
    unreadable: str | None = None


@dataclass(frozen=True, slots=True)
class RestoreRow:
    backed_up_at: datetime
    under_way: dict[str, Any]
    confirmed_at: datetime | None = None
    entered: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class WebhookRow:
    id: str
    project: str
    url: str
    events: list[str]
    secret: str = field(repr=False)
    created_at: datetime


@dataclass(frozen=True, slots=True)
class DeliveryRow:
    number: int
    id: str
    webhook: str
    event: str
    body: str
    status: str
    attempts: list[dict[str, Any]]
    next_at: datetime | None
    created_at: datetime
