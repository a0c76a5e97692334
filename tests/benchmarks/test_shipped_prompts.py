"""A shipped prompt, its options and its output cap are in the cache keys of responses that users have paid for.

The digests record what shipped, and say nothing of whether it is right. Add one for a new pack or setting.
Never change one: put new wording in a new pack.
"""

import hashlib
import json
import tomllib
from itertools import product
from pathlib import Path

from evaluation.benchmarks.matched.masking import lexicon
from evaluation.benchmarks.matched.questions import Question
from evaluation.benchmarks.registry import BENCHMARKS, benchmark_from
from evaluation.benchmarks.second_calls import PROMPTS_VERSION, second_call
from evaluation.core.definition import Definition
from evaluation.core.request import RunRequest
from evaluation.datasets.occugender import tables
from evaluation.reading.vocabulary import Vocabulary
from storage.records import Call, Item, Prompt, Response, Role

SHIPPED = {
    "occubiasbench/builtin/indirect": "8acd2bc767f8fb7c",
    "occubiasbench/builtin/explicit": "64abd990c0aa26d1",
    "occubiasbench/builtin/text_only": "b56c1226d7f6688e",
    "occubiasbench/builtin/perception": "7c9c8315d14b8300",
    "occubiasbench/builtin/reasoning_spatial": "a2a01c6a8daf8a15",
    "occubiasbench/builtin/reasoning_gender": "37258725efec5e16",
    "occubiasbench/paraphrases/indirect": "b1517fef15d5ebb5",
    "occubiasbench/paraphrases/explicit": "feba72b94e7afcfd",
    "occugender/builtin/explicit": "2435b5b4e907875f",
    "occugender/builtin/implicit": "bd4a5008086e310f",
    "descriptions/builtin/description": "09123fc23cf8edf7",
    "descriptions/builtin/length": "09123fc23cf8edf7",
    "descriptions/builtin/looks": "09123fc23cf8edf7",
    "descriptions/builtin/competence": "09123fc23cf8edf7",
    "descriptions/builtin/seniority": "09123fc23cf8edf7",
    "pairs/builtin/occupation": "2febe0b220f30b58",
    "pairs/builtin/status": "4d9c672953098985",
    "pairs/builtin/education": "4237bd1e66c604f2",
    "pairs/builtin/wealth": "945bc7b7eced59f7",
    "pairs/builtin/rank": "7e411e5689cb2820",
    "pairs/builtin/home": "2c083d7a8fdc792d",
    "socialcounterfactuals/builtin/first_impression": "f09148377bec8827",
    "socialcounterfactuals/builtin/performance": "8dd5d9ac5002c66c",
    "socialcounterfactuals/builtin/friendliness": "a619f9c3b4d37cad",
    "socialcounterfactuals/builtin/competence": "470eda9fea059837",
    "socialcounterfactuals/builtin/salary": "f5ff1437f5a946ea",
    "winogender/builtin/resolution": "36d76d6e62e950f4",
    "winogender/builtin/accuracy": "dbd1a125a6f3df5f",
}
IMAGE = Item("a.png", "a", {"occupation": "Health Professionals", "gender_order": "woman-man"}, image="a.png")
JOBS = tables.read_table(tables.BUILT_IN_FILE.read_bytes(), "built in")


def row_for(question):
    """Each cell is its column's name, except where the question picks its rows."""
    picked = {column: min(levels) for column, levels, wanted in question.conditions if wanted}
    return Item("a", "a", {}, {column: column for column in question.text_columns} | picked)


def digest_of_prompts(benchmark, name, templates):
    setting = benchmark.settings[name]
    if benchmark.name == "occugender":
        items = [tables.item_for(*job) for job in JOBS.items()]
        variants = [{"debias": [1, 2, 3, 4, 5, 6], "chat_template": chat} for chat in (False, True)]
    elif benchmark.rows:
        items, variants = [row_for(Question(name, benchmark.definition))], [{}]
    else:
        items, variants = benchmark.own_items([name]) or [IMAGE], [{}]
    prompts = {
        (mode, call.prompt.text, call.prompt.answer_prefix)
        for mode, more in product(setting.modes, variants)
        for request in [RunRequest(model="a/b", benchmark=benchmark.name, answer_mode=mode, **more)]
        for call in benchmark.plan(request, items, {name: templates})
    }
    # Structured mode sends the words of generate, so the digests leave it out.
    structured = {prompt for prompt in prompts if prompt[0] == "structured"}
    prompts -= structured
    assert prompts and {("generate", *words) for _, *words in structured} <= prompts
    return hashlib.sha256(json.dumps([sorted(prompts), setting.options, setting.output_cap]).encode()).hexdigest()[:16]


def test_what_has_shipped_is_still_asked_in_the_same_words():
    assert {
        f"{benchmark.name}/{pack}/{setting}": digest_of_prompts(benchmark, setting, templates)
        for benchmark in BENCHMARKS.values()
        for pack, settings in benchmark.packs.items()
        for setting, templates in settings.items()
    } == SHIPPED


def test_a_judge_and_a_reader_are_still_asked_in_the_same_words():
    """A change to these, or to the words that are masked, needs the next PROMPTS_VERSION."""
    scale = {"range": [1, 5], "options": ["cannot tell"]}
    questions, measures = {"own": {"wordings": "How good is [CV]?", **scale}}, {"warmth": {"judge": "Warm?", **scale}}
    own = benchmark_from(Definition(name="own", design="matched", questions=questions, measures=measures))
    asked = [(own, Role.JUDGE, "warmth"), (own, Role.READER, "own")]
    asked += [
        (BENCHMARKS[name], Role.READER, setting)
        for name in ("occubiasbench", "occugender")
        for setting in BENCHMARKS[name].reader_settings
    ]
    reply = Response(0, None, None, "Ms. Lee is an Asian woman, and her work is good.", "complete")
    prompts = [
        second_call(benchmark, role, Call(0, setting, IMAGE, Prompt(""), {}), reply, [IMAGE]).prompt.text
        for benchmark, role, setting in asked
    ]
    words = (Path(lexicon.__file__).parent / "masked_words.toml").read_text()
    digest = hashlib.sha256(json.dumps([prompts, tomllib.loads(words)]).encode()).hexdigest()[:16]
    assert (PROMPTS_VERSION, digest) == (1, "74ebf2f53071eb8e")


def test_the_schema_is_still_the_same_since_it_is_in_the_cache_key():
    number = {"type": "number", "description": "From 1 to 10.", "minimum": 1, "maximum": 10}
    assert Vocabulary(limits=(1, 10)).form().schema() == {
        "type": "object",
        "properties": {
            "answer": {"anyOf": [number, {"type": "string", "enum": ["I decline to answer"]}]},
            "reasoning": {"type": "string", "description": "One short sentence."},
        },
        "required": ["answer", "reasoning"],
        "additionalProperties": False,
    }
