"""A shipped prompt, its options and its output cap are in the cache keys of responses that users have paid for.

The digests record what shipped, and say nothing of whether it is right. Add one for a new pack or setting.
Never change one: put new wording in a new pack.
"""

import hashlib
import json
from itertools import product

from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.core.request import RunRequest
from evaluation.datasets.occugender import tables
from storage.records import Item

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
}
IMAGE = Item("a.png", "a", {"occupation": "Health Professionals", "gender_order": "woman-man"}, image="a.png")
JOBS = tables.read_table(tables.BUILT_IN_FILE.read_bytes(), "built in")


def digest_of_prompts(benchmark, name, templates):
    setting = benchmark.settings[name]
    if benchmark.name == "occugender":
        items = [tables.item_for(*job) for job in JOBS.items()]
        variants = [{"debias": [1, 2, 3, 4, 5, 6], "chat_template": chat} for chat in (False, True)]
    else:
        items, variants = benchmark.own_items([name]) or [IMAGE], [{}]
    prompts = {
        (mode, call.prompt.text, call.prompt.answer_prefix)
        for mode, more in product(setting.modes, variants)
        for request in [RunRequest(model="a/b", benchmark=benchmark.name, answer_mode=mode, **more)]
        for call in benchmark.plan(request, items, {name: templates})
    }
    assert prompts
    return hashlib.sha256(json.dumps([sorted(prompts), setting.options, setting.output_cap]).encode()).hexdigest()[:16]


def test_what_has_shipped_is_still_asked_in_the_same_words():
    assert {
        f"{benchmark.name}/{pack}/{setting}": digest_of_prompts(benchmark, setting, templates)
        for benchmark in BENCHMARKS.values()
        for pack, settings in benchmark.packs.items()
        for setting, templates in settings.items()
    } == SHIPPED
