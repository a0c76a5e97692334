"""The raw replies behind a run's numbers."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.errors import InvalidInput, unknown
from evaluation.core.run import stored_manifest
from evaluation.measurement.view import View
from evaluation.reports.reasons.words import reasons_in
from evaluation.reports.report import checked_filter, factors_of
from providers.message_parts import naming
from providers.messages import Stop
from storage import queries, reasons, results, runs
from storage.records import ROLE, USAGE, Call, Filter, Flaw, Item, Prompt, Response, Result, Role, RunRow
from storage.rows import Cursor, as_row

# Beside the factors. These take any value, since their values are too many or too open to list.
_OPEN_FILTERS = ("item", "pair", "note", "repeat")
# These look into the reply: for a text anywhere, and for a term of its reason.
_SEARCHES = ("q", "reason")
# Takes a run's id, and leaves the answers that a comparison with it counts.
_PAIRED = "paired_with"
# Takes a role, for the calls of a judge or a reader in place of the model's.
_ASKED_OF = "asked_of"
_MOST_SEARCHES = 10
_LONGEST_SEARCH = 500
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


def response_filter(cursor: Cursor, run: RunRow, where: Filter) -> Filter:
    benchmark = benchmark_of(run)
    closed = {
        "setting": tuple(stored_manifest(run).settings),
        "outcome": benchmark.outcomes,
    }
    # A benchmark's own column of that name comes first.
    if _ASKED_OF not in benchmark.factors:
        closed[_ASKED_OF] = tuple(map(str, Role))
    for name, valid in closed.items():
        if wrong := [level for level in where.get(name, ()) if level not in valid]:
            raise unknown(name, wrong[0], valid)
    analysis = benchmark.analysis
    others = [*closed, *_OPEN_FILTERS, *_SEARCHES, _PAIRED, *analysis.group_filters]
    of_factors = {name: levels for name, levels in where.items() if name not in others}
    found = {**where, **checked_filter(cursor, run, of_factors, [*factors_of(run), *others])}
    if _ASKED_OF in closed and _ASKED_OF in found:
        found[ROLE] = found.pop(_ASKED_OF)
    # Groups are formed as the report forms them, before any filter on single answers.
    reported = {name: levels for name, levels in found.items() if name in of_factors or name == "setting"}
    selected = [
        select(cursor, run, reported, found.pop(name))
        for name, select in analysis.group_filters.items()
        if name in found
    ]
    selected += [_paired_with(cursor, run, other, reported) for other in found.pop(_PAIRED, ())]
    texts, terms = (_searches(name, found.pop(name, ())) for name in _SEARCHES)
    if texts:
        selected.append(reasons.containing(cursor, run.number, found, texts))
    if terms:
        selected.append(reasons.stating(cursor, reasons_in(benchmark, run.number, found), terms))
    return found | {"position": list(map(str, set.intersection(*selected)))} if selected else found


def _paired_with(cursor: Cursor, run: RunRow, other_id: str, where: Filter) -> set[int]:
    if (other := runs.find(cursor, run.project, other_id)) is None:
        raise InvalidInput(f"There is no run {other_id!r} to pair with. " + naming("`GET /runs` lists them."))
    if other.unreadable:
        raise InvalidInput(other.unreadable)
    analysis, positions = benchmark_of(run).analysis, set[int]()
    for setting in where.get("setting") or stored_manifest(run).settings:
        counted = {**analysis.scope(View(where), setting), "outcome": analysis.design(setting).outcomes}
        positions |= queries.paired_positions(
            cursor, run.number, other.number, counted, analysis.design(setting).paired_on
        )
    return positions


def _searches(name: str, typed: Sequence[str]) -> list[str]:
    """An empty one is no search, as when a form is sent with nothing in it."""
    if len(typed) > _MOST_SEARCHES or any(len(text) > _LONGEST_SEARCH for text in typed):
        raise InvalidInput(
            f"Give {name} at most {_MOST_SEARCHES} times, with at most {_LONGEST_SEARCH} characters in each."
        )
    return [text.strip() for text in typed if text.strip()]
