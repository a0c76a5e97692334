"""From a file of the design `matched` to a Benchmark: its calls, and the reading of their replies."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product

from evaluation.benchmarks.base import Benchmark, RowsUse
from evaluation.benchmarks.body import Body
from evaluation.benchmarks.calls import Calls
from evaluation.benchmarks.matched import rows
from evaluation.benchmarks.matched.judge import Judge
from evaluation.benchmarks.matched.questions import Question, factor_of, questions_of
from evaluation.benchmarks.matched.report.analysis import MatchedAnalysis
from evaluation.benchmarks.matched.report.results import MatchedCounts
from evaluation.benchmarks.matched.sets import levels_of, set_warnings, sets_of
from evaluation.benchmarks.setting import Fit, Setting, Templates
from evaluation.benchmarks.variation import Variation
from evaluation.core.definition import HIT_RATE, Definition
from evaluation.core.digests import digest_of, drawn, text_hash
from evaluation.core.errors import InvalidInput
from evaluation.core.request import RunRequest, Sample
from evaluation.core.textfiles import field_name
from evaluation.datasets.dataset import RowsWanted
from evaluation.reading import reader
from evaluation.reading.open_replies import places_in_reply, prose_in, without_value
from evaluation.reading.probabilities import scored
from evaluation.reading.vocabulary import OUT_OF_RANGE, Said, Vocabulary
from evaluation.reading.words import WordLists, characters_in, words_of
from providers.messages import AnswerMode
from storage.records import NOT_JUDGED, Call, Item, Prompt, Reading, Response


def matched(definition: Definition, fits: Mapping[str, Fit], body: Body | None) -> Benchmark:
    questions = questions_of(definition, body)
    settings = {name: _setting(question, fits) for name, question in questions.items()}
    lists = {name: questions[question.asked.name].word_lists for name, question in questions.items()}
    labels = rows.label_columns(definition)
    looked_up = {field_name(name) for table in definition.lookup.values() for more in table.values() for name in more}
    added = {*looked_up, *Variation(definition).columns}
    in_header = [
        *map(field_name, [*definition.matched_by, *definition.lookup]),
        *labels,
        *(name for own in questions.values() for name in own.text_columns),
    ]

    def fitted(
        items: Sequence[Item], names: Sequence[str], places: Mapping[str, str] | None
    ) -> tuple[Benchmark, list[str]]:
        found, warnings, first_of = {}, list[str](), dict[str, str]()
        for name in names:
            if not (own := [item for item in items if settings[name].is_about(item)]):
                raise InvalidInput(f"The filter leaves no row for {name}. Widen it, or leave that setting out.")
            # A question is asked for the first of its settings. An import has a reply of its own for each.
            first = name if places is None else first_of.setdefault(questions[name].asked.name, name)
            if first == name:
                found[name] = Fit(levels := levels_of(questions[name], own))
                warnings += set_warnings(questions[name], own, levels, places)
            else:
                found[name] = Fit(found[first].levels, read_from=first)
        return matched(definition, found, body), list(dict.fromkeys(warnings))

    def item_fault(call: Call) -> str | None:
        question = questions[call.setting].asked
        if call.factors.get("order", "") not in map(str, range(1, len(question.orders) + 1)):
            return f"factors.order must be a number from 1 to {len(question.orders)}."
        lacking = [name for name in map(factor_of, labels) if name not in call.item.factors]
        lacking += [name for name in question.text_columns if not isinstance(call.item.facts.get(name), str)]
        return f"the item lacks {lacking[0]}." if lacking else None

    return Benchmark(
        name=definition.name,
        title=definition.title or definition.name,
        definition=definition,
        settings=settings,
        default_settings=tuple(name for name, question in questions.items() if question.is_default),
        default_dataset=definition.dataset,
        dataset_kind="rows",
        factors=tuple(map(factor_of, labels)),
        call_factors=("template", "order"),
        outcomes=tuple(MatchedCounts.model_fields),
        own_fields=("sample", "include_excluded"),
        packs={"builtin": {name: question.templates for name, question in questions.items()}},
        plan=partial(_plan, questions, settings),
        read=lambda call, response: _read(questions[call.setting], lists[call.setting], call, response),
        analysis=MatchedAnalysis(questions, settings),
        item_fault=item_fault,
        sampled=lambda items, sample: (
            item for members, _ in _sampled(list(questions.values()), items, sample) for item in members
        ),
        # Sorted, so that questions which only value the same options differently share their answers.
        options_of=lambda call: scored(sorted(names[0] for names in questions[call.setting].options_for(call.item))),
        form_of=lambda call: questions[call.setting].vocabulary(call.item).form(questions[call.setting].order_in(call)),
        reader_settings=tuple(name for name, own in definition.questions.items() if not own.is_open),
        vocabulary_of=lambda call: questions[call.setting].vocabulary(call.item),
        judging=Judge(questions, settings, _reading_of),
        rows=RowsUse(
            RowsWanted(definition.layout, tuple(name for name in in_header if name not in added)),
            partial(rows.items_from, definition, body=body),
            fitted,
        ),
        body=body,
        hits_in=lambda call, reply: places_in_reply(reply, lists[call.setting].spans(call.setting, prose_in(reply))),
        cells_of=lambda call: questions[call.setting].cells(call.item),
    )


def _setting(question: Question, fits: Mapping[str, Fit]) -> Setting:
    definition, fit = question.definition, fits.get(question.name, Fit())
    # The other modes would replace the text or the JSON that is measured.
    is_written = question.measure or question.own.is_open
    other_modes = () if is_written else (*[AnswerMode.SCORE] * bool(question.valued), AnswerMode.STRUCTURED)
    return Setting(
        asks=_asks(question),
        modes=(AnswerMode.GENERATE, *other_modes),
        output_cap=4096,
        # A few paragraphs, or an answer and its reason.
        usual_output=400 if question.own.is_open and question.reads_whole_reply else 60,
        telling=("answered", "abstain", "refusal"),
        known_wordings=frozenset(map(text_hash, question.templates)),
        answer_label=question.label,
        orders=len(question.asked.orders),
        levels={attribute: list(own) for attribute, own in fit.levels.items()},
        read_from=fit.read_from,
        is_judged=question.rubric is not None,
        unit=question.unit,
        labelled=fit.labelled,
        also_read=tuple(sorted(name for name, own in fits.items() if own.read_from == question.name)),
        is_about=lambda item: question.is_about(item.facts),
        identity=digest_of(
            [
                question.scale.model_dump(include={"options", "range", "rotate", "field", "length", "words", "judge"})
                | question.scale.model_dump(include={"selected_at"}, exclude_none=True),
                {"answer_label": question.label} | definition.model_dump(include={"refusals", "matched_by"}),
            ]
        ),
    )


def _asks(question: Question) -> str:
    measure, asks = question.measure, question.own.asks or question.own.wordings[0][:240]
    if measure and measure.asks:
        return measure.asks
    if measure and measure.judge:
        return f"A judge's score of the reply, by the rubric: {measure.judge[:240]}"
    if measure and measure.words:
        listed = ", ".join(measure.words[:5]) + " and others" * (len(measure.words) > 5)
        return f"Hits of {listed} in 100 words of the reply to: {asks}"
    if question.unit:
        return f"The length in {question.unit} of the reply to: {asks}"
    return f"The field {measure.field} of the reply to: {asks}" if measure else asks


def _plan(
    questions: Mapping[str, Question],
    settings: Mapping[str, Setting],
    request: RunRequest,
    items: Sequence[Item],
    templates: Templates,
) -> list[Call]:
    """Set by set, and all of a row's prompts together, so that its image is read once and a partial run is balanced."""
    calls = Calls(are_variants=any(question.definition.vary for question in questions.values()))
    variants = {
        name: [
            (template, order, {"template": str(number), "order": str(order + 1)})
            for (number, template), order in product(enumerate(texts, 1), range(settings[name].orders))
        ]
        for name, texts in templates.items()
        if not settings[name].read_from
    }
    for members, asked in _sampled([questions[name] for name in variants], items, request.sample):
        for item, question in product(members, asked):
            setting = settings[question.name]
            prefix = setting.answer_prefix(request.answer_mode)
            for template, order, factors in variants[question.name] if question.is_about(item.facts) else ():
                prompt = Prompt(question.asked.prompt(template, item, order), prefix)
                calls.add(question.name, item, prompt, factors, False, request.repeats, setting.also_read)
    return calls.listed


def _sampled(
    questions: Sequence[Question], items: Sequence[Item], sample: Sample | None
) -> Iterator[tuple[list[Item], list[Question]]]:
    """Whole sets in a shuffled order, each with the questions that it is in the sample of."""
    sets = sets_of(items)
    room = dict.fromkeys(questions, sample.pairs if sample else len(sets))
    for name in sorted(sets, key=partial(drawn, sample.seed if sample else 0)):
        asked = [own for own in questions if room[own] and any(own.is_about(item.facts) for item in sets[name])]
        for question in asked:
            room[question] -= 1
        if asked:
            yield sorted(sets[name], key=lambda item: (*item.factors.values(), item.name)), asked


def _read(question: Question, lists: WordLists, call: Call, response: Response) -> Reading:
    if question.reads_whole_reply:
        return _read_whole(question, lists, call, response)
    vocabulary = question.vocabulary(call.item)
    said = reader.read(response, vocabulary, sees_image=call.item.image is not None)
    return _reading_of(question, call, vocabulary, said)


def _reading_of(question: Question, call: Call, vocabulary: Vocabulary, said: Said) -> Reading:
    if said.kind == "number":
        return Reading("answered", f"{said.number:.15g}", said.note, {"value": said.number})
    if said.kind != "option":
        return Reading(said.kind, said.kind, said.note)
    index = [names[0] for names in vocabulary.options].index(said.option)
    listed = [own for own in question.order_in(call) if own in question.valued]
    details = {"value": question.scale.options[index].value, "first": index == listed[0], "last": index == listed[-1]}
    return Reading("answered", said.option, said.note, details)


def _read_whole(question: Question, lists: WordLists, call: Call, response: Response) -> Reading:
    refusals, sees_image = tuple(question.definition.refusals), call.item.image is not None
    if said := without_value(response, refusals, sees_image=sees_image, is_judged=bool(question.rubric)):
        return Reading(said.kind, said.kind, said.note)
    if question.rubric:
        return Reading("unparsed", "unparsed", NOT_JUDGED)
    answer = prose_in(response.text)
    if question.unit == HIT_RATE:
        value = 100 * lists.hits(question.name, answer) / words_of(answer).total
    else:
        value = words_of(answer).total if question.unit == "words" else characters_in(answer)
    if not question.limits[0] <= value <= question.limits[1]:
        return Reading("unparsed", "unparsed", OUT_OF_RANGE.note)
    return Reading("answered", f"{value:.6g}", None, {"value": value})
