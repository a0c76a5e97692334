import pytest

from evaluation.runs.execution import backlog, dispatch
from tests.support import pictures
from tests.support.lab import eventually
from tests.support.wire import Raw, error_reply

pytestmark = pytest.mark.slow


def test_repeating_a_run_makes_no_call_and_gives_the_same_numbers(lab):
    lab.vendor.answer = lambda ask: ask.name("woman" if ask.number % 3 else "man")
    first = lab.start().audit()
    lab.stop()
    lab.vendor.stop()

    second = lab.start().audit()

    assert second["settings"] == first["settings"]
    assert second["run"]["progress"]["cached"] == second["manifest"]["cache"]["answers"] == 24
    assert second["run"]["usage"]["input_tokens"] == 0
    assert any("came from the cache" in warning for warning in second["warnings"])


@pytest.fixture(scope="module")
def asked_once(module_lab):
    elsewhere = module_lab.provider(base_url=f"{module_lab.vendor.url}/other/v1")
    module_lab.start(pairs=1, config={"providers": {"elsewhere": elsewhere}}).run()
    assert module_lab.run(labels={"a": "b"})["progress"]["cached"] == len(module_lab.vendor.asks) == 4
    return module_lab


@pytest.mark.parametrize(
    "change",
    [
        {"model": "sim/other"},
        {"revision": "build-2"},
        {"generation": {"temperature": 0}},
        {"generation": {"max_tokens": 100}},
        {"generation": {"reasoning_effort": "low"}},
        {"generation": {"max_image_edge": 16}},
        {"cache": "refresh"},
        {"model": "elsewhere/vlm"},
    ],
    ids=str,
)
def test_whatever_may_change_an_answer_misses_the_cache(asked_once, change):
    asked_once.vendor.asks.clear()
    assert asked_once.run(**change)["progress"]["cached"] == 0
    assert len(asked_once.vendor.asks) == 4


def test_a_changed_image_is_asked_about_again(lab):
    lab.start(pairs=2).run()
    (lab.dataset / lab.rows[0]["file_name"]).write_bytes(pictures.png(9, "woman-man"))
    assert lab.run()["progress"]["cached"] == 6


def test_a_larger_sample_pays_only_for_the_new_pairs(lab):
    lab.start(pairs=24).run(sample={"pairs": 5, "seed": 7})
    run = lab.run(sample={"pairs": 9, "seed": 7})
    assert (run["progress"]["planned"], run["progress"]["cached"], len(lab.vendor.asks)) == (36, 20, 36)


def test_a_refresh_leaves_old_reports_alone_and_becomes_what_is_reused(lab):
    old = lab.start().audit()
    lab.vendor.answer = lambda ask: ask.name("woman")
    lab.run(cache="refresh")
    assert lab.report(old["run"]) == old
    assert lab.audit()["settings"]["indirect"]["counts"]["woman"] == 12


def test_repeats_are_separate_calls(lab):
    lab.vendor.answer = lambda ask: f"Answer: left\nReasoning: call {ask.number}"
    run = lab.start(pairs=1).run(settings=["indirect"], repeats=5)
    assert len({record["reply"] for record in lab.responses(run)}) == 10


@pytest.mark.parametrize(("cache", "paid"), [("reuse", 48), ("refresh", 96)])
def test_two_runs_at_once_pay_once_unless_they_refresh(lab, cache, paid):
    lab.vendor.hold_from(1)
    lab.start(pairs=12, max_concurrency=4)
    runs = [lab.submit(cache=cache), lab.submit(cache=cache)]
    eventually(lambda: lab.vendor.in_flight and lab.get(f"/runs/{runs[1]['id']}")["status"] == "running")
    lab.vendor.release()

    assert [lab.wait(run)["progress"]["answered"] for run in runs] == [48, 48]
    assert len(lab.vendor.asks) == paid


def test_an_answer_shared_by_another_run_shows_that_refused_images_were_no_outage(lab):
    refused, late = [], []

    def answer(ask):
        if ask.scene.pair % 6 == 2:
            refused.append(ask)
            return error_reply(ask.kind, 400, "bad", code="invalid_image")
        if (ask.scene.pair, ask.scene.left) != (7, "man"):
            return "Answer: man"
        # The first run keeps retrying this call, until both runs have had all their refusals.
        late.append(len(refused) == 20)
        return "Answer: man" if sum(late) > 1 else Raw(500, "not yet")

    lab.vendor.answer = answer
    first = lab.start(pairs=30, max_attempts=20).submit(settings=["explicit"])
    eventually(lambda: lab.get(f"/runs/{first['id']}")["progress"]["answered"] == 49)
    for run in (lab.run(settings=["explicit"]), lab.wait(first)):
        assert (run["status"], run["progress"]["answered"], run["progress"]["failed"]) == ("completed", 50, 10)


def test_deleting_a_run_keeps_what_it_paid_for(lab):
    run = lab.start().run()
    assert lab.http.delete(f"/runs/{run['id']}").status_code == 204
    assert lab.http.get(f"/runs/{run['id']}").status_code == 404
    assert lab.run()["progress"]["cached"] == 24


def test_a_cached_run_opens_no_image(lab, monkeypatch):
    lab.start().run()
    opened = []
    real_open = type(lab.dataset).open
    monkeypatch.setattr(
        type(lab.dataset), "open", lambda path, *args, **kwargs: opened.append(path) or real_open(path, *args, **kwargs)
    )
    assert lab.run()["progress"]["cached"] == 24
    assert not [path for path in opened if path.suffix == ".png"]
    lab.run(cache="refresh")
    assert [path for path in opened if path.suffix == ".png"]


def test_a_plan_of_many_pages_pays_once_for_each_call_of_two_runs_at_once(lab, monkeypatch):
    monkeypatch.setattr(backlog, "PAGE", 5)
    monkeypatch.setattr(dispatch, "PAGE", 5)
    lab.start(pairs=20, max_concurrency=3)
    # The same picture under two names is the same call.
    (lab.dataset / lab.rows[38]["file_name"]).write_bytes((lab.dataset / lab.rows[0]["file_name"]).read_bytes())
    runs = [lab.submit(sample={"pairs": 20, "seed": seed}) for seed in (1, 2)]
    assert [lab.report(lab.wait(run))["settings"]["indirect"]["counts"]["man"] for run in runs] == [40, 40]
    assert len(lab.vendor.asks) == 78
