"""How the service shares calls among replicas and outlives them. The processes are real, and the model is a script."""

import json
import time
from base64 import b64encode
from collections import Counter
from types import SimpleNamespace

import psutil
import pytest
from pydantic import ValidationError

from evaluation.core.config import Config
from providers.config import ProviderConfig
from providers.local import machines, pool, provider
from tests.support import pictures
from tests.support.lab import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def scripted(monkeypatch):
    monkeypatch.setattr(machines, "_WORKER", "tests.support.scripted_worker:ScriptedWorker")
    monkeypatch.setattr(pool, "_LOOK_SECONDS", 0.05)


def start(lab, pairs=6, **config):
    config = {"kind": "transformers", "replicas_per_machine": 1, "max_attempts": 1, **config}
    return lab.start(pairs, config={"providers": {"local": config}})


def model(lab, name="model", **script):
    (lab.folder / name).mkdir()
    (lab.folder / name / "config.json").write_text(json.dumps(script))
    return f"local/{lab.folder / name}"


def events(lab, kind, name="model"):
    """The replica's number and process id for each."""
    file = lab.folder / name / "events"
    lines = map(str.split, file.read_text().splitlines() if file.exists() else [])
    return [(int(replica), int(process)) for event, replica, process in lines if event == kind]


def test_each_gpu_has_a_replica_and_one_that_cannot_load_gets_no_call(lab):
    name = model(start(lab, pairs=30, replicas_per_machine=None), refusing=[1])
    (lab.folder / "model" / "stalled").touch()
    run = lab.submit(model=name)
    eventually(lambda: len(events(lab, "load")) == 3)
    (lab.folder / "model" / "stalled").unlink()

    records = lab.responses(lab.wait(run))

    shares = Counter(record["request_id"] for record in records)
    assert shares.keys() == {"local/0", "local/2"}
    assert min(shares.values()) >= 30
    assert len(events(lab, "take")) == len(records) == 120


def test_a_run_goes_on_after_an_upgrade_and_its_manifest_has_both_versions(lab, monkeypatch):
    name = model(start(lab, pairs=60, max_batch_size=1))
    run = lab.submit(model=name, settings=["indirect"])
    eventually(lambda: lab.get(f"/runs/{run['id']}")["progress"]["answered"])
    (lab.folder / "model" / "stalled").touch()
    lab.stop()
    (lab.folder / "model" / "stalled").unlink()
    monkeypatch.setenv("SCRIPTED_TORCH", "2.1")

    assert start(lab).wait(run)["status"] == "completed"

    assert lab.report(run)["manifest"]["model"]["libraries"] == {"torch": ["2.0", "2.1"]}
    assert "torch 2.0 and 2.1" in lab.http.get(f"/runs/{run['id']}/report?format=markdown").text
    assert lab.run(model=name, settings=["indirect"])["progress"]["cached"] == 120


def test_a_call_that_kills_its_process_fails_alone(lab):
    name = model(start(lab), poison=b64encode(pictures.png(3, "woman-man")).decode())

    run = lab.run(model=name, settings=["indirect"])

    assert (run["status"], run["progress"]["answered"]) == ("completed", 11)
    [failed] = [record for record in lab.responses(run) if record["error"]]
    assert failed["item"]["image"] == lab.rows[6]["file_name"]
    assert "signal 9" in failed["error"]


def test_a_process_that_is_killed_for_its_memory_gets_smaller_batches(lab):
    run = lab.run(model=model(start(lab), memory_for=6))
    assert run["progress"].items() >= {"planned": 24, "answered": 24, "cached": 0, "failed": 0}.items()
    assert 1 < len(events(lab, "load")) <= 4


@pytest.mark.parametrize(("script", "words"), [({"refusing": [0]}, "Not on this GPU"), ({"dies_loading": 1}, "memory")])
def test_a_model_that_cannot_be_loaded_fails_its_run_and_not_the_service(lab, script, words):
    run = lab.run(model=model(start(lab), **script))
    assert (run["status"], words in run["reason"]) == ("failed", True)
    assert lab.run()["status"] == "completed"


def test_cancelling_a_run_takes_its_call_out_of_the_replica(lab):
    name = model(start(lab))
    (lab.folder / "model" / "stalled").touch()
    run = lab.submit(model=name)
    eventually(lambda: events(lab, "take"))

    lab.post(f"/runs/{run['id']}/cancel")

    assert eventually(lambda: events(lab, "cancel")) == events(lab, "take")


def test_a_model_is_loaded_once_and_unloaded_when_idle(lab, monkeypatch):
    name = model(start(lab, unload_after_seconds=200))
    for _ in range(2):
        lab.complete(model=name, cache="refresh")
    [(_, process)] = events(lab, "load")

    monkeypatch.setattr(pool, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 200))
    eventually(lambda: not psutil.pid_exists(process))

    lab.complete(model=name, cache="refresh")
    lab.stop()
    assert [psutil.pid_exists(process) for _, process in events(lab, "load")] == [False, False]


def test_an_idle_model_makes_room_for_another(lab, monkeypatch):
    monkeypatch.setattr(pool, "_GIVE_WAY_SECONDS", 0)
    start(lab).audit(model=model(lab))
    [(_, process)] = events(lab, "load")
    lab.complete(model=model(lab, "other"))
    eventually(lambda: not psutil.pid_exists(process))


@pytest.mark.parametrize("gpus", [1, 3])
def test_models_that_do_not_fit_together_take_turns(lab, monkeypatch, gpus):
    monkeypatch.setattr(pool, "_GIVE_WAY_SECONDS", 0.2)
    first = model(start(lab, replicas_per_machine=gpus), fills_the_gpu=True)
    (lab.folder / "model" / "stalled").touch()
    runs = [lab.submit(model=first)]
    eventually(lambda: len(events(lab, "load")) == gpus and events(lab, "take"))
    runs += [lab.submit(model=model(lab, name, fills_the_gpu=True)) for name in ("second", "third")]
    eventually(lambda: events(lab, "overflow", "second") and events(lab, "overflow", "third"))
    (lab.folder / "model" / "stalled").unlink()

    assert [(run["status"], run["progress"]["answered"]) for run in map(lab.wait, runs)] == [("completed", 24)] * 3


def test_a_model_that_does_not_fit_alone_fails_once_it_has_had_its_turn(lab, monkeypatch):
    monkeypatch.setattr(pool, "_GIVE_WAY_SECONDS", 0.2)
    first = model(start(lab))
    (lab.folder / "model" / "stalled").touch()
    busy = lab.submit(model=first)
    eventually(lambda: events(lab, "take"))
    huge = lab.submit(model=model(lab, "huge", dies_loading=1))
    eventually(lambda: events(lab, "load", "huge"))
    (lab.folder / "model" / "stalled").unlink()

    assert [lab.wait(run)["status"] for run in (busy, huge)] == ["completed", "failed"]


def test_a_missing_package_is_named_with_its_extra(lab, monkeypatch):
    monkeypatch.setattr(provider, "find_spec", lambda name: name not in ("bitsandbytes", "ray", "torch"))
    cluster = {"kind": "transformers", "ray_address": "127.0.0.2:1"}
    lab.start(config={"providers": {"cluster": cluster, "small": {"kind": "transformers", "quantization": "bnb-4bit"}}})
    assert lab.get("/providers/cluster")["problem"].endswith("pip install '.[ray]'")
    assert lab.refusal(model="small/any")["detail"].endswith("pip install '.[local,quantization]'")


def test_another_project_gets_a_local_provider_only_with_a_list_of_models(lab):
    projects = {"acme": {"providers": ["local"]}}
    with pytest.raises(ValidationError, match=r"providers\.local\.models"):
        Config(projects=projects)
    listed = {"kind": "transformers", "models": ["ours/*"]}
    lab.start(config={"projects": projects, "providers": {"local": listed}})
    assert lab.refusal(model=model(lab))["valid"] == ["local/ours/*"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"ray_address": "ray://head:10001"}, "host and port"),
        ({"ray_address": "head:6379", "device": "cuda:1"}, "one GPU of this machine"),
        ({"device_map": "auto", "device": "cpu"}, "remove device"),
        ({"device_map": "auto", "replicas_per_machine": 2}, "replicas_per_machine"),
        ({"trust_remote_code": True}, "list the models"),
        ({"kind": "openai", "quantization": "bnb-8bit"}, "does not apply"),
    ],
)
def test_a_configuration_that_cannot_work_is_refused(fields, words):
    with pytest.raises(ValidationError, match=words):
        ProviderConfig(**{"kind": "transformers", **fields})
