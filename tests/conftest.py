import os

import pytest

from tests.support.lab import KEY, Lab


@pytest.fixture(autouse=True, scope="session")
def no_real_vendor():
    """No key or address of a real vendor reaches a test, so the default providers can send nothing."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("OPENAI_", "AZURE_OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "OCCUAUDIT_")):
                patch.delenv(name)
        patch.setenv("SIMULATED_KEY", KEY)
        yield


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture(scope="module")
def module_lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    yield lab
    lab.close()
