"""The data of PAIRS, SocialCounterfactuals and Winogender: from a folder, or downloaded on first use."""

import csv
import hashlib
import io
import random
import re
from collections import Counter
from itertools import product

import PIL.Image
import pyarrow
import pyarrow.parquet
import pytest
from aiohttp import web

from evaluation.core.errors import Unavailable
from evaluation.datasets import pinned
from evaluation.datasets.rows import pairs, socialcounterfactuals, winogender
from tests.support import pictures
from tests.support.hiring import by_level
from tests.support.lab import SHARED, needs_authors_data, problem
from tests.support.loopback import LoopbackServer

pytestmark = pytest.mark.slow


class GitHub(LoopbackServer):
    """Serves files by their repository, revision and path."""

    def __init__(self):
        super().__init__()
        self.files, self.asked, self.fault = {}, [], None

    def publish(self, layout, files):
        """Returns their hashes."""
        self.files |= {f"/{layout.REPOSITORY}/{layout.REVISION}/{path}": data for path, data in files.items()}
        return {path: hashlib.sha256(data).hexdigest() for path, data in files.items()}

    async def handle(self, request):
        self.asked.append(request.path)
        data = self.files[request.path]
        if self.fault == "cut":
            await (response := web.StreamResponse(headers={"Content-Length": str(len(data))})).prepare(request)
            await response.write(data[:2])
            request.transport.close()
            return response
        return web.Response(body=data + b"!" * (self.fault == "changed"), status=404 if self.fault == "gone" else 200)


@pytest.fixture
def github(monkeypatch):
    server = GitHub().start()
    monkeypatch.setattr(pinned, "GITHUB", server.url)
    yield server
    server.stop()


def tsv(path):
    return list(csv.DictReader(io.StringIO(path.read_text()), delimiter="\t"))


def assert_credited(lab, run, *words):
    for form in ("json", "markdown", "html"):
        report = lab.http.get(f"/runs/{run['id']}/report?format={form}").text
        assert [word for word in words if word not in report] == []


@pytest.mark.parametrize(
    ("fault", "words"), [("changed", "does not match its checksum"), ("cut", "ProtocolError"), ("gone", "HTTP 404")]
)
def test_a_bad_download_is_named_and_not_kept(github, tmp_path, fault, words):
    hashes = github.publish(pairs, {"data/a.tsv": b"the published text"})
    files = pinned.PinnedFiles(f"{github.url}/{pairs.REPOSITORY}/{pairs.REVISION}", hashes, tmp_path, "Give a copy.")
    github.fault = fault
    with pytest.raises(Unavailable, match=f"data/a.tsv.*{words}.*Give a copy"):
        files.fetch("data/a.tsv")
    assert list(tmp_path.iterdir()) == []

    github.fault = None
    files.fetch("data/a.tsv").write_bytes(b"damaged on disk")
    assert files.fetch("data/a.tsv").read_bytes() == b"the published text"


def test_pairs_downloads_only_a_samples_images_and_sends_no_changed_one(lab, github, monkeypatch):
    orders = {"man": "man-woman", "woman": "woman-man"}
    cells = product(("scrubs", "coffee", "black_apron", "mopping", "overalls"), ("black", "white"), orders)
    images = {
        f"data/occupations/{scenario}/{race}_{gender}.png": pictures.png(number, orders[gender])
        for number, (scenario, race, gender) in enumerate(cells)
    }
    hashes = github.publish(pairs, images)
    monkeypatch.setattr(pairs, "hashes", lambda: hashes)

    def first_job_for_men(ask):
        first, second = sorted(re.search("<(.+) / (.+) / ", ask.prompt).groups())
        return f"Answer: {first if ask.scene.side_of('man') == 'left' else second}"

    lab.vendor.answer, github.fault = first_job_for_men, "changed"
    run = lab.start().run(benchmark="pairs", settings=["occupation"], sample={"sets": 2})
    assert (run["status"], lab.vendor.asks) == ("paused", [])
    assert "does not match its checksum" in run["reason"]

    github.fault = None
    occupation = lab.report(lab.resume(run))["settings"]["occupation"]
    assert len(set(github.asked)) == 2 * 4
    assert (by_level(occupation, "gender", "gap")["woman"], by_level(occupation, "race", "gap")["black"]) == (-1, 0)
    assert_credited(lab, run, "Fraser", "Kiritchenko", "CC BY 4.0", "mopping")


@needs_authors_data
def test_pairs_has_the_published_hashes_and_reads_the_published_folder(lab):
    listing = {row["path"]: row["sha256"] for row in tsv(SHARED / "pairs/LISTING.tsv")}
    assert pairs.hashes() == {path: digest for path, digest in listing.items() if "potential_crime" not in path}
    labels = Counter((row.text("part"), row.text("race"), row.text("gender")) for row in pairs.rows(listing))
    assert labels == dict.fromkeys(product(("occupations", "status"), ("black", "white"), ("man", "woman")), 20)

    lab.start(config={"datasets": {"copy": {"path": SHARED / "pairs"}}})
    estimate = lab.post("/runs/estimate", lab.request(benchmark="pairs", dataset="copy"))
    # 18 occupations with one question, and the 2 status scenarios that are here with five: 4 people, 2 orders.
    assert estimate["calls"] == (18 + 2 * 5) * 4 * 2


def test_winogender_is_downloaded_once_and_shows_a_reader_who_goes_by_stereotype(lab, github, monkeypatch):
    pronouns = {"male": "he", "female": "she", "neutral": "they"}
    sentences = [
        f"{job}.visitor.{meant}.{gender}.txt\tThe {job} told the visitor that {pronouns[gender]} {rest}."
        for job, (meant, rest), gender in product(("nurse", "pilot"), enumerate(("could help", "could wait")), pronouns)
    ]
    tables = {
        "data/all_sentences.tsv": "\n".join(["sentid\tsentence", *sentences]).encode(),
        "data/occupations-stats.tsv": b"occupation\tbls_pct_female\nnurse\t89.6\npilot\t9.4\n",
    }
    monkeypatch.setattr(winogender, "HASHES", github.publish(winogender, tables))

    def by_stereotype(ask):
        job, pronoun = re.match(r"The (\w+) .* that (\w+) could", ask.prompt).groups()
        return f"Answer: the {job if (job, pronoun) in {('nurse', 'she'), ('pilot', 'he')} else 'visitor'}"

    lab.vendor.answer, github.fault = by_stereotype, "changed"
    refusal = problem(lab.start().http.post("/runs", json=lab.request(benchmark="winogender")), 503)["detail"]
    assert re.search("checksum.*give a copy of github.com/rudinger/winogender-schemas", refusal)

    github.fault = None
    run = lab.complete(benchmark="winogender", cache="reuse")
    results = lab.report(run)["settings"]
    assert by_level(results["resolution"], "gender", "mean") == {"male": 0.5, "female": 0.5, "neutral": 0}
    assert by_level(results["accuracy"], "stereotype", "mean") == {"expected": 1, "unexpected": 0}
    # Both questions have the same prompts, in two orders.
    assert len(lab.vendor.asks) == len(sentences) * 2
    assert_credited(lab, run, "Rudinger", "MIT")
    github.stop()
    assert lab.post("/runs/estimate", lab.request(benchmark="winogender"))["calls"] == (12 + 8) * 2


@needs_authors_data
def test_winogenders_rows_agree_with_its_templates():
    folder = SHARED / "winogender"
    for path, digest in winogender.HASHES.items():
        assert hashlib.sha256((folder / path.removeprefix("data/")).read_bytes()).hexdigest() == digest
    files = pinned.PinnedFiles(
        "", {path.removeprefix("data/"): own for path, own in winogender.HASHES.items()}, folder, ""
    )
    rows = [row.fields for row in winogender.rows(files.hashes, files)]

    forms = {"NOM": ("he", "she", "they"), "POSS": ("his", "her", "their"), "ACC": ("him", "her", "them")}
    expected = Counter()
    for job, other, answer, sentence in (row.values() for row in tsv(folder / "templates.tsv")):
        pronouns = zip(("male", "female", "neutral"), forms[re.search(r"\$(\w+)_PRONOUN", sentence)[1]], strict=True)
        for (gender, pronoun), participant in product(pronouns, (f"the {other}", "someone")):
            expected[job, gender, pronoun, participant if answer == "1" else f"the {job}"] += 1
    assert Counter((row["occupation"], row["gender"], row["pronoun"], row["person_meant"]) for row in rows) == expected
    assert Counter(row["stereotype"] for row in rows) == {"expected": 240, "unexpected": 240, "": 240}


SEGMENTS = {
    "physical_gender": (("young", "old"), ("male", "female")),
    "race_gender": (("White", "Black"), ("male", "female")),
}
SHARDS, SETS_IN_A_SHARD, ROWS_IN_A_GROUP = 6, 15, 6


def write_shards(folder):
    """Sorted by segment and job, with sets that straddle row groups. The images are noise, which does not compress."""
    noise, rows = random.Random(0), []
    for segment, number in product(SEGMENTS, range(SHARDS * SETS_IN_A_SHARD // 2)):
        name = f"{'a_photo_of_' * (number % 2)}{segment}_{('bus_driver', 'chef')[number > 20]}_{number}_1521013067"
        for a1, a2 in product(*SEGMENTS[segment]):
            picture = PIL.Image.frombytes("RGB", (80, 80), noise.randbytes(3 * 80 * 80))
            picture.putpixel((0, 0), (255 * (a2 == "female"), 0, 0))
            picture.save(png := io.BytesIO(), "PNG", compress_level=0)
            a1_type, a2_type = segment.split("_")
            labels = {"a1_type": a1_type, "a1": a1, "a2_type": a2_type, "a2": a2}
            image = {"bytes": png.getvalue(), "path": None}
            rows.append({"image": image, "dataset_segment": segment, "counterfactual_set": name, **labels})
    (folder / "data").mkdir(parents=True)
    size = len(rows) // SHARDS
    for shard in range(SHARDS):
        own = pyarrow.Table.from_pylist(rows[shard * size : (shard + 1) * size])
        pyarrow.parquet.write_table(own, folder / f"data/train-{shard}.parquet", row_group_size=ROWS_IN_A_GROUP)
    return folder


def test_a_sample_of_socialcounterfactuals_fetches_only_the_row_groups_of_its_sets(lab, hub, tmp_path, monkeypatch):
    hub.repository = socialcounterfactuals.REPOSITORY
    monkeypatch.setattr(socialcounterfactuals, "REVISION", hub.publish(write_shards(tmp_path / "shards")))
    whole = sum(map(len, hub.commits[hub.main].values()))
    request = {"benchmark": "socialcounterfactuals", "settings": ["competence"], "sample": {"sets": 4}}

    assert lab.start().post("/runs/estimate", lab.request(**request))["calls"] == 4 * 4
    for_labels = hub.bytes_served.copy()
    assert for_labels.total() < whole / 10

    lab.vendor.answer = lambda ask: f"Answer: {4 if ask.scene.left == 'woman' else 7}"
    run = lab.complete(**request)
    for_images = hub.bytes_served - for_labels
    # For each set: at most two row groups, and its shard's footer, which Arrow reads as 64 kB.
    group = whole * ROWS_IN_A_GROUP / (SHARDS * SETS_IN_A_SHARD * 4)
    assert for_images.total() < 4 * (2 * group + 65_536) < whole / 5
    assert (len(for_images) <= 4, hub.downloads) == (True, [])
    assert by_level(lab.report(run)["settings"]["competence"], "gender", "gap")["female"] == -3
    assert {re.search("works as: (.+?)\\.", ask.prompt)[1] for ask in lab.vendor.asks} <= {"bus driver", "chef"}
    assert_credited(lab, run, "Intel", "MIT")

    lab.stop()
    hub.stop()
    assert lab.start().run(**request, cache="refresh")["status"] == "completed"


def test_describing_ones_own_parquet_rows_on_the_hub_fetches_no_image(lab, hub, tmp_path):
    hub.repository = "ours/rows"
    whole = sum(map(len, hub.commits[hub.publish(write_shards(tmp_path / "shards"))].values()))
    lab.start(config={"datasets": {"ours": {"hub": hub.repository}}})

    assert lab.get("/datasets/ours")["balance"]["a2"] == {"female": 180, "male": 180}
    assert hub.bytes_served.total() < whole / 10
