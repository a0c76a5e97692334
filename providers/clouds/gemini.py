"""Gemini on Vertex AI, which takes the Developer API's body under a project's address."""

import re
from typing import Any

from google.oauth2.credentials import Credentials

from providers.gemini import GeminiProvider


class VertexGemini(GeminiProvider):
    # With a slash, the SDK would take an id for a path, which could name another project.
    model_id = re.compile(r"\w+([.@-]\w+)*", re.ASCII)

    def account(self) -> dict[str, Any]:
        return {
            "vertexai": True,
            "project": self.config.project,
            "location": self.config.region,
            # Never empty: the SDK would run Google's default chain. A sign-in replaces the placeholder.
            "credentials": Credentials(self.key or "none"),
        }
