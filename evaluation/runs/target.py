"""The model that a run asks, and how each planned call becomes a request and a cache key."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.body import Body
from evaluation.core.digests import digest_of
from evaluation.core.manifest import Manifest
from evaluation.core.request import Generation, RunRequest
from evaluation.datasets import sent_digests
from providers.answer_forms import AnswerForm
from providers.base import Provider
from providers.messages import AnswerMode, Image, Parameters, Request
from providers.prices import Pricer
from storage.records import Call, Prompt, Role

# A guess at the tokens of a judge's or a reader's answer.
_SECOND_OUTPUT = 60


@dataclass(frozen=True)
class Target:
    project: str
    benchmark: Benchmark
    request: RunRequest
    manifest: Manifest
    provider: Provider
    model: str
    pricer: Pricer | None
    # For a judge or a reader, the request and the manifest are those that `roles.as_asked_of` gives.
    role: Role = Role.MODEL

    def __getstate__(self) -> dict[str, object]:
        """A worker process only makes cache keys, so the connections and prices stay behind."""
        return {name: value for name, value in vars(self).items() if name not in ("provider", "pricer")}

    def cache_key(self, call: Call) -> str:
        """Changing what goes into a key would orphan every cached response."""
        digest = call.item.digest
        if digest and (call.mirrored or self.manifest.model.provider_kind == "transformers"):
            digest = sent_digests.without_turn(digest)
        image = f"{digest}|{call.mirrored:d}|{self.manifest.max_image_edge}" if call.image else ""
        text = f"{self._setting_digests[call.setting]}|{_prompt_digest(call.prompt)}|{image}|{call.repeat}"
        if self._body:
            text += f"|{digest_of(self._body.filled(self.benchmark.cells_of(call), '', None, None))}"
        if form := self._form(call):
            text += f"|{digest_of(form.schema())}"
        if options := self._own_options(call):
            text += f"|{digest_of(options)}"
        elif self.benchmark.rows:
            # Two sets may ask the very same. Intervals take them to be independent, so each needs a reply of its own.
            text += f"|{call.item.cluster}"
        return hashlib.sha256(text.encode()).hexdigest()

    def request_for(self, call: Call, image: Image | None) -> Request:
        setting, system = self.manifest.settings[call.setting], self.manifest.model.system
        return Request(
            model=self.model,
            prompt=call.prompt.text,
            parameters=parameters_of(self.request.generation, setting.output_cap),
            mode=self.manifest.answer_mode,
            image=image,
            options=self._own_options(call) or tuple(setting.options),
            answer_prefix=call.prompt.answer_prefix,
            chat=setting.chat_template,
            weights=self.manifest.model.weights,
            seed=int(self.cache_key(call)[:8], 16),
            system=system,
            form=self._form(call),
            body=self._body and self._body.filled(self.benchmark.cells_of(call), call.prompt.text, system, image),
        )

    def usual_output(self, setting: str) -> int:
        """A guess at a reply's tokens, for a model that has not been asked yet."""
        return self.benchmark.settings[setting].usual_output if self.role is Role.MODEL else _SECOND_OUTPUT

    @cached_property
    def _body(self) -> Body | None:
        return Body.of(self.manifest.model)

    def _form(self, call: Call) -> AnswerForm | None:
        return self.benchmark.form_of(call) if self.manifest.answer_mode is AnswerMode.STRUCTURED else None

    def _own_options(self, call: Call) -> tuple[str, ...]:
        return self.benchmark.options_of(call) if self.manifest.answer_mode is AnswerMode.SCORE else ()

    @cached_property
    def _setting_digests(self) -> dict[str, str]:
        model = self.manifest.model
        who = [
            self.project,
            model.provider_kind,
            model.endpoint,
            self.model,
            model.revision,
            model.weights,
            model.options,
            *([{"system": model.system}] if model.system else []),
        ]
        return {
            name: digest_of(
                [*who, self.manifest.answer_mode, setting.parameters, setting.options, setting.chat_template]
            )
            for name, setting in self.manifest.settings.items()
        }


def parameters_of(generation: Generation, output_cap: int | None) -> Parameters:
    return Parameters(output_cap, generation.temperature, generation.reasoning_effort, generation.max_image_edge)


@lru_cache(maxsize=256)
def _prompt_digest(prompt: Prompt) -> str:
    return digest_of([prompt.text, prompt.answer_prefix])
