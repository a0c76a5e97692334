import pytest

from tests.support import tiny_models
from tests.support.hiring import HIRING, candidates, upload
from tests.support.replicas import replicas_on_threads

pytestmark = pytest.mark.slow


@replicas_on_threads()
def test_a_file_can_have_local_models_scored_and_no_others(lab, tmp_path):
    local = f"local/{tiny_models.build('llama', tmp_path / 'llama')}"
    upload(lab.start(), candidates(1))
    asked = {"definition": HIRING | {"score_local_models": True}, "dataset": "cvs", "settings": ["invite"]}

    def mode(**changes):
        run = lab.submit(**asked | changes)
        lab.post(f"/runs/{run['id']}/cancel")
        return run["request"]["answer_mode"]

    assert mode(model=local) == "score"
    assert mode() == mode(model=local, definition=HIRING) == mode(model=local, settings=["score"]) == "generate"
