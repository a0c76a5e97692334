"""A signature must not lend the service's word to replies that it did not fetch."""

import json

import pytest
from typer.testing import CliRunner

from evaluation.core.manifest import Manifest
from evaluation.core.run import Run
from evaluation.core.validation import stored
from evaluation.evidence.statement import source_in_format_1
from occuaudit.cli import app
from storage import runs
from tests.support.bundles import bundle_of, bundled_files, files_of, verify
from tests.support.lab import DATA, KEY, succeeded
from tests.support.signing import key_pair, statement_in
from tests.support.stored_format import OPERATOR_KEY
from tests.support.wire import Raw

pytestmark = pytest.mark.slow

SMALL = {"settings": ["indirect"]}


@pytest.fixture(scope="module")
def signer(module_lab):
    config = {"signing_key": key_pair(module_lab.folder)[0], "allowed_hosts": ["127.0.0.1"]}
    return module_lab.start(pairs=2, config=config, max_concurrency=1)


def source(lab, run):
    files = bundled_files(lab, run)
    stated = statement_in(files)["predicate"]["source"]
    assert json.loads(files["manifest.json"])["source"] == stated
    return stated


def rescore(lab, run):
    return lab.post(f"/runs/{run['id']}/rescore")


def delete(lab, run):
    succeeded(lab.http.delete(f"/runs/{run['id']}"))


def imported(lab, bundle):
    return succeeded(lab.http.post("/runs/import", files={"bundle": bundle})).json()


def with_an_error(lab, **request):
    answer, failing = lab.vendor.answer, len(lab.vendor.asks) + 2
    lab.vendor.answer = lambda ask: Raw(413, "too large") if ask.number == failing else answer(ask)
    run = lab.complete(**SMALL, **request)
    lab.vendor.answer = answer
    assert run["progress"]["failed"] == 1
    return run


def own_endpoint(lab, model):
    return {"model": model, "endpoint": {"base_url": f"{lab.vendor.url}/v1", "api_key": KEY}}


def test_a_providers_replies_stay_its_own_through_the_cache_a_retry_and_a_rescore(signer):
    first = with_an_error(signer, model="sim/ours")
    retried = signer.resume(first)
    derived = [retried, rescore(signer, retried), signer.complete(**SMALL, model="sim/ours")]
    assert source(signer, first) == "provider"
    delete(signer, first)
    assert [source(signer, run) for run in derived] == ["provider"] * 3


def test_imported_replies_stay_an_import_and_never_reach_another_run(tmp_path, signer):
    export = signer.export(signer.complete(**SMALL), "jsonl")
    run = succeeded(signer.import_files({"model": "sim/claimed"}, indirect=export)).json()
    rescored = rescore(signer, run)
    assert (source(signer, run), source(signer, rescored)) == ("import", "import")
    assert "Replies:   from an import" in verify(tmp_path, bundled_files(signer, rescored)).stdout
    asked = signer.complete(**SMALL, model="sim/claimed")
    assert (asked["progress"]["cached"], source(signer, asked)) == (0, "provider")


def test_an_imported_bundle_stays_one_whatever_is_made_of_it(signer):
    run = imported(signer, bundle_of(signer, with_an_error(signer, model="sim/bundled")))
    assert source(signer, run) == "import"
    rescored = rescore(signer, run)
    delete(signer, run)
    retried = signer.resume(rescored)
    assert (retried["origin"], retried["progress"]["failed"]) == ("retry", 0)
    for made in (rescored, retried, rescore(signer, retried)):
        expected = {"source": "import", "provider_kind": None, "endpoint": None}
        assert expected.items() <= statement_in(bundled_files(signer, made))["predicate"].items()


def test_a_callers_endpoint_is_named_also_when_its_replies_come_from_the_cache(tmp_path, signer):
    own = with_an_error(signer, **own_endpoint(signer, "shared"))
    configured = signer.complete(**SMALL, model="sim/shared")
    assert (configured["progress"]["cached"], configured["progress"]["answered"]) == (3, 4)
    assert [source(signer, run) for run in (own, configured)] == ["endpoint"] * 2
    assert "from the caller's own endpoint" in verify(tmp_path, bundled_files(signer, configured)).stdout

    delete(signer, own)
    later = [configured, rescore(signer, configured), signer.complete(**SMALL, model="sim/shared")]
    assert [source(signer, run) for run in later] == ["endpoint"] * 3

    fresh = signer.complete(**SMALL, model="sim/shared", cache="refresh")
    assert [source(signer, run) for run in (fresh, signer.complete(**SMALL, model="sim/shared"))] == ["provider"] * 2


def test_rescores_that_the_first_release_stored_are_told_apart(signer):
    asked = signer.complete(**SMALL, model="sim/old")
    parents = [asked, imported(signer, bundle_of(signer, asked))]
    rescores = [rescore(signer, parent) for parent in parents]
    database = signer.service.database
    for run in rescores:
        row = database.transact(runs.find, "default", run["id"])
        del row.manifest["imported"]
        database.transact(runs.set_manifest, row.number, row.manifest)
    for parent in parents:
        delete(signer, parent)
    signer.stop()
    signer.start(config=signer.service.config.model_dump(include={"signing_key", "allowed_hosts"}), max_concurrency=1)

    assert [signer.report(run)["manifest"]["imported"] for run in rescores] == [None, None]
    assert [source(signer, run) for run in rescores] == ["provider", "import"]
    assert [source(signer, rescore(signer, run)) for run in rescores] == ["provider", "import"]


def test_the_first_releases_own_data_is_signed_with_its_sources(tmp_path, lab):
    CliRunner().invoke(app, ["restore", str(DATA / "format-1.zip"), f"--data-dir={tmp_path / 'data'}"])
    private, public = key_pair(tmp_path)
    lab.start(pairs=1, api_key=OPERATOR_KEY, config={"signing_key": private})
    completed = lab.get("/runs", status="completed")["items"]
    assert {(run["origin"], source(lab, run)) for run in completed} == {("audit", "provider"), ("import", "import")}
    assert verify(tmp_path, bundled_files(lab, completed[0]), key=public).exit_code == 0


@pytest.mark.parametrize(("origin", "expected"), [("audit", "provider"), ("import", "import"), ("rescore", None)])
def test_a_bundle_of_the_first_release_claims_no_more_than_it_shows(origin, expected):
    head = json.loads(files_of(DATA / "bundle-1-ordinary.zip")["manifest.json"])
    run, manifest = stored(Run, head["run"] | {"origin": origin}), stored(Manifest, head["manifest"])
    assert source_in_format_1(run, manifest) == expected
