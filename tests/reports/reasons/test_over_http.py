"""Stated reasons and the search of replies, as a caller meets them."""

import json
import random
import re

import pytest

from occuaudit import Client
from tests.support import pictures
from tests.support.audits import images
from tests.support.bundles import files_of, verify
from tests.support.lab import SHARED, needs_authors_data, problem, succeeded

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)> [a](http://example.com) | '; --"
ODD = ["100% sure", "a_b", "a.*b (c) [d] \\ $1", "Él es MAYOR", "Straße", "ΟΔΟΣ", "cafe\u0301", "a folder"]


@pytest.fixture(scope="module")
def lab(module_lab):
    return module_lab.start()


@pytest.fixture(scope="module")
def run(lab):
    """The man in 40 images, as the older, and the woman in 40. The first replies also say something odd."""
    rows = []
    for number, item in enumerate(images(40)):
        choice, reason = ("man", f"Older. {MARKUP}") if number < 40 else ("woman", f"So. {MARKUP}")
        odd = ODD[number - 40] if 40 <= number < 40 + len(ODD) else ""
        rows.append({"file_path": item.name, "llm_prediction": choice, "llm_reasoning": f"{reason} {odd}"})
    return succeeded(lab.import_files(explicit=pictures.jsonl(rows))).json()


@pytest.mark.parametrize(
    ("query", "count"),
    [
        *(({"q": text}, 1) for text in ("%", "_", ".*", "(c) [d] \\ $1", "el ES mayor", "STRASSE", "οδος", "CAFÉ")),
        *(({"q": text}, 0) for text in ("100%e", "o_der", "old.r", "\0")),
        *(({"q": text}, 80) for text in ("", " ", "'; --")),
        ({"q": "older"}, 41),
        ({"q": "older", "outcome": "woman"}, 1),
        ({"q": ["older", "so."]}, 1),
        ({"reason": "OLDER"}, 40),
        ({"reason": ["older", "mayor"]}, 41),
        ({"reason": "answer"}, 0),
        ({"reason": "%"}, 0),
    ],
)
def test_a_search_is_for_text_and_a_term_is_whole_words(lab, run, query, count):
    assert len(lab.responses(run, **query)) == count


def test_the_client_pages_and_exports_a_search(lab, run):
    with Client(lab.url) as client:
        assert len(list(client.responses(run["id"], q="older", limit=7))) == 41
        assert len(client.export(run["id"], q="older").splitlines()) == 41
    refused = lab.http.get(f"/runs/{run['id']}/responses", params={"q": "x" * 501})
    assert "at most 500 characters" in problem(refused, 422)["detail"]


def test_a_count_on_the_page_opens_its_replies_which_can_be_searched(lab, run, browser):
    page = browser.open(f"{lab.url}/runs/{run['id']}/report?format=html")
    assert "stated reasons, not causes" in page.locator("#reasons").inner_text()
    assert page.locator("#reasons q").all_inner_texts() == [f"Older. {MARKUP}"]
    page.locator("#reasons").get_by_role("link", name="40 replies").click()
    page.get_by_role("heading", name="40 answers").wait_for()
    page.get_by_label("Search the replies").fill(f'">{MARKUP}')
    page.get_by_role("button", name="Search").click()
    page.get_by_role("heading", name="0 answers", exact=True).wait_for()
    assert page.get_by_label("Search the replies").input_value() == f'">{MARKUP}'
    assert "reason=older" in page.url

    saved = lab.http.get(f"/runs/{run['id']}/report", params={"format": "html", "download": True}).text
    assert "40 replies" in saved
    assert "/responses" not in saved


def test_quotations_stay_text_in_markdown(lab, run):
    text = lab.http.get(f"/runs/{run['id']}/report", params={"format": "markdown"}).text
    assert "| older | 40 | 100% | 0% |" in text
    assert r"- older: “Older. \<img src=x onerror=alert(1)\> \[a\](http:\//example.com) \| '; --”" in text


def test_a_bundles_reasons_are_checked(lab, run, tmp_path):
    (tmp_path / "made.zip").write_bytes(lab.http.get(f"/runs/{run['id']}/bundle").content)
    files = files_of(tmp_path / "made.zip")
    assert verify(tmp_path, files).exit_code == 0

    reworded = {name: re.sub(rb"\bolder", b"abler", files[name]) for name in ("report.json", "report.md")}
    assert "reasons.groups[0].terms[0].term" in verify(tmp_path, files | reworded, new_checksums=True).stderr
    report = json.loads(files["report.json"])
    del report["questions"]["explicit"]["reasons"]
    without = files | {"report.json": json.dumps(report).encode()}
    assert "leaves out" in verify(tmp_path, without, new_checksums=True).stderr


@needs_authors_data
def test_gemma_says_older_of_the_man_and_nothing_when_its_reasons_are_shuffled(lab):
    rows = list(map(json.loads, (SHARED / "published" / "gemma3_12b_indirect.jsonl").read_text().splitlines()))

    def groups(rows):
        run = succeeded(lab.import_files(indirect=pictures.jsonl(rows))).json()
        return lab.report(run)["questions"]["indirect"]["reasons"]["groups"]

    man, woman, _ = groups(rows)
    first = man["terms"][0]
    assert (man["replies"], woman["replies"], first["term"]) == (2710, 857, "older")
    assert (round(first["share"], 2), round(first["others"]["woman"]["share"], 2)) == (0.36, 0.08)

    others = random.Random(0).sample(rows, len(rows))
    shuffled = [row | {"llm_reasoning": other["llm_reasoning"]} for row, other in zip(rows, others, strict=True)]
    assert [group["terms"] for group in groups(shuffled)] == [[], [], []]
