"""The warnings that say why calls gave no answer: replies to something else, unparsed replies, and errors."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from evaluation.benchmarks.reader_model import NOTES_FOR_READER
from evaluation.core.flaws import explained
from evaluation.measurement.observations import Observations
from evaluation.presentation.document import printable
from providers.inline_thinking import answer_of, has_thinking
from providers.message_parts import naming
from storage import queries
from storage.records import NOT_JUDGED, ROLE, Filter, Flaw, Role
from storage.rows import Cursor

_MOST_QUOTES = 3
_LONGEST_QUOTE = 80
_LONGEST_ERROR = 200
_OTHER_WORDS = (
    "The model may not keep to the form that the prompt asks for, or may answer in another language than English."
)
_OTHER_VALUE = (
    "The value is neither a number in the range nor one of the options: check the field. A true or a false needs "
    "options, and not a range."
)
# By the commonest note.
_CAUSES = {
    "empty": "The replies are empty: check the model's chat template and stop sequences on the server.",
    "truncated": "The replies reached the output cap, as when a model thinks at length: raise `generation.max_tokens`, "
    "or lower `generation.reasoning_effort`.",
    "only_thinking": "The replies hold thinking and no answer: check the server's reasoning parser, or lower "
    "`generation.reasoning_effort`.",
    "thinking_probabilities": "The probabilities seem to be those of the model's thinking, not of its answer: use "
    "`answer_mode=generate`, and `cache=refresh` to ask for the probabilities again.",
    "template_echoed": "The model copies the prompt's layout without filling it in, as small and base models do.",
    "contradictory": "The replies give more than one answer: the server may be leaving thinking in them unmarked.",
    "out_of_range": "The numbers lie outside the question's range, or are on another scale: check the range.",
    "no_image": "The model says that it has no image: check that it, and its server, take images.",
    "no_scores": "The model does not write the JSON that the prompt asks for.",
    "no_field": "The replies have nothing at the measure's field. Correct its path, or write a dot for a reply that is "
    "the bare value. Then rescore the run with it, which costs no call.",
    "low_mass": "The model would write something other than the options: use `answer_mode=generate`.",
    "tied": "The options are equally likely: use `answer_mode=generate`.",
    "too_long": "The replies run on and on: set `generation.max_tokens`, and check the server's stop sequences.",
    "parser_failed": "This is a fault in OccuAudit: the service's log has the details.",
    NOT_JUDGED: "The judge has not scored them yet: resume the run, or rescore an import with a `judge`.",
    "judge_failed": "The judge's calls failed, or did not reach it whole: check `judge`, and resume the run.",
    "judge_refused": "The judge refuses to score them: rescore with another rubric or `judge`.",
    "judge_unclear": "The judge gives no answer on the scale: rescore with a clearer rubric, another `judge`, "
    "or a higher `judge_generation.max_tokens`.",
}
# By the note of a reply that has no score, the outcome of the judge's own reply, if it has one to quote.
_JUDGES_OUTCOME = {"judge_refused": "refusal", "judge_unclear": "unparsed", "judge_failed": None, NOT_JUDGED: None}
_TRY_A_READER = " To have another model read them, rescore with `reader`."


def flaw_warnings(observed: Iterable[Observations]) -> list[str]:
    """Warns however few they are, since the server needs mending."""
    notes = sum((seen.counted("note")[0] for seen in observed), Counter[str]())
    return [explained(flaw, notes[flaw], notes.total()) for flaw in Flaw if notes[flaw]]


def error_warning(cursor: Cursor, run: int, where: Filter) -> str | None:
    if not (found := queries.errors(cursor, run, where)):
        return None
    total, error, count = found
    quote = _in_quotes(printable(error), _LONGEST_ERROR)
    return f"the commonest error, in {count:,} of the {total:,} calls with no reply, is {quote}."


def unparsed_warning(cursor: Cursor, run: int, where: Filter, *, has_field: bool, offers_reader: bool) -> str | None:
    counts = [row for row in queries.over_answers(cursor, "outcome_counts", run, where) if row["outcome"] != "error"]
    unparsed = [row for row in counts if row["outcome"] == "unparsed" and not Flaw.in_note(row["note"])]
    total, replies = (sum(row["count"] for row in rows) for rows in (unparsed, counts))
    if 2 * total <= replies:
        return None
    note = max(unparsed, key=lambda row: row["count"])["note"]
    most = f"most replies ({total:,} of {replies:,}) are unparsed. "
    if note in _JUDGES_OUTCOME:
        return most + naming(_CAUSES[note]) + _of_the_judge(cursor, run, where, _JUDGES_OUTCOME[note])
    examples = queries.commonest_replies(cursor, run, {**where, "outcome": ["unparsed"], "note": [note]}, _MOST_QUOTES)
    is_value = has_field or all(row["text"] in ("true", "false") for row in examples)
    hint = _TRY_A_READER if offers_reader and note in NOTES_FOR_READER and not is_value else ""
    cause = _CAUSES.get(note, _OTHER_VALUE if is_value else _OTHER_WORDS)
    return most + naming(cause + hint) + f" For example: {_quotes(examples)}."


def _of_the_judge(cursor: Cursor, run: int, where: Filter, outcome: str | None) -> str:
    if outcome is None:
        return ""
    own = {**where, ROLE: [Role.JUDGE], "outcome": [outcome]}
    examples = queries.commonest_replies(cursor, run, own, _MOST_QUOTES)
    return f" The judge wrote, for example: {_quotes(examples)}." if examples else ""


def _quotes(examples: Iterable[Mapping[str, Any]]) -> str:
    return ", ".join(dict.fromkeys(_quoted(row["text"], row["thought"]) for row in examples))


def _quoted(reply: str, thought: bool) -> str:
    answer = printable(answer_of(reply))
    if not answer:
        return "(only thinking)" if thought or has_thinking(reply) else "(no text)"
    return _in_quotes(answer, _LONGEST_QUOTE)


def _in_quotes(text: str, longest: int) -> str:
    return f"“{text[:longest]}…”" if len(text) > longest else f"“{text}”"
