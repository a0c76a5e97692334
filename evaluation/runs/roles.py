"""A run as its judge or its reader is asked in it. To all that makes calls, each then looks like the run's model."""

from evaluation.core.errors import InvalidInput
from evaluation.core.manifest import Manifest, SettingManifest
from evaluation.core.request import Generation, RunRequest, Writing
from evaluation.core.run import stored_manifest
from providers.message_parts import naming
from providers.messages import AnswerMode
from storage.records import Role, RunRow


def as_asked_of(role: Role, request: RunRequest, manifest: Manifest) -> tuple[RunRequest, Manifest]:
    """The manifest shares its model and its warnings with the run's own, which is the one to store."""
    if role is Role.MODEL:
        return request, manifest
    second = manifest.second_models[role]
    setting = SettingManifest(parameters=second.parameters, output_cap=second.output_cap)
    changes = {
        "model": second,
        "answer_mode": AnswerMode.GENERATE,
        "dataset": None,
        "max_image_edge": None,
        "settings": dict.fromkeys(manifest.settings, setting),
    }
    own = second_request(request, second.asked, second.generation, at_endpoint=second.at_endpoint)
    return own.model_copy(update={"batch": second.batch, "cache": second.cache}), manifest.model_copy(update=changes)


def second_request(request: RunRequest, model: str, generation: Writing, *, at_endpoint: bool) -> RunRequest:
    """It has nothing of how the run's own model is asked, such as its system prompt."""
    return RunRequest(
        model=model,
        benchmark=request.benchmark,
        endpoint=request.endpoint if at_endpoint else None,
        generation=Generation(**dict(generation)),
        answer_mode=AnswerMode.GENERATE,
        cache=request.cache or "reuse",
        batch=request.batch,
        budget_usd=request.budget_usd,
    )


def needs_a_judge(measure: str) -> InvalidInput:
    return InvalidInput(
        f"The measure {measure} has a rubric, and no model to apply it. "
        + naming("Name one as `judge`. To run without it, say optional = true in the measure.")
    )


def second_roles_to_ask(manifest: Manifest) -> list[Role]:
    return [role for role, own in manifest.second_models.items() if own.may_be_asked]


def roles_to_ask_again(run: RunRow) -> list[Role]:
    """Those whose errors a retry can mend. Nothing that came from a file is asked again."""
    if run.origin == "import":
        return []
    manifest = stored_manifest(run)
    return [*[Role.MODEL] * (manifest.model.provider_kind is not None), *manifest.second_models]
