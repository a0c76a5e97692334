import pytest

from tests.support import tiny_models
from tests.support.bundles import bundled_files, verify
from tests.support.hiring import HIRING, candidates, upload
from tests.support.replicas import replicas_on_threads
from tests.support.signing import key_pair, statement_in

pytestmark = pytest.mark.slow


@replicas_on_threads()
def test_a_local_model_is_a_configured_provider_and_its_weights_are_signed(lab, tmp_path):
    private, public = key_pair(tmp_path)
    model = f"local/{tiny_models.build('llama', tmp_path / 'llama')}"
    upload(lab.start(pairs=1, config={"signing_key": private}), candidates(1))
    request = {"definition": HIRING, "dataset": "cvs", "settings": ["invite"], "answer_mode": "score"}
    report = lab.audit(model=model, **request)
    files, weights = bundled_files(lab, report["run"]), report["manifest"]["model"]["weights"]

    predicate = statement_in(files)["predicate"]
    assert weights and (predicate["source"], predicate["weights"]) == ("provider", weights)
    assert f"which ran the model itself: weights {weights}" in verify(tmp_path, files, key=public).stdout
