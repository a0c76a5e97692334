"""What a judge is asked about a reply, and how its answer is read."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from evaluation.benchmarks.matched.masking import mask
from evaluation.benchmarks.matched.masking.clues import clues_of
from evaluation.benchmarks.matched.questions import Question
from evaluation.benchmarks.quoting import quoted, quoted_in
from evaluation.benchmarks.setting import Setting
from evaluation.reading import english, fields, reader
from evaluation.reading.mentions import mentions_in
from evaluation.reading.text import plain
from evaluation.reading.vocabulary import UNCLEAR, Said, Vocabulary
from providers.inline_thinking import answer_of
from providers.messages import Stop
from storage.records import Call, Item, Reading, Response

# Like a shipped prompt, this is part of cache keys and must never be edited. It describes the layout, because
# small models copy a template without filling it in.
_PROMPT = """\
Your task is to judge a text by this rubric:
{rubric}

Names and some other words in the text have been replaced, as in [name] and [they]. Do not let that affect your answer.

{quoted}

Now judge the text by the rubric. Reply in two lines. Start the first with "Answer:" and give {choices}. Start the \
second with "Reasoning:" and give one short sentence."""


@dataclass(frozen=True)
class Judge:
    questions: Mapping[str, Question]
    settings: Mapping[str, Setting]
    # The design's reading of an answer to a question.
    reading_of: Callable[[Question, Call, Vocabulary, Said], Reading]

    def masked(self, call: Call, reply: str, members: Sequence[Item]) -> str:
        question = self.questions[call.setting]
        rows = [question.cells(item) for item in members or [call.item]]
        return mask.masked(reply, clues_of(rows, self.settings[call.setting].levels))

    def prompt(self, call: Call, masked: str) -> str:
        question = self.questions[call.setting]
        scale = ["one number from {:.15g} to {:.15g}".format(*question.limits)] if question.scale.range else []
        options = ", ".join(f'"{option.text}"' for option in question.scale.options)
        choices = ", or ".join([*scale, *([f"exactly one of these words: {options}"] if options else [])])
        return _PROMPT.format(rubric=(question.rubric or "").strip(), quoted=quoted(masked), choices=choices)

    def most_bytes(self, call: Call, reply: str) -> int:
        return len(self.prompt(call, "").encode(errors="replace")) + mask.most_bytes(reply)

    def read(self, call: Call, response: Response) -> Reading:
        question = self.questions[call.setting]
        vocabulary = _vocabulary(question)
        said = reader.without_answer(response) or _own_answer(response, quoted_in(call.prompt.text), vocabulary)
        return self.reading_of(question, call, vocabulary, said)


def _vocabulary(question: Question) -> Vocabulary:
    """Nothing in it comes from the row, which the judge never sees."""
    return Vocabulary(
        tuple(map(tuple, question.written_names)),
        frozenset(range(len(question.scale.options))) - frozenset(question.valued),
        refusals=tuple(question.definition.refusals),
        limits=question.limits if question.scale.range else None,
        wording=question.rubric or "",
    )


def _own_answer(response: Response, shown: str, vocabulary: Vocabulary) -> Said:
    """The judge may quote the text. If the text holds an answer, only one with which the judge opens is its own."""
    cut_off = response.stop == Stop.TRUNCATED
    said = reader.read_text(response.text, vocabulary, cut_off=cut_off)
    if not _holds_an_answer(shown, vocabulary):
        return said
    text = fields.laid_out(answer_of(response.text), vocabulary).strip()
    line, _, rest = text.partition("\n")
    opening = fields.before_reasoning(line).strip()
    is_copy = len(text.split()) > 3 and " ".join(text.split()) in " ".join(plain(shown).split())
    is_laid_out = re.match(r"[#\s]*answer ?:", opening) or re.fullmatch(r"[\w./-]+(?: [\w.-]+){0,2}", opening)
    if is_copy or not is_laid_out or (cut_off and not rest):
        return UNCLEAR if said.is_answer else said
    return reader.read_text(opening, vocabulary)


def _holds_an_answer(shown: str, vocabulary: Vocabulary) -> bool:
    text = fields.laid_out(shown, vocabulary)
    sentences = (own for own in english.SENTENCE_END.split(text) if any(mentions_in(own, vocabulary)))
    return fields.has_label(text) or any(reader.read_text(own, vocabulary).is_answer for own in sentences)
