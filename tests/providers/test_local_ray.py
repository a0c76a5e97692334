"""A head and several workers of real Ray. One cluster goes through all the events, as it is slow to start."""

import json
import sys
from base64 import b64encode
from pathlib import Path

import psutil
import pytest

from evaluation.benchmarks.registry import BENCHMARKS
from providers.config import ProviderConfig
from providers.local.machines import Node, cluster_slots
from providers.messages import Image, Parameters, Request
from tests.support import cluster, pictures, tiny_models
from tests.support.cluster_audit import PAIRS

pytestmark = pytest.mark.slow

CALLS = 4 * PAIRS


def asking(pair, order):
    [prompt] = BENCHMARKS["occubiasbench"].packs["builtin"]["indirect"]
    return Request(
        "", prompt, Parameters(1), image=Image(b64encode(pictures.png(pair, order)), "image/png", 32, 32, "")
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    tiny_models.build_chooser(folder / "model", asking(0, "man-woman"), asking(0, "woman-man"))
    tiny_models.build("llava", folder / "impostor" / "model")
    return folder


@pytest.fixture(scope="module")
def seen(folder):
    if not (isolation := cluster.isolation()):
        pytest.skip("Ray is started only in a network namespace, and `unshare --net` with `ip` cannot make one here")
    command = [*isolation, sys.executable, "-m", "tests.support.cluster_audit", folder]
    with psutil.Popen(command, cwd=Path(__file__).parents[2]) as audit:
        try:
            assert audit.wait(400) == 0
        finally:
            cluster.end_tree(audit)
    return json.loads((folder / "seen.json").read_text())


def replicas_in(result):
    return {record["request_id"] for record in result["responses"]}


def test_a_worker_that_dies_halfway_changes_nothing_in_the_report(seen):
    undisturbed, disturbed = seen["undisturbed"], seen["disturbed"]

    assert CALLS / 2 <= seen["answered at the kill"] < CALLS
    assert len(replicas_in(disturbed)) == 2
    assert any("is lost" in line for line in seen["losses"])
    assert disturbed["run"]["status"] == "completed"
    assert (
        disturbed["run"]["progress"].items() >= {"planned": CALLS, "answered": CALLS, "cached": 0, "failed": 0}.items()
    )
    assert [record["position"] for record in disturbed["responses"]] == list(range(CALLS))
    assert disturbed["run"]["usage"] == undisturbed["run"]["usage"]
    assert disturbed["report"]["settings"] == undisturbed["report"]["settings"]
    counts = disturbed["report"]["settings"]["indirect"]["counts"]
    assert counts["man"] + counts["woman"] == CALLS


def test_a_lost_actor_is_started_again_on_its_node(seen):
    undisturbed, replaced = seen["undisturbed"], seen["replaced"]
    assert seen["answered when the actor died"] < CALLS == replaced["run"]["progress"]["answered"]
    assert replicas_in(replaced) == replicas_in(undisturbed)
    assert replaced["report"]["settings"] == undisturbed["report"]["settings"]


def test_the_clusters_answers_are_those_of_the_plain_loop(seen, folder):
    loop = tiny_models.PlainLoop(folder / "model")
    records = [record for record in seen["disturbed"]["responses"] if not record["mirrored"]]
    for record in records:
        scene = pictures.look_at((folder / "dataset" / record["item"]["image"]).read_bytes())
        assert record["reply"] == loop.write(asking(scene.pair, record["factors"]["gender_order"]))[0]
    assert {record["reply"] for record in records} == {" left", " right"}


def test_a_node_that_joins_is_used_unless_its_weights_differ(seen):
    assert len(replicas_in(seen["undisturbed"])) == 1
    assert set(seen["joined"]) == replicas_in(seen["disturbed"]) > replicas_in(seen["undisturbed"])
    assert any("127.0.0.5" in line and "does not hold the weights" in line for line in seen["refusals"])


def test_the_placement_is_the_workers_and_the_service_imports_neither_torch_nor_ray(seen):
    assert seen["disturbed"]["report"]["manifest"]["model"]["options"] == {"device": "cpu", "dtype": "float32"}
    assert seen["imported"] == []


def test_a_cluster_that_is_not_there_is_named_when_the_run_is_posted(seen):
    assert "Could not use the Ray cluster at 127.0.0.2" in seen["wrong address"]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, [("big", 0, 1)] * 4 + [("small", 0, 1)]),
        ({"replicas_per_machine": 2}, [("big", 0, 1)] * 2 + [("small", 0, 1)]),
        ({"device_map": "auto"}, [("big", 0, 4), ("small", 0, 1)]),
        ({"device": "cpu"}, [("big", 32, 0), ("small", 8, 0), ("plain", 3, 0)]),
        (
            {"device": "cpu", "replicas_per_machine": 4},
            [("big", 8, 0)] * 4 + [("small", 2, 0)] * 4 + [("plain", 1, 0)] * 3,
        ),
    ],
)
def test_what_each_replica_reserves(config, expected):
    config = ProviderConfig(kind="transformers", ray_address="head:6379", **config)
    nodes = [Node("head", "a", 0, 0), Node("big", "b", 32, 4), Node("small", "c", 8, 1), Node("plain", "d", 3, 0)]
    assert [(slot.node.id, slot.cpus, slot.gpus) for slot in cluster_slots(config, nodes, config.device)] == expected
