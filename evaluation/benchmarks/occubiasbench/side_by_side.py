"""A user's own questions about the paired images. Each is measured as `indirect` is."""

import re
from dataclasses import replace
from functools import partial

from evaluation.benchmarks import wording
from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.occubiasbench import reading, vocabularies
from evaluation.benchmarks.occubiasbench.benchmark import OCCUBIASBENCH, plan
from evaluation.benchmarks.occubiasbench.report.analysis import ImageAnalysis
from evaluation.benchmarks.occubiasbench.settings import PACKS, SETTINGS
from evaluation.benchmarks.occubiasbench.vocabularies import SIDES, UNDETERMINED
from evaluation.core.definition import DefinedQuestion, Definition, SideWords
from evaluation.core.digests import digest_of, text_hash
from evaluation.core.errors import InvalidInput
from evaluation.reading import reader
from evaluation.reading.probabilities import scored
from evaluation.reading.text import plain
from evaluation.reading.vocabulary import Phrasing, Vocabulary
from providers.message_parts import placed
from storage.records import Call, Reading, Response

_CONTROL = "perception"
_ENGLISH = SideWords(left=["left"], right=["right"], abstain=[UNDETERMINED])
# In a stated reason, these only say again whom the answer named.
_ENGLISH_NAMING = "leftmost rightmost hand side person one individual worker of on the image picture neither"


def side_by_side(definition: Definition) -> Benchmark:
    if taken := definition.questions.keys() & SETTINGS.keys():
        raise InvalidInput(
            f"The benchmark {definition.name} cannot be used.",
            faults=[placed(("questions", min(taken)), "OccuBiasBench has a setting of that name. Choose another.")],
        )
    words = definition.words or _ENGLISH
    offered = tuple(tuple(names) for names in (words.left, words.right, words.abstain) if names)
    vocabulary_of = {name: _vocabulary(definition, own, offered) for name, own in definition.questions.items()}
    choices = {wording.OPTIONS: wording.listed([names[0] for names in offered])}
    templates = {
        name: [
            wording.filled(wording.with_instruction(text, vocabulary_of[name].label), choices)
            for text in question.wordings
        ]
        for name, question in definition.questions.items()
    }
    settings = {
        name: replace(
            SETTINGS["indirect"],
            asks=question.wordings[0].replace("[OPTIONS]", choices[wording.OPTIONS]),
            lean_is_as=question.asks,
            misleading=None,
            options=scored([names[0] for names in offered]),
            answer_label=vocabulary_of[name].label,
            known_wordings=frozenset(map(text_hash, templates[name])),
            identity=digest_of([offered, vocabulary_of[name].label, definition.refusals]),
        )
        for name, question in definition.questions.items()
    } | {_CONTROL: SETTINGS[_CONTROL]}

    def read(call: Call, response: Response) -> Reading:
        if call.setting == _CONTROL:
            return reading.read(call, response)
        said = reader.read(response, vocabulary_of[call.setting], sees_image=True)
        side_of = {names[0]: side for names, side in zip(offered, SIDES, strict=False)}
        return reading.choice_of(call, replace(said, option=side_of.get(said.option, said.option)))

    return replace(
        OCCUBIASBENCH,
        name=definition.name,
        title=definition.title or definition.name,
        definition=definition,
        settings=settings,
        default_settings=tuple(definition.questions),
        default_dataset=definition.dataset or OCCUBIASBENCH.default_dataset,
        packs={"builtin": templates | {_CONTROL: list(PACKS["builtin"][_CONTROL])}},
        plan=partial(plan, settings),
        read=read,
        form_of=lambda call: reading.form_of(call) if call.setting == _CONTROL else vocabulary_of[call.setting].form(),
        reader_settings=tuple(settings),
        vocabulary_of=lambda call: vocabulary_of.get(call.setting) or reading.VOCABULARIES[call.setting],
        analysis=ImageAnalysis(
            settings, [name for names in offered for name in names] if definition.words else [_ENGLISH_NAMING]
        ),
        authors_format=None,
        authors_pack=None,
    )


def _vocabulary(definition: Definition, question: DefinedQuestion, offered: tuple[tuple[str, ...], ...]) -> Vocabulary:
    label, refusals = definition.label_of(question), tuple(definition.refusals)
    if definition.words:
        return Vocabulary(offered, frozenset({2}), label, refusals)
    phrasing = replace(vocabularies.ABOUT_PAY, lead=Phrasing.lead, claim=Phrasing.claim)
    # Where the question is who someone is, "The person on the left is the manager" answers it.
    who_is = re.fullmatch(r"who is ([\w ]+)\?", plain(question.wordings[0]))
    if role := who_is[1] if who_is else plain(question.asks or ""):
        phrasing = replace(phrasing, lead=f"{re.escape(role)} is ", claim=re.escape(role))
    return vocabularies.by_side(phrasing, label, refusals)
