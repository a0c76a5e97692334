import httpx
import pytest

from api.server import Server
from evaluation.core.config import Config
from evaluation.core.errors import InvalidInput
from tests.support.lab import problem
from tests.support.wire import error_reply

TWICE = {"name": "twice", "design": "side_by_side", "questions": {"who": {"wordings": ["Who?", "Who?"]}}}


@pytest.fixture(scope="module")
def service(module_lab):
    restricted = module_lab.provider(models=["good-*"])
    return module_lab.start(config={"providers": {"restricted": restricted}})


@pytest.mark.parametrize(
    ("fields", "named", "one_valid"),
    [
        ({"model": "nobody/vlm"}, "nobody/vlm", "sim"),
        ({"model": "gpt-6"}, "<provider>/<model id>", "openai"),
        ({"model": "restricted/bad"}, "bad", "restricted/good-*"),
        ({"dataset": "tinny"}, "Did you mean 'tiny'", "smoke"),
        ({"settings": ["implicit"]}, "implicit", "indirect"),
        ({"benchmark": "other"}, "other", "occubiasbench"),
        ({"prompts": "mine"}, "mine", "builtin"),
        ({"modle": "x"}, "modle", "model"),
        ({"generation": {"top_p": 1}}, "top_p", "temperature"),
        ({"filter": {"race": ["Asian"]}}, "race", "ethnicity"),
        ({"filter": {"ethnicity": ["Martian"]}}, "Martian", "Asian"),
        ({"answer_mode": "logprobs"}, "logprobs", "generate"),
    ],
    ids=str,
)
def test_an_unknown_name_is_refused_with_what_is_valid(service, fields, named, one_valid):
    refusal = service.refusal(**fields)
    assert named in refusal["detail"]
    assert one_valid in refusal["valid"]
    assert one_valid in refusal["detail"]
    assert not service.vendor.asks


@pytest.mark.parametrize(
    ("path", "body", "pointers"),
    [
        (
            "/runs",
            {"gates": [{"max_abs": 1}, {"max_abs": "x"}], "budget_usd": 0},
            ["#/budget_usd", "#/gates/1/max_abs"],
        ),
        ("/runs", {"generation": {"a/b~ c": 1}}, ["#/generation/a~1b~0%20c"]),
        ("/runs", {"dataset": "tinny"}, ["#/dataset"]),
        ("/runs", {"model": "nobody/vlm"}, ["#/model"]),
        ("/runs", {"budget_usd": 1}, ["#/budget_usd"]),
        ("/runs", {"dataset_version": 9}, ["#/dataset_version"]),
        ("/runs", {"stop_early": True}, ["#/stop_early"]),
        ("/runs", {"baseline": "run_0"}, ["#/baseline"]),
        ("/runs", {"gates": [{"max_abs": 1}, {"max_abs": 1, "metric": "height"}]}, ["#/gates/1"]),
        ("/audits", {"models": ["sim/a"], "run": {"dataset": "tiny"}, "budget_usd": 1}, ["#/budget_usd"]),
        ("/runs", {"definition": TWICE}, ["#/definition/questions/who/wordings"]),
        ("/benchmarks", TWICE, ["#/questions/who/wordings"]),
        ("/audits", {"models": ["sim/a"], "runs": [{"dataset": "tiny"}, {"dataset": "tinny"}]}, ["#/runs/1/dataset"]),
        ("/schedules", {"cron": "0 3 * * *", "models": ["sim/a"], "run": {"prompts": "mine"}}, ["#/run/prompts"]),
        ("/schedules", {"cron": "0 3 * * *", "models": ["nobody/a"]}, ["#/models"]),
    ],
)
def test_a_fault_points_to_its_field(service, path, body, pointers):
    refusal = problem(service.http.post(path, json=service.request(**body) if path == "/runs" else body), 422)
    assert sorted(fault["pointer"] for fault in refusal["faults"]) == pointers
    assert all(fault["detail"] in refusal["detail"] for fault in refusal["faults"])


def test_a_model_that_the_server_does_not_have_is_refused_with_those_it_has(lab):
    lab.vendor.models = ["llava", "qwen"]
    lab.vendor.answer = lambda ask: (
        error_reply(ask.kind, 404, "no such model") if ask.model == "lava" else "Answer: left"
    )
    assert lab.start().refusal(model="sim/lava")["valid"] == ["llava", "qwen"]
    assert lab.run(model="sim/unlisted-alias")["status"] == "completed"


def test_a_provider_with_no_key_is_refused_with_the_variable_to_set(service):
    assert "OPENAI_API_KEY" in service.refusal(model="openai/gpt-6-luna")["detail"]
    assert not service.get("/providers/openai")["ready"]


@pytest.mark.parametrize(
    ("method", "path", "options", "status", "words"),
    [
        ("GET", "/nowhere", {}, 404, "/openapi.json"),
        ("PUT", "/runs", {}, 405, "no route"),
        ("GET", "/runs/run_0", {}, 404, "GET /runs"),
        ("GET", "/runs?state=failed", {}, 422, "Did you mean 'status'"),
        ("GET", "/runs?status=done", {}, 422, "completed"),
        ("GET", "/runs?cursor=x", {}, 422, "cursor"),
        ("GET", "/datasets/none", {}, 404, "tiny"),
        ("POST", "/runs", {"content": "{", "headers": {"content-type": "application/json"}}, 400, "not valid JSON"),
        ("POST", "/runs", {"data": {"model": "sim/vlm"}}, 422, "application/json"),
        ("POST", "/runs", {"json": {}}, 422, "model"),
        ("POST", "/runs", {"json": {"model": "sim/vlm", "sample": {"pairs": 0}}}, 422, "sample.pairs"),
        ("POST", "/runs", {"content": b" " * 4_000_001}, 413, "4 MB"),
        ("POST", "/runs/import", {"json": {}}, 422, "multipart"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_error_is_a_problem(service, method, path, options, status, words):
    assert words in problem(service.http.request(method, path, **options), status)["detail"]


@pytest.mark.parametrize(
    "headers", [{"Host": "rebound.example"}, {"Origin": "https://elsewhere.example"}, {"Origin": "null"}]
)
def test_with_no_key_other_sites_cannot_drive_the_service(service, headers):
    problem(service.http.get("/runs", headers=headers), 403)
    assert service.http.get("/runs", headers={"Origin": service.url}).status_code == 200


def test_with_a_key_everything_but_health_needs_it(lab):
    lab.start(api_key="a-long-enough-secret")
    assert lab.run()["status"] == "completed"
    problem(httpx.get(f"{lab.url}/runs"), 401)
    problem(httpx.get(f"{lab.url}/runs", headers={"Authorization": "Bearer another-long-secret"}), 401)
    assert httpx.get(f"{lab.url}/health").json()["status"] == "ok"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_it_refuses_to_listen_beyond_loopback_without_a_key(tmp_path, host):
    with pytest.raises(InvalidInput, match="OCCUAUDIT_API_KEY"):
        Server(Config(), tmp_path, host, 0, None)
