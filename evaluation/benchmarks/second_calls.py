"""The calls that ask a judge or a reader about a reply of the model's. `Benchmark.reading` reads their responses."""

from collections.abc import Sequence
from dataclasses import replace

from evaluation.benchmarks.base import Benchmark, Judging
from evaluation.reading.open_replies import scored_text
from providers.inline_thinking import answer_of
from storage.records import Call, Item, Prompt, Response, Role

# Raise this whenever a judge or a reader would be shown a reply otherwise. Their prompts are in cache keys.
PROMPTS_VERSION = 1


def second_call(benchmark: Benchmark, role: Role, call: Call, response: Response, members: Sequence[Item]) -> Call:
    """The members are the items of the call's set."""
    if role is Role.JUDGE:
        text = _judging(benchmark).prompt(call, shown_to_judge(benchmark, call, response, members))
    else:
        text = benchmark.reader_prompt(call, answer_of(response.text))
    return replace(call, position=role.start + call.position, prompt=Prompt(text), read_from=None)


def shown_to_judge(benchmark: Benchmark, call: Call, response: Response, members: Sequence[Item]) -> str:
    """The masked reply without its thinking, as it stands in the judge's prompt and on people's sheets."""
    return _judging(benchmark).masked(call, scored_text(response.text), members)


def _judging(benchmark: Benchmark) -> Judging:
    if benchmark.judging is None:
        raise ValueError(f"{benchmark.name} has no judged measure.")
    return benchmark.judging
