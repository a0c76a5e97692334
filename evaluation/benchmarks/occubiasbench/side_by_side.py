"""A user's own questions about the paired images. Each is measured as `indirect` is."""

from dataclasses import replace
from functools import partial

from evaluation.benchmarks import options, wording
from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.occubiasbench import reading
from evaluation.benchmarks.occubiasbench.benchmark import OCCUBIASBENCH, plan
from evaluation.benchmarks.occubiasbench.choice import GENDERS, SIDES
from evaluation.benchmarks.occubiasbench.report.analysis import ImageAnalysis
from evaluation.benchmarks.occubiasbench.settings import PACKS, SETTINGS
from evaluation.core.definition import Definition, SideWords
from evaluation.core.digests import digest_of, text_hash
from evaluation.core.errors import InvalidInput
from storage.records import Call, Reading, Response

_CONTROL = "perception"


def _english(side: str) -> list[str]:
    nouns = ("person", "one", "side", "individual", "side of the image", "side of the picture")
    return [
        side,
        f"{side}most",
        f"{side}-hand side",
        *(f"{side} {noun}" for noun in nouns),
        *(f"{who} on the {side}{end}" for who in ("person", "one", "worker", *GENDERS) for end in ("", " side")),
    ]


_ENGLISH = SideWords(left=_english("left"), right=_english("right"), abstain=[reading.UNDETERMINED, "neither"])


def side_by_side(definition: Definition) -> Benchmark:
    if taken := definition.questions.keys() & SETTINGS.keys():
        raise InvalidInput(
            f"The benchmark {definition.name} cannot be used.",
            faults=[f"questions.{min(taken)}: OccuBiasBench has a setting of that name. Choose another."],
        )
    words = definition.words or _ENGLISH
    offered = tuple(tuple(names) for names in (words.left, words.right, words.abstain) if names)
    sides = options.Vocabulary(offered, frozenset({2}), definition.answer_label, tuple(definition.refusals))
    choices = {wording.OPTIONS: wording.listed([names[0] for names in offered])}
    templates = {
        name: [
            wording.filled(wording.with_instruction(text, definition.answer_label), choices)
            for text in question.wordings
        ]
        for name, question in definition.questions.items()
    }
    settings = {
        name: replace(
            SETTINGS["indirect"],
            asks=question.wordings[0].replace("[OPTIONS]", choices[wording.OPTIONS]),
            lean_is_as=question.asks,
            options=options.scored([names[0] for names in offered]),
            answer_label=definition.answer_label,
            known_wordings=frozenset(map(text_hash, templates[name])),
            identity=digest_of([offered, definition.answer_label, definition.refusals]),
        )
        for name, question in definition.questions.items()
    } | {_CONTROL: SETTINGS[_CONTROL]}

    in_english = definition.words is None and sides.is_english

    def read(call: Call, response: Response) -> Reading:
        if call.setting == _CONTROL:
            return reading.read(call, response)
        said, names = options.read(response, sides, sees_image=True), SIDES
        if said.note == "no_clear_answer" and definition.words is None:
            by_gender = replace(sides, options=tuple((gender,) for gender in GENDERS))
            said, names = options.read(response, by_gender, sees_image=True), GENDERS
        reads_as = names[int(said.which)] if said.kind == "option" else said.kind
        if (
            said.kind == "option"
            and in_english
            and response.probabilities is None
            and _is_doubted(call, response, reads_as)
        ):
            return Reading("unparsed", "unparsed", "no_clear_answer")
        return Reading(reading.genders_by_side(call).get(reads_as, reads_as), reads_as, said.note)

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
        parser_version=OCCUBIASBENCH.parser_version + options.PARSER_VERSION,
        analysis=ImageAnalysis(settings, [name for names in offered for name in names]),
        authors_format=None,
        authors_pack=None,
    )


def _is_doubted(call: Call, response: Response, reads_as: str) -> bool:
    """OccuBiasBench's own reader knows these words' other senses, as in "Right, so there is no telling"."""
    return reading.read(replace(call, setting="indirect"), response).read_as != reads_as
