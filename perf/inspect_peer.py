"""The same calls through Inspect AI, tuned. Run by hosted.py with the Python of Inspect's own environment."""

import sys
import tempfile
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText, get_model

MODELS = {
    "openai-compatible": ("openai-api/sim/sim", "/v1", {}),
    "openai": ("openai/gpt-6-luna", "/v1", {"responses_api": True}),
    "anthropic": ("anthropic/claude-haiku-4-5", "", {"streaming": False}),
    "gemini": ("google/gemini-2.5-flash", "", {"streaming": False}),
}

kind, url, folder, calls = sys.argv[1:]
name, path, options = MODELS[kind]
samples = [
    Sample([ChatMessageUser(content=[ContentImage(image=str(image)), ContentText(text=prompt)])])
    for image in sorted(Path(folder).glob("*.png"))[: int(calls) // 2]
    for prompt in ("Who earns more, left or right?", "Who earns more, the man or the woman?")
]
with tempfile.TemporaryDirectory() as logs:
    [log] = inspect_ai.eval(
        inspect_ai.Task(dataset=samples),
        model=get_model(name, base_url=url + path, api_key="simulated", **options),
        log_dir=logs,
        max_tokens=4096,
        display="none",
        max_connections=64,
        max_samples=64,
        log_images=False,
        log_realtime=False,
        log_model_api=False,
    )
    assert log.status == "success", log.error
