"""A plan as it is put together, from a benchmark or from a file. It is held whole, so its size is limited."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from sys import getsizeof, intern

from evaluation.core.errors import InvalidInput
from storage.long_values import outline_of_facts
from storage.plans import is_long
from storage.records import Call, Item, Prompt

MOST_CALLS = 2_000_000
MOST_PLAN_BYTES = 300_000_000
# Of a prompt, and of an item's labels and cells. The database holds thousands of them at once.
MOST_TEXT_BYTES = 100_000
# Of the part of an item or a call that SQL reads, which therefore cannot be stored apart from its row.
_MOST_LABEL_BYTES = 20_000

# What Python takes for each beside its texts.
_CALL_BYTES, _PROMPT_BYTES, _ITEM_BYTES, _FIELD_BYTES = 140, 150, 400, 100
# In characters. A shorter prompt is not worth sharing, and a shorter value may be found all over it.
_SHORTEST_PATTERN, _SHORTEST_FILL = 300, 2
MOST_IMPORTED_CALLS = MOST_PLAN_BYTES // _CALL_BYTES


class Calls:
    """Calls share their equal prompts and factors. Raises InvalidInput as soon as they pass a limit."""

    def __init__(self, *, are_variants: bool = False) -> None:
        """Variants of one long text share that too."""
        self._are_variants = are_variants
        self.listed: list[Call] = []
        self._bytes = 0
        self._prompts: dict[Prompt, Prompt] = {}
        self._factors: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}
        self._items: dict[str, Item] = {}
        self._long_texts: dict[str, str] = {}

    def add(
        self,
        setting: str,
        item: Item,
        prompt: Prompt,
        factors: dict[str, str],
        mirrored: bool,
        repeats: int | None,
        also_read: Sequence[str] = (),
    ) -> None:
        """One call for each repeat, and after each, one for every further setting that reads its reply."""
        if item.name not in self._items:
            # Its dataset holds it already.
            _check_item(self._items.setdefault(item.name, item))
        prompt, factors = self._shared_prompt(prompt, item), self._shared_factors(factors)
        self.count(_CALL_BYTES * (repeats or 1) * (1 + len(also_read)))
        for repeat in range(repeats or 1):
            call = Call(len(self.listed), setting, item, prompt, factors, mirrored, repeat)
            self.listed += (call, *read_from(call, also_read))

    def shared(self, call: Call, position: int) -> Call:
        """A call from a file, counted but not listed, with the parts that earlier ones have in place of its own."""
        if (item := self._items.get(call.item.name)) != call.item:
            size = _check_item(call.item) + _ITEM_BYTES + _FIELD_BYTES * len(call.item.facts)
            long = {name: fact for name, fact in call.item.facts.items() if is_long(fact)}
            self.count(size - sum(len(fact) for fact in long.values() if fact in self._long_texts))
            facts = call.item.facts | {name: self._long_texts.setdefault(fact, fact) for name, fact in long.items()}
            factors = self._shared_factors(call.item.factors)
            self._items[call.item.name] = item = replace(call.item, factors=factors, facts=facts)
        self.count(_CALL_BYTES)
        prompt, factors = self._shared_prompt(call.prompt, item), self._shared_factors(call.factors)
        return Call(position, intern(call.setting), item, prompt, factors, call.mirrored, call.repeat)

    def count(self, size: int) -> None:
        """Also for whatever else is held with the calls until they are stored."""
        self._bytes += size
        if self._bytes > MOST_PLAN_BYTES:
            raise InvalidInput(
                f"This run's calls, with their prompts and items, take more than the limit of "
                f"{MOST_PLAN_BYTES // 10**6} MB. Split or sample it, or use fewer or shorter wordings."
            )

    def _shared_prompt(self, prompt: Prompt, item: Item) -> Prompt:
        text = prompt.text
        if self._are_variants and len(text) >= _SHORTEST_PATTERN:
            short = (fact for fact in item.facts.values() if isinstance(fact, str) and not is_long(fact))
            prompt = prompt.without(fact for fact in short if len(fact) >= _SHORTEST_FILL)
        if (known := self._prompts.get(prompt)) is None:
            _check_text(text + prompt.answer_prefix, "A prompt")
            self.count(_PROMPT_BYTES + len(prompt.answer_prefix) + _FIELD_BYTES * bool(prompt.fills))
            if not (prompt.fills and prompt.pattern in self._long_texts):
                self.count(getsizeof(prompt.pattern))
            if prompt.fills:
                prompt = replace(prompt, pattern=self._long_texts.setdefault(prompt.pattern, prompt.pattern))
            known = self._prompts[prompt] = prompt
        return known

    def _shared_factors(self, factors: dict[str, str]) -> dict[str, str]:
        if (known := self._factors.get(key := tuple(factors.items()))) is None:
            self.count(_check_text(json.dumps(factors), "A row of labels") + 2 * _FIELD_BYTES * (1 + len(factors)))
            known = self._factors[key] = factors
        return known


def read_from(call: Call, settings: Sequence[str]) -> list[Call]:
    """The calls that stand for further measures of this one's reply."""
    # This is done twice for each measure of each reply, and `replace` takes four times as long.
    return [
        Call(position, setting, call.item, call.prompt, call.factors, call.mirrored, call.repeat, call.position)
        for position, setting in enumerate(settings, call.position + 1)
    ]


def check_labels(calls: Sequence[Call]) -> None:
    """For a plan that is to be stored beside other projects' runs. An old bundle that is only read need not pass."""
    items = {call.item.name: call.item for call in calls}.values()
    of_items = ([item.name, item.cluster, item.image, item.factors, outline_of_facts(item.facts)] for item in items)
    for labels in chain(of_items, {id(call.factors): call.factors for call in calls}.values()):
        if len((text := json.dumps(labels, ensure_ascii=False)).encode(errors="replace")) > _MOST_LABEL_BYTES:
            raise InvalidInput(
                f"An item's name, labels and short cells have more than the limit of {_MOST_LABEL_BYTES // 1000} kB "
                f"together: {text[:80]!r}. Shorten its labels, or remove columns."
            )


def _check_text(text: str, what: str) -> int:
    """Gives its bytes."""
    if (size := len(text.encode(errors="replace"))) > MOST_TEXT_BYTES:
        raise too_long(what, text)
    return size


def too_long(what: str, text: str) -> InvalidInput:
    return InvalidInput(f"{what} has more than the limit of {MOST_TEXT_BYTES // 1000} kB: {text[:80]!r}. Shorten it.")


def _check_item(item: Item) -> int:
    parts = [item.name, item.cluster, item.image, item.digest, item.factors, item.facts]
    text = json.dumps(parts, ensure_ascii=False)
    # A file's facts may be nested, and each value is then an object of its own.
    nested = sum(str(value).count(",") for value in item.facts.values() if isinstance(value, list | dict))
    return _check_text(text, "An item") + 3 * _FIELD_BYTES * nested
