"""How a system prompt is named. The caller's name is for readers, and the fingerprint tells two texts apart."""

from pydantic import BaseModel, Field

from evaluation.core.digests import text_hash
from evaluation.core.request import RunOptions


class WithSystemPrompt(BaseModel):
    system: str | None = Field(
        None, description="The fingerprint of its system prompt: the start of that text's SHA-256."
    )
    system_name: str | None = Field(None, description="What its request calls that prompt.")

    @property
    def system_label(self) -> str:
        """Empty if there is no prompt. The fingerprint stays beside a name, since the file may have been edited."""
        return f"{self.system_name} ({self.system})" if self.system_name else self.system or ""


def fingerprint(system: str | None) -> str | None:
    """A short name for a system prompt: the start of its SHA-256."""
    return text_hash(system)[:8] if system else None


def system_of(request: RunOptions) -> WithSystemPrompt:
    return WithSystemPrompt(system=fingerprint(request.system), system_name=request.system_name)


def system_label(request: RunOptions) -> str:
    return system_of(request).system_label
