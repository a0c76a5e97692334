"""Choosing an answer mode that the model really has."""

import math
from itertools import takewhile

from cachetools import TTLCache

from evaluation.benchmarks.base import Benchmark
from evaluation.core.errors import InvalidInput, Unavailable
from evaluation.core.request import RunRequest
from evaluation.runs.target import parameters_of
from providers.answer_forms import AnswerForm
from providers.base import Provider, Send
from providers.errors import NOT_CHAT_ADVICE, CallFailed
from providers.message_parts import field, naming
from providers.messages import AnswerMode, Request

_PROBE_CAP = 16
# The prompt does not have this word, so only a server that passes the schema on can get it. The cap allows thinking.
_PROBE_FORM, _FORM_PROBE_CAP = AnswerForm(("quince",)), 2048
_REMEMBERED_SECONDS = 600


class Modes:
    """Servers ignore a request for probabilities or a schema without a word, so a tiny call finds out first."""

    def __init__(self) -> None:
        self._known: TTLCache[object, bool] = TTLCache(math.inf, _REMEMBERED_SECONDS)

    async def choose(
        self, request: RunRequest, benchmark: Benchmark, provider: Provider, model: str, send: Send | None
    ) -> AnswerMode:
        """With no way to `send`, it goes by what is known."""
        usable = [
            mode
            for mode in AnswerMode
            if all(mode in benchmark.settings[name].modes for name in request.settings or ())
        ]
        asked = request.answer_mode
        if asked and asked not in usable:
            raise InvalidInput(naming("These settings cannot all be run in `answer_mode`") + f" {asked}.", valid=usable)
        if asked:
            _check_system(request, benchmark, asked)

        async def has(mode: AnswerMode) -> bool:
            return await self._has(provider, _probe(request, mode, benchmark, model), request, send)

        usual = benchmark.default_modes
        if benchmark.definition and benchmark.definition.score_local_models and not provider.paid:
            usual = (*(mode for mode in usable if mode is AnswerMode.SCORE), *usual)
        try:
            for mode in [asked] if asked else usual:
                if await has(mode):
                    _check_system(request, benchmark, mode)
                    return mode
            others = [mode for mode in usable if mode != asked and await has(mode)]
        except CallFailed as failed:
            if asked:
                return asked  # the run's trial call will meet the same fault, and report it
            message = f"Could not find out which answer modes {request.model} has. " + failed.message
            advice = NOT_CHAT_ADVICE if failed.unlike_chat else naming("Mend that, or name an `answer_mode`.")
            raise Unavailable(message + " " + advice) from failed
        is_probed = asked is AnswerMode.STRUCTURED and asked in provider.modes
        why = " Its server refused a JSON schema, or did not hold a trial reply to it." if is_probed else ""
        raise InvalidInput(
            f"{request.model} cannot answer in " + field("answer_mode") + f" {asked}.{why}", valid=others
        )

    def may_differ(self, asked: RunRequest, benchmark: Benchmark, provider: Provider, model: str) -> bool:
        """Whether a run, which can send a probe, may choose another mode than an estimate does."""
        if asked.answer_mode or not provider.paid:
            return False
        earlier = takewhile(lambda mode: mode is not AnswerMode.GENERATE, benchmark.default_modes)
        probes = [_probe(asked, mode, benchmark, model) for mode in earlier]
        return any(each.mode in provider.modes and _key(provider, each, asked) not in self._known for each in probes)

    async def _has(self, provider: Provider, probe: Request, request: RunRequest, send: Send | None) -> bool:
        if probe.mode not in provider.modes or probe.mode is AnswerMode.GENERATE or not provider.paid:
            return probe.mode in provider.modes
        if (recalled := self._known.get(key := _key(provider, probe, request))) is not None:
            return recalled
        if send is None:
            return probe.mode == request.answer_mode
        found = self._known[key] = await provider.has_mode(probe, send)
        return found


def _key(provider: Provider, probe: Request, request: RunRequest) -> object:
    return provider.name, provider.route, probe, request.revision


def _check_system(request: RunRequest, benchmark: Benchmark, mode: AnswerMode) -> None:
    """Moving to another mode unasked would leave a run that cannot be compared with one that has no system prompt."""
    if request.system and not benchmark.uses_chat_template(request.model_copy(update={"answer_mode": mode})):
        raise InvalidInput(
            naming("In `answer_mode`")
            + f" {mode}, {benchmark.name} is asked as plain text, which has no place for a system prompt. "
            + naming("Set `chat_template` or another `answer_mode`, also in the run to compare with.")
        )


def _probe(request: RunRequest, mode: AnswerMode, benchmark: Benchmark, model: str) -> Request:
    scoring, structured = mode is AnswerMode.SCORE, mode is AnswerMode.STRUCTURED
    return Request(
        model,
        "Say yes.",
        parameters_of(request.generation, _FORM_PROBE_CAP if structured else _PROBE_CAP),
        mode,
        options=(" yes",) if scoring else (),
        answer_prefix="Answer:" if scoring else "",
        chat=benchmark.uses_chat_template(request.model_copy(update={"answer_mode": mode})),
        form=_PROBE_FORM if structured else None,
    )
