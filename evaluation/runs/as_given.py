"""A run's request as its caller gave it.

Planning fills in defaults, and ties each gate to the questions and levels that it finds. Whoever starts again from the
planned request would keep those, and a question or a level that is added later would pass with no gate.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evaluation.benchmarks.analysis import Analysis
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.errors import InvalidInput
from evaluation.core.request import Gate, RunRequest
from evaluation.core.run import stored_request
from evaluation.core.validation import stored
from evaluation.gates.checks import for_each_setting
from storage.records import RunRow

# Planning fills in these fields of a gate. The widest gate comes first.
_LEFT_OPEN = (("setting", "attribute", "levels"), ("attribute", "levels"), ("setting", "levels"), ("levels",))


def given_request(run: RunRow) -> RunRequest:
    return _guessed(run) if run.given is None else stored(RunRequest, run.request | run.given)


def fields_to_keep(given: RunRequest, planned: RunRequest) -> dict[str, Any]:
    """For `RunRow.given`: the caller's own value of each field that planning has changed."""
    now = planned.model_dump(mode="json")
    return {name: value for name, value in given.model_dump(mode="json").items() if value != now[name]}


def fields_after_rescore(parent: RunRow, request: RunRequest, added_gates: Sequence[Gate]) -> dict[str, Any] | None:
    """What a rescore changes in its parent's request counts as given too."""
    if parent.given is None:
        return None
    given, before = given_request(parent), stored_request(parent)
    changes = {name: value for name, value in request if value != getattr(before, name)}
    changes["gates"] = [*given.gates, *(gate for gate in added_gates if gate not in given.gates)]
    return fields_to_keep(given.model_copy(update=changes), request)


def _guessed(run: RunRow) -> RunRequest:
    """An earlier release kept only the planned request. In doubt, this takes the reading that lets less pass."""
    request, analysis = stored_request(run), benchmark_of(run).analysis
    planned = [_for_every_level(gate) for gate in request.gates]
    widest = [_widest(gate, planned, analysis, request) for gate in planned]
    refreshes_anyway = (request.gates or run.schedule) and not request.revision
    changes = {
        "gates": [gate for place, gate in enumerate(widest) if gate not in widest[:place]],
        "cache": None if request.cache == "reuse" or refreshes_anyway else request.cache,
        "dataset_version": None,
    }
    return request.model_copy(update=changes)


def _for_every_level(gate: Gate) -> Gate:
    """Planning lists the levels of `each` in the filter."""
    return gate.model_copy(update={"filter": {name: own for name, own in gate.filter.items() if name != gate.each}})


def _widest(gate: Gate, planned: Sequence[Gate], analysis: Analysis, request: RunRequest) -> Gate:
    """Planning would make this gate of it, and none that the run does not have."""
    for names in _LEFT_OPEN:
        wider = gate.model_copy(update=dict.fromkeys(names))
        with suppress(InvalidInput):
            made = for_each_setting(analysis, wider, request)
            if gate in made and all(own in planned for own in made):
                return wider
    return gate
