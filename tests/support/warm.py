"""What every service does at its first run and report, done once in the process that they are forked from."""

import gc
import sys
from importlib import import_module

from evaluation.datasets.occubiasbench import design
from providers.http import trusted

for name in (
    *("api.server", "occuaudit.cli", "providers.openai_compatible", "providers.transport"),
    *(f"providers.batches.{vendor}_batches" for vendor in ("openai", "anthropic", "gemini")),
    *("openai.resources.batches", "openai.resources.files", "anthropic.resources.messages"),
    *("anyio._backends._asyncio", "genai_prices.data", "httpcore2", "openai.resources.models", "scipy.special"),
    *("uvicorn.protocols.http.auto", "uvicorn.protocols.websockets.auto", "httpcore", "tests.support.processes"),
):
    import_module(name)
assert "huggingface_hub.constants" not in sys.modules, "A fork would ignore its test's HF_ENDPOINT."
design.images()
trusted()
# A collection would write to every page that the forks share.
gc.freeze()
