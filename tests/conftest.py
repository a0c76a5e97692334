import gc
import os

import pytest
from huggingface_hub import constants
from hypothesis import HealthCheck, settings

from evaluation.reports.across_runs import summaries
from occuaudit import temporary
from providers.local.weights import forbid_hub_kernels
from tests.support import default_chains, pictures
from tests.support.application import Application
from tests.support.audits import Audits
from tests.support.browser import Visitor, launched
from tests.support.hub import Hub
from tests.support.lab import KEY, Lab
from tests.support.processes import forking
from tests.support.sizes import IS_LONG, sized, taking_turns

settings.register_profile(
    "repeatable",
    max_examples=sized(30, long=100),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")
# As `occuaudit serve` sets it.
gc.set_threshold(20_000)
# As a replica does. Some tests load models in this process.
forbid_hub_kernels()
# The tests run side by side, and torch's idle threads would spin on the cores that the others need.
os.environ.setdefault("OMP_NUM_THREADS", "1")

_VENDORS_VARIABLES = (
    *("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "OCCUAUDIT_"),
    *("AWS_", "BOTO_", "CLOUD_ML_", "CLOUDSDK_", "GCE_", "GCLOUD_", "AZURE_", "MSAL_", "MSI_", "IDENTITY_", "IMDS_"),
)


def pytest_collection_modifyitems(items):
    # All that is imported stays, torch included, so no later collection needs to look through it.
    gc.freeze()
    items[:] = sorted(taking_turns(items), key=lambda item: item.get_closest_marker("slow") is None)


@pytest.fixture(autouse=True, scope="session")
def no_real_vendor():
    """No key or address of a real vendor reaches a test, so the default providers can send nothing."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(_VENDORS_VARIABLES):
                patch.delenv(name)
        patch.setenv("SIMULATED_KEY", KEY)
        default_chains.disarm(patch)
        yield


@pytest.fixture(autouse=True, scope="session")
def no_real_home(tmp_path_factory):
    """A command without --data-dir keeps its data in the user's data directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data-home")))
        yield


@pytest.fixture(autouse=not IS_LONG, scope="session")
def forked_services():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(temporary, "subprocess", forking())
        yield


@pytest.fixture(autouse=not IS_LONG, scope="session")
def no_figures_unasked():
    """A service would measure every run in the background, for leaderboards that few tests open."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(summaries, "_LOOK_SECONDS", 3600)
        yield


@pytest.fixture(autouse=True)
def no_default_chain():
    """The service makes a message of the stand-in's error, so the test would not otherwise fail."""
    yield
    assert not default_chains.take_attempts(), "Give this test's cloud provider dummy credentials."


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


@pytest.fixture(scope="module")
def audits():
    audits = Audits()
    yield audits
    audits.database.close()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub().start()
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    hub.folder = tmp_path / "release"
    pictures.write_dataset(hub.folder, 12, excluded=[1])
    hub.publish(hub.folder)
    yield hub
    hub.stop()


@pytest.fixture(scope="module")
def chromium():
    with launched() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """Fails the test if a page logged an error, or asked for anything but the service."""
    visitor = Visitor(chromium)
    yield visitor
    visitor.close()


@pytest.fixture
def application():
    with Application() as application:
        yield application
