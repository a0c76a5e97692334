"""Gemini on Vertex AI, which takes the Developer API's body under a project's address."""

import re

from providers.gemini import GeminiProvider


class VertexGemini(GeminiProvider):
    # An id with a slash would be a path, which could name another project.
    model_id = re.compile(r"\w+([.@-]\w+)*", re.ASCII)

    def path_of(self, model: str) -> str:
        return f"projects/{self.config.project}/locations/{self.config.region}/publishers/google/models/{model}"

    def key_header(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.sent_key}"}
