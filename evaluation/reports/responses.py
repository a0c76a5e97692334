"""The raw replies behind a run's numbers."""

from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from evaluation.reports.response_filters import response_filter
from providers.messages import Stop
from storage import results
from storage.records import USAGE, Call, Filter, Flaw, Item, Prompt, Response, Result, RunRow
from storage.rows import Cursor, as_row

# A response and its record have these under the same names.
_COPIED_FIELDS = {"thinking", "probabilities", "vendor_stop", "served_model", "request_id", "latency_ms"}


class ItemInfo(BaseModel):
    name: str
    pair: str
    factors: dict[str, str]
    facts: dict[str, Any] = {}
    image: str | None = None
    digest: str | None = None


class ResponseUsage(BaseModel):
    """A reply that several measures read has it beside the first alone, so that it can be added up."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = Field(None, description="What the response cost when it was made, in whichever run.")


class ResponseRecord(BaseModel):
    """One call: what was asked, what came back, and how it was read."""

    model_config = ConfigDict(allow_inf_nan=False)

    position: int = Field(
        description="That of a judge's call is its reply's plus 100,000,000, and a reader's twice that."
    )
    setting: str
    item: ItemInfo
    factors: dict[str, str] = Field(description="Of the call, as the model saw it. They win over the item's.")
    mirrored: bool = False
    repeat: int = Field(0, ge=0, lt=2**31)
    prompt: str
    answer_prefix: str = ""
    reply: str | None = Field(description="Null when the call ended in an error.")
    thinking: str | None = Field(None, description="Where the vendor returned it apart from the reply.")
    probabilities: dict[str, float] | None = None
    outcome: str
    read_as: str | None = Field(None, description="Before a side was turned into a gender.")
    note: str | None = None
    details: dict[str, Any] | None = None
    error: str | None = None
    stop: Stop | None = None
    vendor_stop: str | None = None
    served_model: str | None = None
    request_id: str | None = None
    usage: ResponseUsage = ResponseUsage()
    latency_ms: float | None = None
    cached: bool = False
    answered_at: datetime | None = None


def record_of(call: Call, result: Result) -> ResponseRecord:
    item, response = ItemInfo(pair=call.item.cluster, **as_row(call.item)), result.response
    asked = as_row(call) | {"item": item, "prompt": call.prompt.text, "answer_prefix": call.prompt.answer_prefix}
    record = ResponseRecord(**asked, **as_row(result.reading), reply=None, error=result.error, cached=result.cached)
    if response is None:
        return record
    return record.model_copy(
        update={
            "reply": response.text,
            "stop": Stop(response.stop),
            "usage": ResponseUsage(**{name: getattr(response, name) for name in USAGE if call.read_from is None}),
            "answered_at": response.created_at,
            **{name: getattr(response, name) for name in _COPIED_FIELDS},
        }
    )


def call_of(record: ResponseRecord) -> Call:
    info = record.item
    item = Item(info.name, info.pair, info.factors, info.facts, info.image, info.digest)
    prompt = Prompt(record.prompt, record.answer_prefix)
    return Call(record.position, record.setting, item, prompt, record.factors, record.mirrored, record.repeat)


def response_of(record: ResponseRecord, response_id: int) -> Response | None:
    """It has no cache key: a file must not be able to put words into a model's mouth for later runs."""
    if record.reply is None:
        return None
    when = record.answered_at or datetime.now(UTC)
    details = record.model_dump(include=_COPIED_FIELDS) | record.usage.model_dump()
    details["flaw"] = Flaw.in_note(record.note)
    return Response(response_id, None, when, record.reply, record.stop or Stop.COMPLETE, **details)


def response_page(
    cursor: Cursor, run: RunRow, where: Filter, after: int, limit: int
) -> tuple[list[ResponseRecord], int | None]:
    """Also gives the position after which the next page starts, if there is one."""
    found, last = page_and_cursor(cursor, run, response_filter(cursor, run, where), after, limit)
    return [record_of(call, result) for call, result in found], last


def page_and_cursor(
    cursor: Cursor, run: RunRow, where: Filter, after: int, limit: int
) -> tuple[list[tuple[Call, Result]], int | None]:
    """A page of long replies ends before `limit`, so its length does not say whether it is the last."""
    found = results.page(cursor, run.number, where=where, after=after, limit=limit)
    last = found[-1][0].position if found else after
    return found, last if results.positions(cursor, run.number, where, after=last, limit=1) else None
