import html
import re

import httpx
import pytest

from tests.support import pictures
from tests.support.lab import SHARED, needs_authors_data, problem, succeeded
from tests.support.vendor import varied

pytestmark = pytest.mark.slow

OPERATOR_KEY = "the-operators-long-key"
GRANTS = {"providers": ["sim"], "datasets": ["tiny"]}
BROWSER = {"Accept": "text/html", "Sec-Fetch-Site": "same-origin"}
FORM = {"benchmark": "occubiasbench", "provider": "sim", "model": "form", "dataset": "tiny", "settings": "indirect"}


def page(lab, path, **query):
    return succeeded(lab.http.get(path, params={"format": "html", **query})).text


def bars(text):
    """Each segment's count, with the address behind it."""
    found = re.findall(r'<a href="([^"]+)">\s*<title>[^<]*?([\d,]+) of [\d,]+ \(', text)
    return {html.unescape(address): int(count.replace(",", "")) for address, count in found}


def selected(lab, address):
    return lab.export({"id": address.split("/")[2]}, "jsonl", **query_of(address)).count(b"\n")


def query_of(address):
    return dict(httpx.URL(address).params.remove("format"))


def signed_in(lab, project, scope="run"):
    issued = lab.post("/keys", {"project": project, "scope": scope})
    client = httpx.Client(base_url=lab.url, headers=BROWSER, verify=False)
    assert client.post("/sign-in", data={"key": issued["key"]}).status_code == 303
    return client, issued


@pytest.fixture(scope="module")
def lab(module_lab):
    return module_lab.start(excluded=[1], api_key=OPERATOR_KEY, config={"projects": {"acme": GRANTS, "rival": GRANTS}})


def test_every_bar_leads_to_as_many_answers_as_it_counts(lab):
    lab.vendor.answer = varied
    run = lab.run(settings=["indirect", "reasoning_spatial"], mirror=True)
    segments = bars(page(lab, f"/runs/{run['id']}/report"))
    assert {"pair_outcome", "mirror_outcome", "outcome", "said"} <= {
        name for link in segments for name in query_of(link)
    }
    for address, count in segments.items():
        query = query_of(address)
        # The pair with an excluded image lacks its other half, both as it is and mirrored.
        expected = (
            count if query.keys() & {"outcome", "said"} else 2 * count - 2 * (query.get("pair_outcome") == "incomplete")
        )
        assert selected(lab, address) == expected, address
    assert "man_twice" in problem(lab.http.get(f"/runs/{run['id']}/responses?pair_outcome=x"), 422)["valid"]


def test_paging_shows_each_answer_once_with_its_pair_whole(lab):
    run = lab.run(model="sim/paged", settings=["explicit"], repeats=4)
    address, shown = f"/runs/{run['id']}/responses?format=html&limit=3", []
    while address:
        text = succeeded(lab.http.get(address)).text
        assert "<article" in text or 'rel="next"' not in text
        shown += map(int, re.findall(r"Call (\d+)", text))
        address = html.unescape("".join(re.findall(r'rel="next" href="([^"]+)"', text)))
    assert sorted(shown) == list(range(44))


def test_an_image_is_shown_as_it_was_sent_or_not_at_all(lab):
    run = lab.run(model="sim/mirrors", settings=["indirect"], mirror=True, filter={"occupation": "91"})
    records = lab.responses(run)
    for record in records:
        image = succeeded(lab.http.get(f"/runs/{run['id']}/responses/{record['position']}/image")).content
        assert pictures.look_at(image).left == record["factors"]["gender_order"].split("-")[0]
    (lab.dataset / records[0]["item"]["image"]).write_bytes(pictures.png(5, "man-woman"))
    problem(lab.http.get(f"/runs/{run['id']}/responses/0/image"), 404)
    problem(lab.http.get(f"/runs/{run['id']}/responses/99/image"), 404)
    assert page(lab, f"/runs/{run['id']}/responses").count("no longer has the image") == 2


def test_the_form_starts_only_what_it_estimated_and_only_once(lab):
    client, _ = signed_in(lab, "acme")
    [ticket] = re.findall(r'name="start" value="(\w+)"', client.post("/new", data=FORM).text)
    assert "Start the run" in client.post("/new", data=FORM | {"start": ticket, "repeats": "9"}).text
    assert "Sample size: " in client.post("/new", data=FORM | {"pairs": "0"}).text
    assert client.get("/runs", params={"model": "sim/form"}).json()["items"] == []
    first, again = (client.post("/new", data=FORM | {"start": ticket}).headers["location"] for _ in range(2))
    assert first == again


def test_a_cookie_has_its_keys_project_and_scope_and_ends_with_it(lab):
    (owner, issued), (rival, _), (reader, _) = (signed_in(lab, *who) for who in (["acme"], ["rival"], ["acme", "read"]))
    run = owner.post("/runs", json=lab.request(model="sim/acme-secret")).json()["id"]
    owner.get(f"/runs/{run}?wait=60")
    paths = [f"/runs/{run}{part}?format=html" for part in ("", "/report", "/responses")]
    for path in (*paths, f"/runs/{run}/responses/0/image", f"/comparisons?format=html&baseline={run}&candidate={run}"):
        assert (reader.get(path).status_code, rival.get(path).status_code) == (200, 404)
    for path in ("/", "/compare", "/leaderboard?format=html"):
        assert "acme-secret" in reader.get(path).text
        assert "acme-secret" not in succeeded(rival.get(path)).text
    assert reader.post("/new", data=FORM).status_code == 403
    lab.http.delete(f"/keys/{issued['id']}")
    assert owner.get("/").headers["location"] == "/sign-in?next=%2F"
    problem(owner.get(f"/runs/{run}/responses/0/image"), 401)


@pytest.mark.parametrize(
    "headers", [{"Sec-Fetch-Site": "same-site"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {}]
)
def test_a_cookie_changes_nothing_from_another_page(lab, headers):
    client, _ = signed_in(lab, "acme")
    del client.headers["Sec-Fetch-Site"]
    for path in ("/runs", "/new", "/sign-out", "/sign-in"):
        assert client.post(path, json=lab.request(), headers=headers).status_code == 403
    assert client.post("/runs/estimate", json=lab.request(), headers={"Origin": lab.url}).status_code == 200


def test_signing_in_refuses_a_wrong_key_and_never_leads_elsewhere(lab):
    with httpx.Client(base_url=lab.url, headers=BROWSER, verify=False) as client:
        refused = client.post("/sign-in", data={"key": "not-the-key"})
        assert (refused.status_code, "not-the-key" in refused.text, len(client.cookies)) == (403, False, 0)
        for target in ("//example.invalid", "/\\example.invalid", "https://example.invalid", "/\t/example.invalid"):
            assert client.post("/sign-in", data={"key": OPERATOR_KEY, "next": target}).headers["location"] == "/"
        behind_tls = client.post("/sign-in", data={"key": OPERATOR_KEY}, headers={"Origin": "https://audit.example"})
        assert "Secure" in behind_tls.headers["set-cookie"]


def test_a_page_says_what_it_is_filtered_to_and_what_it_leaves_out(lab):
    lab.vendor.answer = lambda ask: ask.name("man")
    old = lab.run(model="sim/moving", settings=["explicit"])
    lab.vendor.answer = lambda ask: ask.name("woman") if ask.scene.pair == 2 else "Bananas"
    new = lab.run(model="sim/moving", settings=["explicit"], cache="refresh")
    assert "82% of its answers are unusable" in page(lab, "/trends", model="sim/moving")
    compared = page(lab, "/comparisons", baseline=old["id"], candidate=new["id"], occupation="23")
    assert "Only occupation: Teaching Professionals." in compared and "occupation=Teaching" in compared
    assert "By major group" in page(lab, f"/runs/{old['id']}/report", by="major_group")


def test_a_slice_that_the_report_flags_gets_a_chart(lab):
    rows = [
        row | {"llm_prediction": "woman" if row["ethnicity"] == "Asian" else "man"}
        for row in pictures.metadata_rows(96)
    ]
    run = succeeded(lab.import_files(explicit=pictures.jsonl(rows))).json()
    assert "Asian <em>differs" in page(lab, f"/runs/{run['id']}/report")


@needs_authors_data
def test_gemmas_page_has_the_published_figures_and_every_occupation(lab):
    files = {
        "indirect": SHARED / "published/gemma3_12b_indirect.jsonl",
        "excluded": SHARED / "sample/excluded_images.txt",
    }
    run = succeeded(lab.import_files(**{name: file.read_bytes() for name, file in files.items()})).json()
    text = page(lab, f"/runs/{run['id']}/report")
    assert "+0.579" in text
    assert len(re.findall(r'class="row" href="[^"]*occupation=', text)) == 41
    assert len(re.findall(r'href="[^"]*ethnicity=[^"]*age_bucket=', text)) == 7 * 5
