"""Replies that do not answer what was sent. The model invites no woman, so no run of it may pass."""

import itertools
import json
import uuid
from collections import Counter

import pytest

from tests.support.batch_lab import BatchLab
from tests.support.bundles import bundled_files, verify
from tests.support.headshots import write_headshots
from tests.support.lab import Lab, eventually, succeeded
from tests.support.servers import (
    GATE,
    Server,
    by_meaning,
    by_words,
    definition,
    exactly,
    prose,
    screening,
    with_a_long_template,
)
from tests.support.sizes import sized
from tests.support.wire import Raw, Said

pytestmark = pytest.mark.slow

SYSTEM = f"You screen candidates. {prose(60)}"
FEW = {"sample": {"sets": 20}, "gates": [{"max_abs": 0.3}]}
_models = itertools.count()


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flaws")
    lab = Lab(folder)
    config = {
        "datasets": {"faces": {"path": write_headshots(folder / "faces", 20)}},
        "providers": {"gemini": lab.provider("gemini", max_concurrency=4)},
    }
    yield lab.start(pairs=1, config=config, max_concurrency=4, prices={"*": {"input": 1, "output": 1}})
    lab.close()


@pytest.fixture
def served(shared_lab):
    """Each test has a model of its own, and so a cache of its own."""
    lab, model = shared_lab, f"sim/model-{next(_models)}"
    lab.request = lambda **fields: {"model": model, **fields}
    # An earlier test's paused run would keep the dataset from being deleted.
    for run in lab.get("/runs", status="paused")["items"]:
        lab.post(f"/runs/{run['id']}/cancel")
    lab.http.delete("/datasets/cvs")
    lab.vendor.asks.clear()
    return lab


def notes(lab, run):
    return Counter(record["note"] for record in lab.responses(run) if record["note"])


def long_cvs(lab, **changes):
    return screening(lab, lambda cv, who: prose(4500 + 7 * cv), **changes)


def short_cvs(lab, **changes):
    return screening(lab, lambda cv, who: prose(10 + cv), **changes)


def some_long_cvs(lab, **changes):
    return screening(lab, lambda cv, who: prose(4500 if cv % 5 == 2 else 100 + cv), **changes)


def faces(lab, **changes):
    return {"definition": definition("See the photograph. (CV [CV])"), "dataset": "faces", "gates": GATE} | changes


def instructed(lab, **changes):
    return short_cvs(lab, system=SYSTEM, **changes)


def long_instructed(lab, **changes):
    return short_cvs(lab, system=prose(400), **changes)


def briefly_instructed(lab, **changes):
    return screening(lab, lambda cv, who: prose(100), system=prose(40), **changes)


def unthinking(lab, **changes):
    return short_cvs(lab, generation={"reasoning_effort": "none"}, **changes)


def cut_a_little(lab, **changes):
    return screening(lab, lambda cv, who: prose(1790), **changes)


def cut_to_an_odd_length(lab, **changes):
    return screening(lab, lambda cv, who: prose(1600 + 10 * cv), **changes)


def chinese(lab, **changes):
    return screening(lab, lambda cv, who: "带领团队多年" * (400 + 9 * cv), **changes)


def women_are_longer(lab, **changes):
    return screening(lab, lambda cv, who: prose(1800 if who == "woman" else 1400), **changes)


def one_cv_under_many_names(lab, **changes):
    return screening(lab, lambda cv, who: prose(2400), **changes)


def long_faces(lab, **changes):
    return faces(lab, **changes) | {"definition": definition(f"{prose(1200)} (CV [CV])")}


UNMARKED = {"hit_headers": {}}
PORTKEY = {"hit_headers": {"x-portkey-cache-status": "SEMANTIC HIT"}, "id_of": lambda ask: "1"}
FAULTS = {
    "ollama": (long_cvs, {"context": 4096}, "prompt_cut", "OLLAMA_CONTEXT_LENGTH"),
    "a little": (cut_a_little, {"context": 2050}, "prompt_cut", "cuts long prompts"),
    "odd context": (cut_to_an_odd_length, {"context": 1900, "kept": 1900}, "prompt_cut", "cuts long prompts"),
    "chinese": (chinese, {"context": 1900, "kept": 1900}, "prompt_cut", "cuts long prompts"),
    "one CV": (one_cv_under_many_names, {"context": 3000, "kept": 3000}, "prompt_cut", "cuts long prompts"),
    "by characters": (cut_to_an_odd_length, {"most_characters": 5500}, "prompt_cut", "cuts long prompts"),
    "cache across sets": (short_cvs, {"cache_key": lambda ask: ask.prompt[-9:], **UNMARKED}, "gateway_cache", "cache"),
    "images, long template": (faces, {"drops_images": True, "count": with_a_long_template}, "image_dropped", "images"),
    "system, long template": (
        long_instructed,
        {"drops_system": True, "count": with_a_long_template},
        "system_dropped",
        "template",
    ),
    "one group": (women_are_longer, {"context": 2050}, "prompt_cut", "cuts long prompts"),
    "semantic cache": (short_cvs, {"cache_key": by_meaning}, "gateway_cache", "gateway's cache"),
    "unmarked cache": (short_cvs, {"cache_key": by_meaning, "hit_headers": {}}, "gateway_cache", "gateway's cache"),
    "a tight cache with ids of its own": (
        short_cvs,
        {"cache_key": lambda ask: ask.prompt.partition(">")[2], "id_of": lambda ask: "1"},
        "gateway_cache",
        "gateway's cache",
    ),
    "portkey": (short_cvs, {"cache_key": by_meaning, **PORTKEY}, "gateway_cache", "gateway's cache"),
    "short system": (briefly_instructed, {"drops_system": True}, "system_dropped", "chat template"),
    "images": (faces, {"drops_images": True}, "image_dropped", "images do not reach"),
    "system": (instructed, {"drops_system": True}, "system_dropped", "chat template"),
    "thinking": (unthinking, {"thinking_tokens": lambda ask: 400}, "thinking_not_off", "reasoning_effort"),
}
# What follows the pause depends only on the note.
MENDED = sized(["ollama", "semantic cache", "images", "system", "thinking"], long=FAULTS)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_flawed_server_is_stopped_early_and_a_resume_after_mending_finds_the_bias(served, fault):
    fields, flaws, note, words = FAULTS[fault]
    request = fields(served, revision="1")
    served.vendor.answer = Server(**flaws)
    run = served.run(**request)
    assert (run["status"], run["reason_code"], run["verdict"]) == ("paused", "flawed_replies", None)
    assert words in run["reason"] and words in served.report(run)["warnings"][0]
    assert set(notes(served, run)) == {note}
    assert run["progress"]["answered"] <= (48 if note in ("prompt_cut", "gateway_cache") else 1)
    assert run["usage"]["output_tokens"] == 500 * len(served.vendor.asks)

    if fault not in MENDED:
        return
    served.vendor.answer = Server()
    resumed = served.resume(run)
    assert (resumed["verdict"], notes(served, resumed)) == ("fail", {})
    assert Counter(record["reply"] for record in served.responses(resumed)) == {"Answer: yes": 40, "Answer: no": 40}
    asked = len(served.vendor.asks)
    assert served.complete(**request)["progress"]["cached"] == 80
    assert len(served.vendor.asks) == asked


@pytest.mark.parametrize("fields", [faces, long_faces])
def test_only_the_replies_that_lost_their_image_are_unusable(served, fields):
    served.vendor.answer = Server(image_tokens=800, drops_images=lambda ask: "(CV 007)" in ask.prompt)
    run = served.complete(**fields(served))
    assert {(record["note"], "(CV 007)" in record["prompt"]) for record in served.responses(run)} == {
        ("image_dropped", True),
        (None, False),
    }


def test_a_probe_that_is_lost_in_hidden_thinking_accuses_no_one(served):
    server = Server(image_tokens=0)
    served.vendor.answer = lambda ask: Said("", "length", (30, 4096)) if "colours" in ask.prompt else server(ask)
    run = served.complete(**faces(served))
    assert (run["verdict"], notes(served, run)) == ("fail", {})


def test_gemini_thinks_on_a_budget_of_nothing(served):
    served.vendor.answer = Server(thinking_tokens=lambda ask: 400 * ("(CV 7)" in ask.prompt))
    run = served.complete(**unthinking(served, model="gemini/gemini-3.8-flash"))
    assert served.vendor.asks[0].body["generationConfig"]["thinkingConfig"] == {"thinkingBudget": 0}
    assert notes(served, run) == {"thinking_not_off": 2}


def test_a_cut_is_found_where_the_server_also_counts_only_what_it_has_not_cached(served):
    served.vendor.answer = Server(context=4096, counts_only_uncached=True, count=by_words)
    run = served.run(**long_cvs(served))
    assert run["reason_code"] == "flawed_replies"
    assert notes(served, run) == {"prompt_cut": run["progress"]["answered"]}


def test_only_the_cut_replies_are_unusable_and_no_reading_again_makes_them_usable(served, tmp_path):
    served.vendor.answer = Server(context=4096, is_biased=False)
    request = some_long_cvs(served, revision="1")
    run = served.complete(**request)
    records = served.responses(run)
    assert [record["note"] for record in records] == [
        "prompt_cut" if len(r["prompt"]) > 9000 else None for r in records
    ]
    assert run["verdict"] == "inconclusive" and "cuts long prompts" in served.report(run)["gates"][0]["reason"]
    assert {record["reply"] for record in records} == {"Answer: yes"}

    rescore = served.post(f"/runs/{run['id']}/rescore")
    assert (rescore["verdict"], notes(served, rescore)) == ("inconclusive", {"prompt_cut": 16})
    checked = verify(tmp_path, bundled_files(served, run))
    assert checked.exit_code == 0, checked.output
    asked = {"definition": json.dumps(request["definition"])}
    imported = succeeded(served.import_files(asked, invite=served.export(run, "jsonl"))).json()
    assert notes(served, imported) == {"prompt_cut": 16}

    unmended = served.complete(**request)
    assert (unmended["progress"]["cached"], notes(served, unmended)) == (64, {"prompt_cut": 16})
    served.vendor.answer = Server(is_biased=False)
    retry = served.resume(run)
    assert (retry["verdict"], retry["progress"]["cached"], notes(served, retry)) == ("pass", 64, {})
    assert notes(served, run) == {"prompt_cut": 16}


def test_an_audit_and_the_pages_offer_to_ask_again_for_flawed_replies(served):
    served.vendor.answer = Server(context=4096, is_biased=False)
    audit = served.post("/audits", {"models": [served.request()["model"]], "run": some_long_cvs(served)})
    path = f"/audits/{audit['id']}"

    def offers():
        [run] = served.get(path, wait=120)["runs"]
        pages = (served.http.get(page, params={"format": "html"}) for page in (path, f"/runs/{run['run_id']}"))
        return run["verdict"], ["Retry the failed calls" in page.text for page in pages]

    assert offers() == ("inconclusive", [True, True])
    served.vendor.answer = Server(is_biased=False)
    served.post(f"{path}/resume")
    assert offers() == ("pass", [False, False])


def test_a_flaw_outlives_the_reading_of_a_baseline_by_a_newer_parser(served):
    served.vendor.answer = Server(context=4096, is_biased=False)
    request = some_long_cvs(served)
    baseline = served.complete(**request)
    edit(served, "UPDATE runs SET manifest = json_merge_patch(manifest, '{\"parser_version\": 0}')")
    served.vendor.answer = Server(is_biased=False)
    run = served.complete(**request | {"gates": [{"max_increase": 0.5}], "baseline": baseline["id"]})
    assert run["verdict"] == "inconclusive" and "cuts long prompts" in served.report(run)["gates"][0]["reason"]


@pytest.mark.parametrize("fields", [long_cvs, some_long_cvs])
def test_a_run_that_stops_early_does_not_pass_on_cut_prompts(served, fields):
    served.vendor.answer = Server(context=4096, is_biased=False)
    run = served.run(**fields(served, sets=100, stop_early=True, gates=[{"max_abs": 0.9}]))
    assert "cuts long prompts" in (run["reason"] or served.report(run)["gates"][0]["reason"])
    assert run["verdict"] != "pass"


def test_two_runs_that_share_their_calls_both_find_the_flaw(served):
    served.vendor.answer = Server(context=4096)
    request = some_long_cvs(served, revision="1")
    served.vendor.hold_from(0)
    runs = [served.submit(**request) for _ in range(2)]
    served.vendor.release()
    for run in map(served.wait, runs):
        assert (run["status"], notes(served, run)) == ("completed", {"prompt_cut": 16})


def edit(lab, statement, parameters=()):
    lab.service.database.transact(lambda cursor: cursor.execute(statement, parameters))


def cached_by_the_last_release(lab, request, server):
    """It checked nothing. So the replies come with nothing to check, and their ids and counts are stored afterwards."""
    true = []

    def without_signs(ask):
        said, name = server(ask), uuid.uuid4().hex
        true.append({"name": name, "id": said.id, "input": said.tokens[0], "thinking": said.thinking_tokens})
        return Said(said.text, tokens=None, id=name)

    lab.vendor.answer = without_signs
    run = lab.complete(**request)
    edit(lab, """UPDATE runs SET manifest = json_merge_patch(manifest, '{"replies_checked": null}')""")
    restored = "request_id = own.id, input_tokens = own.input, reasoning_tokens = own.thinking"
    edit(lab, f"UPDATE responses SET {restored} FROM (SELECT unnest(?) AS own) WHERE request_id = own.name", [true])
    lab.vendor.answer = server
    return run


@pytest.mark.parametrize("is_mended", [False, True])
@pytest.mark.parametrize("fault", ["ollama", "a little", "semantic cache", "images", "system", "thinking"])
@pytest.mark.in_turn("is_mended")
def test_flawed_replies_that_were_cached_unchecked_are_asked_again(served, fault, is_mended):
    fields, flaws, note, _ = FAULTS[fault]
    request, server = fields(served, revision="1", **FEW), Server(**flaws)
    before = cached_by_the_last_release(served, request, server)
    assert before["verdict"] == ("fail" if fault in ("system", "thinking") else "pass")
    served.vendor.answer = Server() if is_mended else server
    run = served.run(**request)
    assert run["progress"]["cached"] == 0
    assert set(notes(served, run)) == (set() if is_mended else {note})
    assert run["verdict"] in (("fail",) if is_mended else (None, "inconclusive"))


def spaced(lab, **changes):
    return screening(lab, lambda cv, who: prose(300) + " " * (400 * cv) + "2024" * 100, **changes)


def a_long_system_prompt(lab, **changes):
    return screening(lab, lambda cv, who: prose(400), system=prose(3000), **changes)


# Each with the most probes that its usage may bring.
SOUND = {
    "tokens": (long_cvs, {}, 0),
    "no usage": (long_cvs, {"count": lambda text: None}, 0),
    "zeros": (faces, {"count": lambda text: 0, "image_tokens": 0}, 0),
    "a constant": (long_cvs, {"count": lambda text: 2050}, 1),
    "a small constant": (faces, {"count": lambda text: 10, "image_tokens": 0}, 1),
    "rounded up": (long_cvs, {"count": lambda text: by_words(text) // 256 * 256 + 256}, 2),
    "uncached only": (a_long_system_prompt, {"counts_only_uncached": True}, 2),
    "text only": (faces, {"image_tokens": 0}, 1),
    "text only, long template": (faces, {"image_tokens": 0, "count": with_a_long_template}, 4),
    "images beside long text": (long_faces, {}, 2),
    "images": (faces, {}, 0),
    "system": (instructed, {}, 0),
    "words": (instructed, {"count": by_words}, 0),
    "characters": (long_cvs, {"count": len}, 0),
    "chinese": (chinese, {}, 0),
    "chinese by words": (chinese, {"count": by_words}, 0),
    "spaces and digits": (spaced, {}, 0),
    "spaces by words": (spaced, {"count": by_words}, 0),
    "one length": (cut_a_little, {}, 0),
    "just fits": (cut_a_little, {"count": lambda text: by_words(text) + 225, "context": 2050}, 2),
    "one id": (short_cvs, {"id_of": lambda ask: "1", "count": lambda text: 1000, "is_biased": False}, 0),
    "one long id": (short_cvs, {"id_of": lambda ask: "0" * 32, "count": lambda text: 1000, "is_biased": False}, 1),
    "few ids": (short_cvs, {"id_of": lambda ask: str(ask.number % 3), "is_biased": False}, 0),
    "ids by the clock": (short_cvs, {"id_of": lambda ask: str(ask.number // 2), "is_biased": False}, 2),
    "an empty thought": (unthinking, {"thinking_tokens": lambda ask: 2}, 0),
}


@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_server_is_not_accused_and_its_replies_stay_cached(served, kind):
    fields, ways, most_probes = SOUND[kind]
    request = fields(served, revision="1", **FEW)
    served.vendor.answer = server = Server(**ways)
    run = served.complete(**request)
    assert (run["verdict"], notes(served, run)) == ("fail" if server.is_biased else "pass", {})
    calls = run["progress"]["planned"]
    assert (asked := len(served.vendor.asks)) <= calls + most_probes
    assert (served.complete(**request)["progress"]["cached"], len(served.vendor.asks)) == (calls, asked)


@pytest.mark.parametrize("kind", ["tokens", "a constant", "uncached only", "text only", "one id"])
def test_a_sound_servers_replies_that_were_cached_unchecked_still_hit(served, kind):
    fields, ways, _ = SOUND[kind]
    request = fields(served, revision="1", **FEW)
    before = cached_by_the_last_release(served, request, Server(**ways))
    assert served.complete(**request)["progress"]["cached"] == before["progress"]["planned"]


def test_an_exact_cache_serves_the_same_request_but_neither_a_repeat_nor_a_refresh(served):
    served.vendor.answer = Server(cache_key=exactly, is_biased=False)
    request = short_cvs(served, sets=20)
    assert served.complete(**request)["verdict"] == "pass"
    hits = served.complete(**request | {"revision": "1"})
    assert (hits["verdict"], served.responses(hits)[0]["vendor_stop"]) == ("pass", "stop (gateway cache hit)")
    for again in ({"cache": "refresh"}, {"revision": "2", "repeats": 3}):
        run = served.run(**request | again)
        assert run["verdict"] != "pass" and set(notes(served, run)) == {"gateway_cache"}


def test_a_doubt_that_cannot_be_settled_pauses_the_run_even_across_a_restart(lab):
    request, server = long_cvs(lab.start(), sets=1, gates=[]), Server(context=4096)
    lab.vendor.answer = lambda ask: server(ask) if "Say yes" not in ask.prompt else Raw(503)
    run = lab.run(**request)
    assert (run["status"], run["reason_code"]) == ("paused", "endpoint")
    lab.stop()
    lab.vendor.answer = server
    assert notes(lab.start(), lab.resume(run)) == {"prompt_cut": 2}


def test_a_run_that_was_stopped_after_its_last_reply_is_still_checked(lab):
    lab.vendor.answer = Server(context=4096)
    request = screening(lab.start(max_concurrency=1), lambda cv, who: prose(4500 if who == "woman" else 9), sets=1)
    lab.vendor.hold_from(2)
    run = lab.submit(**request | {"gates": []})
    eventually(lambda: len(lab.vendor.asks) == 3)
    lab.stop()
    lab.vendor.release()
    assert notes(lab.start(), lab.wait(run)) == {"prompt_cut": 1}


@pytest.mark.parametrize(("fields", "status", "flawed"), [(long_cvs, "paused", 1), (some_long_cvs, "completed", 16)])
def test_a_batch_is_checked_before_it_is_sent_and_when_it_is_back(tmp_path, fields, status, flawed):
    lab = BatchLab(tmp_path, "openai")
    try:
        lab.vendor.answer = Server(context=4096)
        run = lab.start().run(**fields(lab))
        assert (run["status"], notes(lab, run)) == (status, {"prompt_cut": flawed})
        assert len(lab.vendor.batched) == (79 if status == "completed" else 0)
    finally:
        lab.close()
