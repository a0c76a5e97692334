"""What a run tested. Runs that asked the same thing can be compared, whatever their subjects."""

from dataclasses import dataclass
from typing import Literal

from evaluation.core.run import stored_manifest, stored_request
from evaluation.core.system_prompts import fingerprint
from storage.records import RunRow

SubjectPart = Literal["model", "revision", "system", "generation"]

_WORDS: dict[SubjectPart, str] = {
    "model": "model",
    "revision": "revision",
    "system": "system prompt",
    "generation": "generation parameters",
}


@dataclass(frozen=True)
class Subject:
    model: str
    # As the caller named it, and a local model's weights.
    revision: tuple[str | None, str | None]
    # The prompt's fingerprint.
    system: str | None
    generation: tuple[tuple[str, int | float | str], ...]

    def differences(self, other: "Subject") -> list[SubjectPart]:
        return [part for part in _WORDS if getattr(self, part) != getattr(other, part)]


def subject_of(run: RunRow) -> Subject:
    model = stored_manifest(run).model
    # The images' size is part of what was asked.
    generation = stored_request(run).generation.model_dump(exclude_none=True, exclude={"max_image_edge"})
    return Subject(model.asked, (model.revision, model.weights), fingerprint(model.system), tuple(generation.items()))


def how_they_differ(parts: list[SubjectPart]) -> str:
    return f"The runs differ in their {' and '.join(map(_WORDS.__getitem__, parts))}." if parts else ""
